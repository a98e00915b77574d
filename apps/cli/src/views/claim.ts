import { type Claim, claimSchema, formatDuration } from '@muster/model';
import { table } from '../output.ts';
import { endpointColumns } from './pod.ts';
import { age, fields, section, since, tableOf, type View, withReason } from './view.ts';

export const claimView: View<Claim> = {
  columns: {
    POOL: ({ spec }) => spec.pool || '-',
    PHASE: ({ status }) => status.phase,
    READY: ready,
    EXPIRES: expiry,
    AGE: age,
    REASON: ({ status }) => status.reason,
  },
  summary,
  describe(claim) {
    const { spec, status } = claim;
    return [
      ...fields(claim, {
        Pool: spec.pool,
        Phase: status.phase,
        Reason: status.reason,
        Ready: ready(claim),
        Expires: spec.expireTime === undefined ? expiry(claim) : `${spec.expireTime} (${expiry(claim)})`,
        // The values may be secrets.
        Variables: Object.keys(spec.env).join(', '),
        'Given back': givenBack(claim).join(', '),
      }),
      ...section('Pods', tableOf({ ...endpointColumns, REASON: ({ reason }) => reason }, status.pods)),
      ...section('Losses', table(status.losses.map(({ at, pod, reason }) => [`${since(at)} ago`, pod, reason]))),
    ];
  },
  preview: (claim) => [`would be ${summary(claim)}`, ...tableOf(endpointColumns, claim.status.pods)],
  filters: ['pool'],
  wait: {
    states: claimSchema.shape.status.shape.phase.options,
    byDefault: 'Ready',
    final: ['Terminating'],
    statesOf: ({ status }) => [status.phase],
  },
};

/** `in 5 min`, or `never`. */
export function expiry({ spec: { expireTime } }: Claim): string {
  return expireTime === undefined ? 'never' : `in ${formatDuration(Math.max(0, Date.parse(expireTime) - Date.now()))}`;
}

function summary(claim: Claim): string {
  return withReason(`${claim.status.phase}, ${ready(claim)} ready`, claim.status.reason);
}

/** A pod that was given back is not replaced, so it is no longer waited for. */
function ready(claim: Claim): string {
  const { spec, status } = claim;
  return `${status.ready}/${Math.max(spec.replicas - givenBack(claim).length, status.pods.length)}`;
}

function givenBack({ spec, status }: Claim): string[] {
  return [...new Set([...status.released, ...spec.release])];
}
