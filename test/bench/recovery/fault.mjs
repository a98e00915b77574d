// One round: a simulated chip fails, and its job runs again.
import { renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { until } from '../../support/cluster.mjs';
import { nextMillisecond } from '../measure.mjs';
import { awaitStamp, forgetStamps, QUIET_MS } from './stamp.mjs';

/** Fails the first chip of a pod whose job stamps under its own name. Returns how long the recovery took. */
export async function timeRecovery(cluster, { metadata: { name }, spec }, { host, chips: [chip] }) {
  await awaitStamp(cluster, name, spec.replicas);
  forgetStamps(cluster, name);
  const faults = join(cluster.agents.get(host).dataDir, 'simulated-faults.json');
  const draft = join(cluster.dir, 'faults.json');
  writeFileSync(draft, JSON.stringify({ [/\d+$/.exec(chip)[0]]: 'Critical' }));
  await sleep(QUIET_MS);

  const faultAt = nextMillisecond();
  renameSync(draft, faults);
  // Looking for the stamp at once would take a core from the recovery.
  await sleep(QUIET_MS / 2);
  const tookMs = (await awaitStamp(cluster, name, spec.replicas)) - faultAt;

  rmSync(faults);
  await until(`${host} to give its chip back`, async () => {
    const { health, allocated } = (await cluster.get('hosts', host)).status.chips.find(({ id }) => id === chip);
    return health === 'Healthy' && allocated === 0;
  });
  return tookMs;
}
