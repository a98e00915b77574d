// How a slice and its hosts bear on each other.
import { isDeepStrictEqual } from 'node:util';
import {
  type FleetView,
  type HostRecord,
  isLive,
  isOffered,
  isSchedulable,
  type Plan,
  put,
  type SliceMembership,
  type SliceRecord,
  withoutSparedParts,
  type WorkerSize,
  workersOf,
} from '@muster/fleet';
import {
  CAPACITY_TYPE_LABEL,
  type Labels,
  SCALE_GROUP_LABEL,
  SLICE_LABEL,
  SLICE_TYPE_LABEL,
  type SliceTemplate,
  tpuShapeOf,
  WORKER_INDEX_LABEL,
  ZONE_LABEL,
} from '@muster/model';

/** The labels that are known before a slice exists, and so can steer where it is made. */
export function plannedLabels(scaleGroup: string, zone: string, template: SliceTemplate): Labels {
  const { hostLabels, capacityType, acceleratorVariant } = template;
  return {
    ...hostLabels,
    [SCALE_GROUP_LABEL]: scaleGroup,
    [ZONE_LABEL]: zone,
    [CAPACITY_TYPE_LABEL]: capacityType,
    ...(acceleratorVariant !== undefined && { [SLICE_TYPE_LABEL]: acceleratorVariant }),
  };
}

export function chipsPerWorker({ acceleratorVariant = '', manual }: SliceTemplate): number {
  return manual?.chipsPerHost ?? tpuShapeOf(acceleratorVariant)?.chipsPerWorker ?? 0;
}

/** Null until the slice's agents are up. */
export function workerSizeOf(fleet: FleetView, slice: SliceRecord): WorkerSize | null {
  const host = slice.phase === null ? fleet.hosts.get(workersOf(slice)[0] ?? '') : undefined;
  if (!host) return null;
  const { milliCpu, memoryMiB, containers } = host.facts;
  const [chip] = host.chips;
  return {
    milliCpu,
    memoryMiB,
    chipModel: chip?.model ?? null,
    ...(chip && { chipVendor: chip.vendor }),
    // One worker's passing trouble says nothing of the next.
    ...(containers && { containers: { ...containers, problem: undefined } }),
  };
}

/** The workers that could not take work yet, each with what is known to be wrong. */
export function missingWorkers(fleet: FleetView, slice: SliceRecord): { name: string; error?: string }[] {
  const chips = chipsPerWorker(slice.template);
  return workersOf(slice).flatMap((id, index) => {
    const [name, host] = [`worker-${index}`, fleet.hosts.get(id)];
    if (!host) return [{ name }];
    if (host.state !== 'Ready' || !host.connected) return [{ name, error: host.reason || 'disconnected' }];
    const error = host.probeError ?? host.conditions.find(({ severity }) => severity !== 'Note')?.message;
    if (error !== undefined) return [{ name, error }];
    return host.chips.length < chips ? [{ name, error: `found ${host.chips.length} of ${chips} chips` }] : [];
  });
}

/** One bad worker spoils the slice, as its chips are wired to the others'. */
export function workerFault(fleet: FleetView, slice: SliceRecord): string | undefined {
  for (const [index, id] of workersOf(slice).entries()) {
    const host = fleet.hosts.get(id);
    const fault = host ? hostFault(withoutSparedParts(host)) : slice.phase === null && 'was removed';
    if (fault) return `worker-${index} ${fault}`;
  }
  return undefined;
}

function hostFault({ state, reason, conditions, chips, judged }: HostRecord): string | undefined {
  const condition = conditions.find(({ severity }) => severity === 'Failed');
  if (condition) return `reports ${condition.name}: ${condition.message}`;
  if (state === 'Lost') return `is lost: ${reason}`;
  const chip = chips.find(({ health }) => judged && health === 'Unhealthy');
  return chip && `has a faulty chip ${chip.id}: ${chip.reason}`;
}

/** It lives on, but waiting work cannot count on it. A short silence does not count. */
export function isImpaired(fleet: FleetView, slice: SliceRecord): boolean {
  if (slice.troubleSince !== null || slice.status?.unhealthy) return true;
  const hosts = slice.state === 'READY' ? workersOf(slice).flatMap((name) => fleet.hosts.get(name) ?? []) : [];
  return hosts.some(
    (host) =>
      host.state === 'Ready' && host.connected && host.judged && !(isSchedulable(host) && host.chips.every(isOffered)),
  );
}

/** Gives each worker that has joined its labels, and the slice's state. */
export function markWorkers(fleet: FleetView, slice: SliceRecord): Plan {
  const { id, scaleGroup, zone, template, state, reason } = slice;
  const labels = { ...plannedLabels(scaleGroup, zone, template), [SLICE_LABEL]: id };
  return workersOf(slice).flatMap((name, index) => {
    const host = fleet.hosts.get(name);
    const membership: SliceMembership = {
      id,
      labels: { ...labels, [WORKER_INDEX_LABEL]: String(index) },
      closed: whyClosed(slice),
      fault: isLive(slice) ? null : `slice ${id} is going: ${reason}`,
      down: !isLive(slice) || state === 'REPAIRING',
      ...(slice.status?.state === 'FAILED' && { stopped: true }),
    };
    return !host || isDeepStrictEqual(host.slice, membership) ? [] : [put('hosts', { ...host, slice: membership })];
  });
}

function whyClosed({ state, status }: SliceRecord): string | null {
  if (state !== 'READY')
    return `in a slice that is ${state === 'UNKNOWN' ? 'in an unknown state' : state.toLowerCase()}`;
  return status?.unhealthy ? 'in a slice that its provider calls unhealthy' : null;
}

/** `worker-250 (timed out), worker-251, ... +1 more`. */
export function describeMissing(missing: readonly { name: string; error?: string | undefined }[], limit = 8): string {
  const shown = missing.slice(0, limit).map(({ name, error }) => (error === undefined ? name : `${name} (${error})`));
  if (missing.length > limit) shown.push(`... +${missing.length - limit} more`);
  return shown.join(', ') || 'none';
}
