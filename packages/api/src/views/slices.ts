import { type FleetView, type ScaleGroupRecord, type SliceRecord, timeOf, workersOf } from '@muster/fleet';
import { type ScaleGroup, type Slice, sliceStateSchema } from '@muster/model';
import { envelope } from './envelope.ts';

export function scaleGroupView(fleet: FleetView, group: ScaleGroupRecord): ScaleGroup {
  const { id, spec, target, reason, lastFailure } = group;
  const slices = fleet.slicesByGroup.get(id);
  const counts = sliceStateSchema.options.map((state) => [state, slices.filter((each) => each.state === state).length]);
  return {
    ...envelope('ScaleGroup', group),
    spec,
    status: {
      target,
      slices: Object.fromEntries(counts) as ScaleGroup['status']['slices'],
      reason,
      blocks: [
        ...Object.entries(group.unlisted ?? {}).map(([zone, message]) => ({ zone, until: null, message })),
        ...group.blocks.map((block) => ({ ...block, until: timeOf(block.until) })),
      ],
      lastFailure: lastFailure && { ...lastFailure, at: timeOf(lastFailure.at) },
    },
  };
}

export function sliceView(fleet: FleetView, slice: SliceRecord): Slice {
  const { id, scaleGroup, provider, origin, zone, template, state, reason, status, idleSince, callError } = slice;
  return {
    ...envelope('Slice', { id, uid: slice.requestId, createdAt: slice.createdAt }),
    spec: { scaleGroup, provider, origin, zone, template },
    status: {
      state,
      reason,
      orphaned: !fleet.scaleGroups.get(scaleGroup) && state !== 'DELETING',
      idleSince: idleSince === null ? null : timeOf(idleSince),
      notes: [
        ...(callError === null ? [] : [`the last call failed: ${callError}`]),
        ...(slice.createUnanswered && status?.gone ? ['a create got no answer, and may still take effect'] : []),
        ...(status?.notes ?? []),
      ],
      workers: workersOf(slice).map((host, index) => ({
        host,
        joined: fleet.hosts.get(host) !== undefined,
        internalAddress: status?.workers[index]?.internalAddress ?? null,
        externalAddress: status?.workers[index]?.externalAddress ?? null,
      })),
    },
  };
}
