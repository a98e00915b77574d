import { execFileSync } from 'node:child_process';
import { copyFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { Cluster, job, MUSTER } from '../support/cluster.mjs';

test('a copy of the bundle, alone in a folder, finds the parts that it loads late', async () => {
  const cluster = await Cluster.start();
  onTestFinished(() => cluster.stop());
  const copy = join(cluster.dir, 'muster.cjs');
  copyFileSync(MUSTER, copy);
  const env = { MUSTER_URL: cluster.url, MUSTER_TOKEN: cluster.token };
  const muster = (args: string, input = '') =>
    execFileSync(process.execPath, [copy, ...args.split(' ')], { env, input, encoding: 'utf8', stdio: 'pipe' });

  expect(muster('-n get apply -f -', JSON.stringify(job('train')))).toContain('train created');
  // The YAML library is CommonJS, and here it is imported by name.
  expect(muster('-n get get job train -o yaml')).toContain('namespace: get\n');
});
