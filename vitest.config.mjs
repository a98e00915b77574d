import { readFileSync } from 'node:fs';
import { defineConfig } from 'vitest/config';

// Matches the bundler, which embeds shell scripts and systemd units as text.
const filesAsText = {
  name: 'files-as-text',
  load: (id) =>
    /\.(sh|service)$/.test(id)
      ? `// These mostly wait for a control plane, so two can run at once. Agents of one node name would freeze each other's pods,
// so only one of the files with a real kubelet is among them.
const ON_KUBERNETES =
  'test/real/{binding,custom-resources,existing-jobs,gangs,helm,kubelet-stops,kubernetes,opensandbox,vcjobs,volcano,volcano-contract}.test.ts';
const REAL = { testTimeout: 180_000, hookTimeout: 120_000 };

export default ${JSON.stringify(readFileSync(id, 'utf8'))}`
      : null,
};

// These mostly wait for a control plane, so two can run at once. Agents of one node name would freeze each other's pods,
// so only one of the files with a real kubelet is among them.
const ON_KUBERNETES =
  'test/real/{binding,custom-resources,existing-jobs,gangs,helm,kubelet-stops,kubernetes,opensandbox,vcjobs,volcano,volcano-contract}.test.ts';
const REAL = { testTimeout: 180_000, hookTimeout: 120_000 };

export default defineConfig({
  plugins: [filesAsText],
  test: {
    maxWorkers: 2,
    projects: [
      {
        extends: true,
        test: { name: 'unit', include: ['{apps,packages}/*/src/**/*.test.ts'], testTimeout: 60_000 },
      },
      {
        extends: true,
        test: { name: 'e2e', include: ['test/e2e/**/*.test.ts'], testTimeout: 120_000, hookTimeout: 60_000 },
      },
      {
        extends: true,
        test: { ...REAL, name: 'real-kubernetes', include: [ON_KUBERNETES], sequence: { groupOrder: 1 } },
      },
      {
        extends: true,
        test: {
          ...REAL,
          name: 'real',
          include: ['test/real/**/*.test.ts'],
          exclude: [ON_KUBERNETES],
          fileParallelism: false,
          sequence: { groupOrder: 2 },
        },
      },
    ],
  },
});
