import { setTimeout as sleep } from 'node:timers/promises';
import { job, until } from '../../support/cluster.mjs';
import { dcmiStandIn } from '../../support/dcmi.mjs';
import { addAscendHost } from '../../support/npu-smi.mjs';
import { nextMillisecond, withCluster } from '../measure.mjs';
import { awaitStamp, QUIET_MS, stampCommand } from './stamp.mjs';

const CODE = '80E01801';
/** Without it, a chip that fails this often is set aside for good. */
const FORGIVING = {
  apiVersion: 'muster.dev/v1',
  kind: 'HealthPolicy',
  metadata: { name: 'default' },
  spec: {
    quarantine: { faults: 0 },
    suspectJobs: false,
    frequency: [{ codes: [CODE], count: 1, windowSeconds: 0, becomes: 'NotHandleFault' }],
  },
};

/** Has the stand-in library raise a fault under a one-pod job again and again, and returns how long each recovery took. */
export function measureDcmiRecoveries(rounds) {
  return withCluster({}, async (cluster) => {
    const libraries = new Map(['a', 'b'].map((host) => [host, dcmiStandIn(cluster, host)]));
    for (const [host, dcmi] of libraries) {
      await addAscendHost(cluster, host, { env: dcmi.env });
      await until(`${host} to subscribe`, () => dcmi.subscribers().length > 0);
    }
    const script = `${stampCommand(cluster, '$MUSTER_ATTEMPT')}; exec sleep 600`;
    await cluster.apply(FORGIVING, job('bench', { recovery: { mode: 'force' }, chips: 8, script }));
    const samplesMs = [];
    for (let attempt = 1; attempt <= rounds; attempt++) {
      const [{ host }] = (await cluster.jobReaches('bench', { phase: 'Running', attempt })).pods;
      await sleep(QUIET_MS);

      const faultAt = nextMillisecond();
      libraries.get(host).emit('raised', 0, CODE);
      samplesMs.push((await awaitStamp(cluster, attempt + 1, 1)) - faultAt);

      libraries.get(host).emit('recovered', 0, CODE);
      await until(`${host} to be the spare`, async () => {
        const { chips } = (await cluster.get('hosts', host)).status;
        return chips.every(({ health, allocated }) => health === 'Healthy' && allocated === 0);
      });
    }
    return samplesMs;
  });
}
