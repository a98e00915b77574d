import { isDeepStrictEqual } from 'node:util';
import {
  amended,
  type ChipRecord,
  factType,
  type HostRecord,
  newChip,
  type Plan,
  put,
  withoutOneOffs,
  type World,
} from '@muster/fleet';
import {
  type ChipFacts,
  chipKeyOf,
  type ChipsReport,
  FIRST_READING_PENDING,
  type HostFacts,
  limits,
  UNKNOWN_MODEL,
} from '@muster/model';

export const hostUpdated = factType('host', (world, name: string, fields: Partial<HostRecord>) =>
  editHost(world, name, (host) => ({ ...host, ...fields })),
);

export const chipsReported = factType('chips', (world, name: string, report: ChipsReport) =>
  editHost(world, name, (host) => withChipsReport(host, report)),
);

export const containersReported = factType('containers', (world, name: string, containers: HostFacts['containers']) =>
  editHost(world, name, (host) => ({ ...host, facts: { ...host.facts, containers } })),
);

/** Its Kubernetes node has not been ready for too long. */
export const nodeLost = factType('node lost', (world, name: string) =>
  editHost(world, name, (host) =>
    host.nodeStatus?.state === 'Suspect'
      ? { ...host, ...(host.agentless && { state: 'Lost' }), nodeStatus: { ...host.nodeStatus, state: 'NotReady' } }
      : host,
  ),
);

/** Writes nothing if the host is gone or the edit changes nothing. */
export function editHost({ fleet }: World, name: string, edit: (host: HostRecord) => HostRecord): Plan {
  const host = fleet.hosts.get(name);
  const edited = host && edit(host);
  return edited && !isDeepStrictEqual(edited, host) ? [put('hosts', edited)] : [];
}

export function withChips(host: HostRecord, chips: ChipRecord[]): HostRecord {
  return isDeepStrictEqual(chips, host.chips) ? host : { ...host, chips, judged: false };
}

export function withFacts(host: HostRecord, facts: HostFacts, now: number): HostRecord {
  const rebooted = host.facts.bootId !== undefined && host.facts.bootId !== facts.bootId;
  const leftNode = host.facts.kubernetesNode !== undefined && host.facts.kubernetesNode !== facts.kubernetesNode;
  return withChips(
    {
      ...host,
      facts,
      ...(rebooted && { rebootedAt: now }),
      ...(leftNode && { node: undefined, otherPods: undefined }),
    },
    host.chips.map((chip) => (rebooted ? withoutOneOffs(chip, now) : chip)),
  );
}

export function withChipsReport(host: HostRecord, report: ChipsReport): HostRecord {
  const read = withReading(host, report);
  const events = report.events?.filter(({ id }) => !host.seenEventIds.includes(id)) ?? [];
  if (events.length === 0 || read.chips.length === 0) return read;
  // A restarted agent may report fewer than it did, and then the others again. Those still reported are forgotten last.
  const reported = report.events?.map(({ id }) => id) ?? [];
  const others = host.seenEventIds.filter((id) => !reported.includes(id));
  const seenEventIds = [...others, ...reported].slice(-2 * limits.chipEvents);
  return { ...read, newEvents: [...host.newEvents, ...events], seenEventIds, judged: false };
}

function withReading(host: HostRecord, { chips, error }: ChipsReport): HostRecord {
  if (chips === null) return { ...host, probeError: error ?? FIRST_READING_PENDING };
  // All chips going at once says more about the agent's PATH than about the chips.
  if (chips.length === 0 && host.chips.length > 0) {
    return { ...host, probeError: "the agent finds no vendor's tool, though this host has had chips" };
  }
  return withChips({ ...host, probeError: error }, mergeChips(host.chips, chips));
}

function mergeChips(known: readonly ChipRecord[], reading: ChipFacts[]): ChipRecord[] {
  const unmatched = new Map(reading.map((facts) => [chipKeyOf(facts), facts]));
  // A GPU may have failed before its agent learnt its UUID, and then only its number tells which it is.
  const byNumber = (chip: ChipRecord): ChipFacts | undefined =>
    [...unmatched.values()].find(
      (facts) =>
        (facts.uuid === undefined) !== (chip.uuid === undefined) &&
        chipKeyOf({ ...facts, uuid: undefined }) === chipKeyOf({ ...chip, uuid: undefined }) &&
        !known.some((other) => chipKeyOf(other) === chipKeyOf(facts)),
    );
  const chips = known.map((chip): ChipRecord => {
    const facts = unmatched.get(chipKeyOf(chip)) ?? byNumber(chip);
    if (facts) unmatched.delete(chipKeyOf(facts));
    // Of the facts that a reading leaves out, these are no longer true; the rest are only not known yet.
    const { codes: _codes, codesIncomplete: _incomplete, foreignHolders: _holders, ...lasting } = chip;
    const kept = {
      ...(facts?.model === UNKNOWN_MODEL && { model: chip.model }),
      ...(chip.uuid !== undefined && { uuid: chip.uuid }),
    };
    return amended<ChipRecord>(lasting, { present: facts !== undefined, ...facts, ...kept });
  });

  const takenIds = new Set(chips.map(({ id }) => id));
  for (const facts of [...unmatched.values()].slice(0, limits.chipsPerHost - chips.length)) {
    let id = facts.logicId;
    for (let next = 0; takenIds.has(id); next++) id = next;
    takenIds.add(id);
    chips.push(newChip(facts, id));
  }
  return chips.sort((a, b) => a.id - b.id);
}
