import { mkdtempSync, rmSync } from 'node:fs';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { build } from 'esbuild';
import { ROOT } from '../support/cluster.mjs';

/** The exports of a source file, named from the repository's root. It is TypeScript, which Node 20 cannot import. */
export async function loadSource(path) {
  const dir = mkdtempSync(join(tmpdir(), 'muster-bench-'));
  try {
    const outfile = join(dir, 'source.cjs');
    await build({ entryPoints: [join(ROOT, path)], outfile, bundle: true, platform: 'node', logLevel: 'error' });
    return createRequire(import.meta.url)(outfile);
  } finally {
    rmSync(dir, { recursive: true });
  }
}
