import { type ScaleGroup, sum } from '@muster/model';
import { sliceView, typeOf } from './slice.ts';
import { age, fields, pairs, section, since, tableOf, type View, withReason } from './view.ts';

const STATES = ['Ready', 'Scaling', 'Empty'] as const;

export const scaleGroupView: View<ScaleGroup> = {
  columns: {
    TYPE: ({ spec }) => typeOf(spec.template),
    TARGET: ({ status }) => status.target,
    READY: ({ status }) => status.slices.READY,
    TOTAL: totalOf,
    MAX: ({ spec }) => spec.maxSlices,
    BLOCKED: ({ status }) => status.blocks.map(({ zone }) => zone).join(',') || '-',
    AGE: age,
    REASON: ({ status }) => status.reason,
  },
  summary: (group) => withReason(`${counts(group)}, target ${group.status.target}`, group.status.reason),
  async describe(group, client) {
    const { metadata, spec, status } = group;
    const { lastFailure: failure } = status;
    const slices = (await client.list('Slice')).filter((slice) => slice.spec.scaleGroup === metadata.name);
    return [
      ...fields(group, {
        Reason: status.reason,
        Makes: `${typeOf(spec.template)}, ${spec.template.capacityType}, on ${spec.provider}`,
        Zones: spec.zones.join(', '),
        Priority: spec.priority,
        Limits: `${spec.minSlices} to ${spec.maxSlices} slices, ${spec.bufferSlices} kept idle`,
        Target: status.target,
        Size: counts(group),
        'Last failure': failure && `${failure.slice}, ${since(failure.at)} ago: ${failure.message}`,
      }),
      ...section(
        'Blocked zones',
        tableOf(
          { ZONE: ({ zone }) => zone, UNTIL: ({ until }) => until ?? 'listed', MESSAGE: ({ message }) => message },
          status.blocks,
        ),
      ),
      ...section('Slices', tableOf({ NAME: (slice) => slice.metadata.name, ...sliceView.columns }, slices)),
    ];
  },
  wait: {
    states: STATES,
    byDefault: 'Ready',
    statesOf: (group) => [
      group.status.slices.READY >= group.status.target ? 'Ready' : 'Scaling',
      ...(totalOf(group) === 0 ? ['Empty'] : []),
    ],
  },
};

function totalOf({ status }: ScaleGroup): number {
  return sum(Object.values(status.slices));
}

function counts({ status }: ScaleGroup): string {
  return pairs(Object.fromEntries(Object.entries(status.slices).filter(([, amount]) => amount > 0))) || 'no slices';
}
