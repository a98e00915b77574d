import { type Slice, sliceStateSchema, type SliceTemplate } from '@muster/model';
import { age, type Columns, fields, section, since, tableOf, type View, withReason } from './view.ts';

const workerColumns: Columns<Slice['status']['workers'][number]> = {
  HOST: ({ host }) => host,
  JOINED: ({ joined }) => (joined ? 'yes' : 'no'),
  INTERNAL: ({ internalAddress }) => internalAddress ?? '-',
  EXTERNAL: ({ externalAddress }) => externalAddress ?? '-',
};

export const sliceView: View<Slice> = {
  columns: {
    GROUP: groupOf,
    TYPE: ({ spec }) => typeOf(spec.template),
    ZONE: ({ spec }) => spec.zone,
    STATE: ({ status }) => status.state,
    WORKERS: ({ status: { workers } }) => `${workers.filter(({ joined }) => joined).length}/${workers.length}`,
    AGE: age,
    REASON: ({ status }) => status.reason,
  },
  summary: ({ status }) => withReason(status.state, status.reason),
  describe(slice) {
    const { spec, status } = slice;
    return [
      ...fields(slice, {
        State: status.state,
        Reason: status.reason,
        'Scale group': groupOf(slice),
        Type: `${typeOf(spec.template)}, ${spec.template.capacityType}, on ${spec.provider}`,
        Project: spec.origin?.project,
        Zone: spec.zone,
        'Idle for': status.idleSince && since(status.idleSince),
      }),
      ...section('Notes', status.notes),
      ...section('Workers', tableOf(workerColumns, status.workers)),
    ];
  },
  wait: {
    states: sliceStateSchema.options,
    byDefault: 'READY',
    final: ['DELETING'],
    statesOf: ({ status }) => [status.state],
  },
};

export function typeOf({ acceleratorVariant, acceleratorType, gcp }: SliceTemplate): string {
  return acceleratorVariant ?? gcp.machineType ?? acceleratorType;
}

function groupOf({ spec, status }: Slice): string {
  return status.orphaned ? `${spec.scaleGroup} (unknown)`.trim() : spec.scaleGroup;
}
