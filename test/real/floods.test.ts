import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it, vi } from 'vitest';
import { job, until } from '../support/cluster.mjs';
import { startFleet } from '../support/fixture.ts';
import { flood } from '../support/floods/flooder.mjs';
import { FLOODS } from '../support/floods/kinds.mjs';
import { memoryOf } from '../support/memory.mjs';

/** A coordinator that keeps what it is flooded with dies of this, or passes the figure below. */
const HEAP_MIB = 256;
const MOST_MEMORY_MIB = 600;

it.for(FLOODS)('serves another client in bounded memory during $name', async (kind) => {
  vi.stubEnv('NODE_OPTIONS', `--max-old-space-size=${HEAP_MIB}`);
  const { cluster } = await startFleet().finally(() => vi.unstubAllEnvs());

  const results = await flood(cluster, kind, async (attempted) => {
    const work = async () => {
      await cluster.apply(job('ordinary'));
      await cluster.delete('jobs', 'ordinary');
    };
    await work();
    await attempted;
    await work();
  });

  for (const { outcome } of results) expect(outcome).toMatch(kind.outcome);
  expect(memoryOf(cluster.coordinator).peakMiB).toBeLessThan(MOST_MEMORY_MIB);
  expect(cluster.log('coordinator')).not.toContain('a request failed');
});

it("runs a host's other work while a pod, its readiness check and a host check print without end", async () => {
  const { cluster, ledger } = await startFleet();
  const checks = join(cluster.dir, 'checks');
  mkdirSync(checks);
  writeFileSync(join(checks, 'runaway'), '#!/bin/sh\nexec yes\n', { mode: 0o755 });
  const args = ['--simulate', '910b:8', '--log-limit', '1Mi', '--check-dir', checks, '--check-interval', '500ms'];
  await cluster.addHost('a', { args, env: { NODE_OPTIONS: '--max-old-space-size=64' } });

  await cluster.apply(job('runaway', { script: 'exec yes', readiness: { exec: ['yes'], timeoutSeconds: 0.2 } }));
  await ledger.run('ordinary');
  const [{ name }] = (await cluster.get('jobs', 'runaway')).status.pods;
  await until('the log to drop its start', async () => {
    const { offset } = await cluster.api('GET', `namespaces/default/pods/${name}/log`);
    return offset > 16 * 2 ** 20;
  });

  await until('the check to be reported', async () =>
    JSON.stringify(await cluster.get('hosts', 'a')).includes('printed more than 4 MiB'),
  );
  expect((await cluster.get('hosts', 'a')).status.state).toBe('Ready');
  expect(memoryOf(cluster.agents.get('a').process).peakMiB).toBeLessThan(MOST_MEMORY_MIB / 2);
});
