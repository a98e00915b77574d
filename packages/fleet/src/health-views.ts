// The health of hosts and chips, and the policy that judges it, as the API shows them.
import {
  API_VERSION,
  type ChipFacts,
  chipFactsSchema,
  type CordonStatus,
  type HealthPolicy,
  type Host,
  LEVELS,
  WHOLE_CHIP,
} from '@muster/model';
import { isOffered } from './chips.ts';
import type { FleetView } from './fleet.ts';
import { occupantsOf } from './foreign.ts';
import type { Cordon, PolicyRecord } from './health-records.ts';
import { isLastChoice } from './hosts.ts';
import { qualifiedName } from './names.ts';
import type { ChipRecord, HostRecord, PodRecord } from './records.ts';
import { timeOf } from './time.ts';

type Status = Host['status'];

export function policyView({ id, uid, labels, createdAt, spec }: PolicyRecord): HealthPolicy {
  return {
    apiVersion: API_VERSION,
    kind: 'HealthPolicy',
    metadata: { name: id, labels, uid, createdAt: timeOf(createdAt) },
    spec,
  };
}

export function hostCareView(
  fleet: FleetView,
  host: HostRecord,
): Pick<Status, 'chips' | 'conditions' | 'cordon' | 'lastChoice' | 'probation' | 'quarantine' | 'task'> {
  const holders = occupantsOf(fleet, host.id);
  const dated = (state: HostRecord['probation']): Status['probation'] =>
    state && { since: timeOf(state.since), reason: state.reason };
  return {
    lastChoice: isLastChoice(host),
    conditions: [...host.conditions],
    cordon: cordonView(host.cordon, holders),
    probation: dated(host.probation),
    quarantine: dated(host.quarantine),
    task: host.task && { kind: host.task.kind, chips: [...host.task.chips], since: timeOf(host.task.startedAt) },
    chips: host.chips.map((chip) => {
      const share = fleet.capacity.usage(host.id).chipShare(chip.id);
      return chipView(
        chip,
        share,
        holders.filter(({ chips }) => chips.includes(chip.id)),
      );
    }),
  };
}

const FACT_NAMES = chipFactsSchema.keyof().options;

function factsOf(chip: ChipRecord): ChipFacts {
  const facts: Partial<Record<keyof ChipFacts, unknown>> = {};
  for (const name of FACT_NAMES) if (name in chip) facts[name] = chip[name];
  return facts as ChipFacts;
}

function chipView(chip: ChipRecord, share: number, holders: PodRecord[]): Status['chips'][number] {
  const { id, health, level, reason, networkHealthy, drill, latch } = chip;
  return {
    id,
    ...factsOf(chip),
    health,
    level,
    reason: reason || (chip.unproven ? 'awaits its burn-in' : ''),
    offered: isOffered(chip),
    networkHealthy,
    drill,
    latch: latch && { since: timeOf(latch.since), reason: latch.reason },
    cordon: cordonView(chip.cordon, holders),
    faults: chip.faults.map(({ code, text, level, raisedAt, clearedAt }) => ({
      code,
      level,
      meaning: [text, LEVELS[level].meaning].filter(Boolean).join('; '),
      raisedAt: timeOf(raisedAt),
      clearedAt: clearedAt === null ? null : timeOf(clearedAt),
    })),
    // A successor waiting for its predecessor's share is not a second use of it.
    allocated: Math.min(share / WHOLE_CHIP, 1),
    pods: holders.map(qualifiedName),
  };
}

export function cordonView(cordon: Cordon | null, holders: readonly PodRecord[]): CordonStatus | null {
  if (!cordon) return null;
  const { reason, since, ttlMs, drain, queued } = cordon;
  const draining = holders.some(({ state }) => state !== 'ended') ? 'Draining' : 'Drained';
  return {
    state: queued ? 'Queued' : drain ? draining : 'Cordoned',
    reason,
    since: timeOf(since),
    until: ttlMs === null || queued ? null : timeOf(since + ttlMs),
  };
}
