import { API_VERSION, type ScaleGroup, type Slice, sliceStateSchema } from '@muster/model';
import type { FleetView } from './fleet.ts';
import type { PodRecord } from './records.ts';
import { type ScaleGroupRecord, type SliceRecord, workersOf } from './slice-records.ts';
import { timeOf } from './time.ts';

/** Stands on the agenda for all the scale groups, which share the demand and so are planned together. */
export const SCALING = 'scale groups';

export function podsOnSlice(fleet: FleetView, slice: SliceRecord): PodRecord[] {
  return workersOf(slice).flatMap((host) => fleet.holdersByHost.get(host));
}

/** A slice that is not live never is again. */
export function isLive({ state }: SliceRecord): boolean {
  return state !== 'FAILED' && state !== 'DELETING';
}

export function scaleGroupView(fleet: FleetView, group: ScaleGroupRecord): ScaleGroup {
  const { id, labels, uid, createdAt, spec, target, reason, lastFailure } = group;
  const slices = fleet.slicesByGroup.get(id);
  const counts = sliceStateSchema.options.map((state) => [state, slices.filter((each) => each.state === state).length]);
  return {
    apiVersion: API_VERSION,
    kind: 'ScaleGroup',
    metadata: { name: id, labels, uid, createdAt: timeOf(createdAt) },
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
  const { id, scaleGroup, provider, zone, template, state, reason, status, idleSince, callError } = slice;
  return {
    apiVersion: API_VERSION,
    kind: 'Slice',
    metadata: { name: id, labels: {}, uid: slice.requestId, createdAt: timeOf(slice.createdAt) },
    spec: { scaleGroup, provider, zone, template },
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
