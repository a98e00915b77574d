import { type NamedPod, type Pod, type PodStatus, podStatusSchema } from '@muster/model';
import { age, chipList, type Columns, fields, pairs, subjectPath, type View, withReason } from './view.ts';

/** Where to reach each pod of a pool or a claim. */
export const endpointColumns: Columns<NamedPod> = {
  POD: ({ name }) => name,
  HOST: ({ host }) => host,
  ADDRESS: ({ address }) => address,
  PORTS: ({ ports }) => pairs(ports),
  CHIPS: chipList,
  PHASE: podPhase,
};

export const podView: View<Pod> = {
  columns: {
    OWNER: ({ spec }) => subjectPath(spec.owner),
    CLAIM: ({ spec }) => spec.claim ?? '-',
    RANK: ({ status }) => (hasRank(status) ? status.rank : '-'),
    ATTEMPT: ({ status }) => (hasRank(status) ? status.attempt : '-'),
    PHASE: ({ status }) => podPhase(status),
    HOST: ({ status }) => status.host,
    CHIPS: ({ status }) => chipList(status),
    AGE: age,
    REASON: ({ status }) => status.reason,
  },
  summary({ spec, status }) {
    const held = spec.claim === null ? '' : `, held by claim ${spec.claim}`;
    return withReason(`${podPhase(status)} on ${status.host}, chips ${chipList(status)}${held}`, status.reason);
  },
  describe(pod) {
    const { spec, status } = pod;
    return fields(pod, {
      Owner: subjectPath(spec.owner),
      Claim: spec.claim,
      ...(hasRank(status) && { Rank: status.rank, Attempt: status.attempt }),
      Phase: podPhase(status),
      Reason: status.reason,
      Host: status.host,
      Address: status.address,
      Ports: pairs(status.ports),
      Chips: chipList(status),
      'Exit code': status.exitCode,
    });
  },
  filters: ['job', 'pool'],
  wait: {
    states: [...podStatusSchema.shape.phase.options, 'Ready'],
    byDefault: 'Ready',
    final: ['Succeeded', 'Failed', 'Stopped'],
    statesOf: ({ status }) => (status.ready ? [status.phase, 'Ready'] : [status.phase]),
  },
};

export function hasRank({ attempt }: PodStatus): boolean {
  return attempt > 0;
}

export function podPhase({ phase, ready, exitCode }: PodStatus): string {
  if (phase === 'Failed' && exitCode !== null) return `Failed (exit ${exitCode})`;
  return phase === 'Running' && !ready ? 'Running (not ready)' : phase;
}
