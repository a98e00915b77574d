import type { ChipFacts } from '@muster/model';
import type { FleetView } from './fleet.ts';
import type { ChipRecord, PodRecord } from './records.ts';

/** It takes no work until it has been judged. */
export function newChip(facts: ChipFacts, id: number): ChipRecord {
  return {
    id,
    ...facts,
    present: true,
    drill: null,
    cordon: null,
    faults: [],
    latch: null,
    releasedAt: 0,
    unproven: false,
    health: 'Degraded',
    level: 'NotHandleFault',
    reason: 'not judged yet',
    networkHealthy: true,
    needsReset: false,
  };
}

/** Why new work may not start on the chip; null when it may. */
export function whyWithheld({ health, reason, cordon, unproven }: ChipRecord): string | null {
  if (health === 'Degraded' || health === 'Unhealthy') return reason;
  if (cordon) return 'is cordoned';
  return unproven ? 'awaits its burn-in' : null;
}

export function isOffered(chip: ChipRecord): boolean {
  return whyWithheld(chip) === null;
}

/** The chip after a reset, a reboot or a release, which ends the faults that no reading would. */
export function withoutOneOffs(chip: ChipRecord, now: number): ChipRecord {
  const faults = chip.faults.map((fault) =>
    fault.source === 'oneOff' ? { ...fault, clearedAt: fault.clearedAt ?? now } : fault,
  );
  return { ...chip, faults };
}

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
