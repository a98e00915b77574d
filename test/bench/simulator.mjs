import { mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';

const ROOT = fileURLToPath(new URL('../..', import.meta.url));

/** Packages export TypeScript, which Node 20 cannot import. */
export async function loadSimulator(plugins = []) {
  // Inside the repository, from where the bundle finds SQLite's addon.
  mkdirSync(join(ROOT, '.cache'), { recursive: true });
  const dir = mkdtempSync(join(ROOT, '.cache', 'simulator-'));
  try {
    const outfile = join(dir, 'simulator.cjs');
    await build({
      entryPoints: [join(ROOT, 'packages/simulator/src/index.ts')],
      outfile,
      bundle: true,
      platform: 'node',
      external: ['better-sqlite3'],
      plugins,
      logLevel: 'silent',
    });
    return createRequire(import.meta.url)(outfile);
  } finally {
    rmSync(dir, { recursive: true });
  }
}
