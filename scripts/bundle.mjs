// Bundles the two programs into dist/. Packages export TypeScript source, so this is the only build step.
import { chmod, mkdir, rename, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { build } from 'esbuild';
import { BUNDLE_OPTIONS, PROGRAMS } from './bundle-options.mjs';
import { bundleInParts } from './bundle-parts.mjs';

const options = {
  ...BUNDLE_OPTIONS,
  // SQLite and koffi are native addons; the rest are optional accelerators that ws works without.
  external: ['better-sqlite3', 'koffi', 'bufferutil', 'utf-8-validate', '*.node'],
};
const [muster, agent] = await Promise.all([
  bundleInParts(PROGRAMS.muster, options),
  build({ ...options, entryPoints: [PROGRAMS['muster-agent']], write: false }),
]);
const scripts = { muster, 'muster-agent': agent.outputFiles[0].text };

// Renamed into place, so a program starting during a build never loads half a file.
const dist = join(BUNDLE_OPTIONS.absWorkingDir, 'dist');
await mkdir(dist, { recursive: true });
for (const [program, script] of Object.entries(scripts)) {
  const path = join(dist, `${program}.cjs`);
  const partial = `${path}.${process.pid}`;
  await writeFile(partial, `#!/usr/bin/env node\n${script}`);
  await chmod(partial, 0o755);
  await rename(partial, path);
}
