// Hosts and their chips as the API shows them.
import {
  type ChipRecord,
  type Cordon,
  type FleetView,
  healthOf,
  type HostRecord,
  isLastChoice,
  isOffered,
  isSchedulable,
  labelsOf,
  occupantsOf,
  type PodRecord,
  qualifiedName,
  runtimeOf,
  RUNTIMES,
  timeOf,
  isAgentTooOld,
  whyUnschedulable,
} from '@muster/fleet';
import {
  type ChipFacts,
  chipFactsSchema,
  type CordonStatus,
  type Host,
  type HostBrief,
  LEVELS,
  WHOLE_CHIP,
} from '@muster/model';
import { envelope } from './envelope.ts';

type Status = Host['status'];

export function hostView(fleet: FleetView, host: HostRecord): Host {
  const { state, reason, probeError, facts } = host;
  const usage = fleet.capacity.usage(host.id);
  const holders = occupantsOf(fleet, host.id);
  const dated = (state: HostRecord['probation']): Status['probation'] =>
    state && { since: timeOf(state.since), reason: state.reason };
  return {
    ...envelope('Host', host),
    status: {
      state,
      reason: [reason, RUNTIMES[runtimeOf(host)].whyClosed(host)].filter(Boolean).join('; '),
      health: healthOf(host),
      schedulable: isSchedulable(host),
      probeError,
      connected: host.connected,
      address: facts.address,
      witnesses: [...(host.terms?.[0]?.witnesses ?? [])],
      ssh: host.ssh ?? null,
      bootId: facts.bootId ?? null,
      agentVersion: facts.agentVersion,
      agentTooOld: isAgentTooOld(host),
      containers: facts.containers ?? null,
      labels: labelsOf(host),
      // A successor waiting for its predecessor's share is not a second use of it.
      milliCpu: { total: facts.milliCpu, allocated: Math.min(usage.milliCpu, facts.milliCpu) },
      memoryMiB: { total: facts.memoryMiB, allocated: Math.min(usage.memoryMiB, facts.memoryMiB) },
      lastChoice: isLastChoice(host),
      conditions: [...host.conditions, ...(host.node?.notes ?? [])],
      cordon: cordonView(host.cordon, holders),
      probation: dated(host.probation),
      quarantine: dated(host.quarantine),
      task: host.task && { kind: host.task.kind, chips: [...host.task.chips], since: timeOf(host.task.startedAt) },
      chips: host.chips.map((chip) =>
        chipView(
          chip,
          usage.chipShare(chip.id),
          holders.filter(({ chips }) => chips.includes(chip.id)),
        ),
      ),
    },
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

/** Owners outside `reaches` are not named. */
export function hostBrief(fleet: FleetView, host: HostRecord, reaches: (namespace: string) => boolean): HostBrief {
  const usage = fleet.capacity.usage(host.id);
  const holders = fleet.holdersByHost.get(host.id);
  const owners = new Map<number, string>();
  for (const { chips, owner, namespace } of holders.toReversed()) {
    if (!reaches(namespace)) continue;
    for (const id of chips) owners.set(id, `${owner.kind}/${namespace}/${owner.name}`);
  }
  return {
    name: host.id,
    state: host.state,
    labels: labelsOf(host),
    model: host.chips[0]?.model ?? '',
    simulated: host.chips.some(({ simulated }) => simulated),
    unschedulable: whyUnschedulable(host),
    cordon: cordonView(host.cordon, holders)?.state ?? null,
    quarantined: host.quarantine !== null,
    strikes: host.strikes.length,
    chips: host.chips.map((chip) => [
      chip.id,
      chip.health,
      isOffered(chip),
      Math.min(usage.chipShare(chip.id) / WHOLE_CHIP, 1),
      owners.get(chip.id) ?? null,
    ]),
  };
}
