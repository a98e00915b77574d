// The last release's programs, built from this repository's history.
import { execFileSync, spawnSync } from 'node:child_process';
import * as fs from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { ROOT } from '../support/cluster.mjs';

export const RELEASE = '57efb14';

/** Returns `programs` for a `Cluster`, and `remove`, which deletes them. */
export function buildRelease() {
  if (spawnSync('git', ['cat-file', '-e', `${RELEASE}^{commit}`], { cwd: ROOT }).status !== 0) {
    throw new Error(`the released commit ${RELEASE} is not in this checkout; get it with: git fetch --unshallow`);
  }
  const dir = fs.mkdtempSync(join(tmpdir(), 'muster-release-'));
  const remove = () => fs.rmSync(dir, { recursive: true, force: true });
  const run = (program, ...args) => execFileSync(program, args, { cwd: dir, stdio: 'pipe', timeout: 600_000 });
  try {
    run('git', '-C', ROOT, 'archive', '--output', join(dir, 'source.tar'), RELEASE);
    run('tar', '-xf', 'source.tar');
    if (hasSameDependencies(dir)) linkDependencies(dir);
    else run('npm', 'ci', '--include=dev');
    run(process.execPath, 'scripts/bundle.mjs');
  } catch (error) {
    remove();
    throw error;
  }
  return { programs: { muster: join(dir, 'dist/muster.cjs'), agent: join(dir, 'dist/muster-agent.cjs') }, remove };
}

function lockedPackages(dir) {
  return JSON.parse(fs.readFileSync(join(dir, 'package-lock.json'), 'utf8')).packages;
}

/** Whether every third-party package that the release needs is installed here, at the same version. */
function hasSameDependencies(dir) {
  const current = lockedPackages(ROOT);
  return Object.entries(lockedPackages(dir))
    .filter(([path, { link }]) => path.includes('node_modules/') && !link)
    .every(([path, { version }]) => path.startsWith('node_modules/') && current[path]?.version === version);
}

/** Borrows the third-party packages, which saves compiling SQLite. `@muster/*` are the release's own sources. */
function linkDependencies(dir) {
  fs.mkdirSync(join(dir, 'node_modules/@muster'), { recursive: true });
  for (const name of fs.readdirSync(join(ROOT, 'node_modules'))) {
    if (name !== '@muster') fs.symlinkSync(join(ROOT, 'node_modules', name), join(dir, 'node_modules', name));
  }
  for (const [path, { link, resolved }] of Object.entries(lockedPackages(dir))) {
    if (link) fs.symlinkSync(join(dir, resolved), join(dir, path));
  }
}
