import { mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';

const ROOT = fileURLToPath(new URL('../..', import.meta.url));

/** The exports of a source file, named from the repository's root. It is TypeScript, which Node 20 cannot import. */
export async function loadSource(path, plugins = []) {
  // Inside the repository, from where the bundle finds SQLite's addon.
  mkdirSync(join(ROOT, '.cache'), { recursive: true });
  const dir = mkdtempSync(join(ROOT, '.cache', 'source-'));
  try {
    const outfile = join(dir, 'source.cjs');
    await build({
      entryPoints: [join(ROOT, path)],
      outfile,
      bundle: true,
      platform: 'node',
      external: ['better-sqlite3'],
      loader: { '.sh': 'text' },
      plugins,
      logLevel: 'silent',
    });
    return createRequire(import.meta.url)(outfile);
  } finally {
    rmSync(dir, { recursive: true });
  }
}

export function loadSimulator(plugins) {
  return loadSource('packages/simulator/src/index.ts', plugins);
}
