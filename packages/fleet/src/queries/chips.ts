import type { FleetView } from '../fleet.ts';
import type { ChipRecord } from '../records/chips.ts';
import type { PodRecord } from '../records/pods.ts';

export function chipsOf(fleet: FleetView, { host, chips }: Pick<PodRecord, 'host' | 'chips'>): ChipRecord[] {
  return fleet.hosts.get(host)?.chips.filter(({ id }) => chips.includes(id)) ?? [];
}

export function subHealthyChipOf(fleet: FleetView, pod: PodRecord): ChipRecord | undefined {
  return pod.exit ? undefined : chipsOf(fleet, pod).find(({ health }) => health === 'SubHealthy');
}

/** Null unless the pod's host or one of its chips is being drained. */
export function whyDraining(fleet: FleetView, pod: PodRecord): string | null {
  const chip = chipsOf(fleet, pod).find(({ cordon }) => cordon?.drain);
  const cordon = chip?.cordon ?? fleet.hosts.get(pod.host)?.cordon;
  if (!cordon?.drain || cordon.queued) return null;
  return `${chip ? `chip ${chip.id} of` : 'host'} ${pod.host} is being drained${cordon.reason && `: ${cordon.reason}`}`;
}
