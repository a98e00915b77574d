import type { Pool } from '@muster/model';
import { claimView } from './claim.ts';
import { endpointColumns } from './pod.ts';
import { startFailureLines, templateFields } from './template.ts';
import { age, fields, markSimulated, section, tableOf, type View, withReason } from './view.ts';

const STATES = ['Ready', 'Filling', 'Full'] as const;

export const poolView: View<Pool> = {
  columns: {
    STATE: stateOf,
    TOTAL: ({ status }) => status.total,
    ALLOCATED: ({ status }) => status.allocated,
    AVAILABLE: ({ status }) => status.available,
    UPDATED: ({ status }) => status.updated,
    MAX: ({ spec }) => spec.capacity.poolMax,
    AGE: age,
    REASON: ({ status }) => status.reason,
  },
  summary: (pool) => withReason(`${stateOf(pool)}, ${counts(pool)}`, pool.status.reason),
  async describe(pool, client) {
    const { metadata, spec, status } = pool;
    const { template, capacity } = spec;
    const scope = { namespace: metadata.namespace, pool: metadata.name };
    const [listed, claims] = await Promise.all([client.list('Pod', scope), client.list('Claim', scope)]);
    // The pods of a deleted pool of the same name may still be stopping.
    const pods = listed
      .filter((pod) => pod.spec.owner.uid === metadata.uid)
      .map((pod) => ({ ...pod.status, name: pod.metadata.name, claim: pod.spec.claim }));
    const simulated = pods.some((pod) => pod.simulated);
    return [
      ...fields(pool, {
        State: stateOf(pool),
        Reason: status.reason,
        Size: counts(pool),
        Capacity: `${capacity.bufferMin} to ${capacity.bufferMax} idle, ${capacity.poolMin} to ${capacity.poolMax} in all`,
        Revision: `${status.revision} (${status.updated} of ${status.total} pods)`,
        Recycle: spec.recycle,
        ...templateFields(
          template,
          template.chips === 0 ? 'none' : markSimulated(`${template.chips} a pod`, simulated),
        ),
      }),
      ...section('Last start failure', startFailureLines(status.lastFailure)),
      ...section('Claims', tableOf({ NAME: (claim) => claim.metadata.name, ...claimView.columns }, claims)),
      ...section(
        'Pods',
        tableOf({ ...endpointColumns, CLAIM: ({ claim }) => claim ?? '-', REASON: ({ reason }) => reason }, pods),
      ),
    ];
  },
  preview: (pool) => [withReason(`at first ${counts(pool)}`, pool.status.reason)],
  wait: { states: STATES, byDefault: 'Ready', statesOf: (pool) => [stateOf(pool)] },
};

/** `Ready` when the buffer is available, as far as `poolMax` leaves room for one. */
function stateOf({ spec, status: { allocated, available } }: Pool): (typeof STATES)[number] {
  const { bufferMin, poolMin, poolMax } = spec.capacity;
  const room = poolMax - allocated;
  if (room <= 0 && available === 0) return 'Full';
  return available >= Math.min(Math.max(bufferMin, poolMin - allocated), room) ? 'Ready' : 'Filling';
}

function counts({ status }: Pool): string {
  return `${status.available} available, ${status.allocated} allocated, ${status.total} in all`;
}
