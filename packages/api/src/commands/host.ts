import type { Command } from '@muster/engine';
import {
  type ChipFault,
  type ChipRecord,
  type FleetView,
  type HostRecord,
  hostSubject,
  labelsOf,
  type Plan,
  put,
  tell,
  withoutOneOffs,
  type World,
} from '@muster/fleet';
import { editHost, excused, withChips, withConditionsReleased } from '@muster/health';
import { type Drill, type Host, type HostManifest, MusterError, type ReleaseRequest, type Target } from '@muster/model';
import { findHost } from '../resources.ts';
import { hostView } from '../views/hosts.ts';
import { type Outcome, refused, stored } from './outcome.ts';

export function applyHost({ fleet }: World, { metadata: { name, labels } }: HostManifest): Outcome {
  const existing = fleet.hosts.get(name);
  if (!existing) return refused(['metadata', 'name'], `host ${name} has not joined; start its agent first`);
  return stored('hosts', existing, { ...existing, labels }, hostView);
}

/** Only an admin says this, so that no agent can steer an admin's SSH login to another machine. */
export function setHostSsh(name: string, ssh: string): Command<Host> {
  return hostCommand(name, undefined, (host) => [put('hosts', { ...host, ssh })]);
}

export function injectFault(name: string, { chip, code }: Drill): Command<Host> {
  return setDrill(name, chip, code);
}

/** Ends the drill on one chip, or on all of them. */
export function clearFaults(name: string, chip: number | undefined): Command<Host> {
  return setDrill(name, chip, null);
}

function setDrill(name: string, chipId: number | undefined, drill: string | null): Command<Host> {
  return hostCommand(name, chipId, (host, world) => {
    const chips = host.chips.map((chip) => ((chipId ?? chip.id) === chip.id ? { ...chip, drill } : chip));
    return editHost(world, name, () => withChips(host, chips));
  });
}

export function releaseHost(name: string, chipId: number | undefined): Command<Host> {
  return hostCommand(name, chipId, (host, world) => release(world, host, chipId));
}

/** Answers with the hosts that had something to release. */
export function releaseHosts(request: ReleaseRequest): Command<{ hosts: string[] }> {
  const { chip: chipId, code } = request;
  const isMarked = ({ id, latch, present, faults, releasedAt }: ChipRecord): boolean => {
    const isMeant = (each: { code: string | null }): boolean => code === undefined || each.code === code;
    const stands = ({ source, clearedAt, raisedAt, excused, level }: ChipFault): boolean =>
      (source === 'oneOff' && clearedAt === null) || (raisedAt > releasedAt && !excused && level !== 'NotHandleFault');
    const isLatched = latch !== null && isMeant(latch);
    return (chipId ?? id) === id && (isLatched || (!present && !code) || faults.filter(isMeant).some(stands));
  };
  const isHostMarked = ({ quarantine, strikes, conditions }: HostRecord): boolean =>
    quarantine !== null || strikes.length > 0 || conditions.some(({ releaseId }) => releaseId !== undefined);
  return (world) => {
    const hosts = hostsOf(world.fleet, request).filter(
      (host) => host.chips.some(isMarked) || (chipId === undefined && !code && isHostMarked(host)),
    );
    return {
      plan: hosts.flatMap((host) => (code ? releaseCode(world, host, code, chipId) : release(world, host, chipId))),
      reply: () => ({ hosts: hosts.map(({ id }) => id) }),
    };
  };
}

/**
 * Takes an operator's word that a chip, or a whole host, has been seen to: what is remembered against it is dropped.
 * A fault that the probe still reports stays.
 */
function release({ fleet, now }: World, host: HostRecord, chipId: number | undefined): Plan {
  const isMeant = ({ id }: ChipRecord): boolean => (chipId ?? id) === id;
  // A card that was taken out for good would otherwise be missing for ever.
  const isGone = ({ id, present }: ChipRecord): boolean =>
    !present && fleet.capacity.usage(host.id).chipShare(id) === 0;
  const chips = host.chips.flatMap((chip) => {
    if (!isMeant(chip)) return [chip];
    return isGone(chip) ? [] : [{ ...withoutOneOffs(chip, now), latch: null, releasedAt: now }];
  });
  // Being out of quarantine counts as a repair, so probation and burn-in follow.
  const failedParts = host.quarantine ? [...host.failedParts, 'the host'] : host.failedParts;
  const whole = chipId === undefined && { ...withConditionsReleased(host), quarantine: null, strikes: [], failedParts };
  return [
    put('hosts', { ...host, ...whole, chips, judged: false }),
    tell(hostSubject(host), 'Released', `${chipId === undefined ? 'the host' : `chip ${chipId}`} was released`),
  ];
}

/** What other codes have left stays. */
function releaseCode({ now }: World, host: HostRecord, code: string, chipId: number | undefined): Plan {
  const forgiven = excused(host, [code], 0, chipId);
  const chips = forgiven.chips.map((chip) =>
    (chipId ?? chip.id) === chip.id ? withoutOneOffs(chip, now, code) : chip,
  );
  return [
    put('hosts', { ...(chipId === undefined ? forgiven : host), chips, judged: false }),
    tell(
      hostSubject(host),
      'Released',
      `${chipId === undefined ? 'the host' : `chip ${chipId}`} was released from ${code}`,
    ),
  ];
}

/** Answers with the host as it is after the pass. */
function hostCommand(
  name: string,
  chipId: number | undefined,
  plan: (host: HostRecord, world: World) => Plan,
): Command<Host> {
  return (world) => {
    const host = findHost(world.fleet, name);
    requireChip(host, chipId);
    return { plan: plan(host, world), reply: (after) => hostView(after, after.hosts.get(name) ?? host) };
  };
}

/** Every host, if it has neither names nor a selector. */
export function hostsOf(fleet: FleetView, { hosts: names, selector, chip }: Target): HostRecord[] {
  const wanted = Object.entries(selector);
  const hosts =
    names.length > 0
      ? [...new Set(names)].map((name) => findHost(fleet, name))
      : [...fleet.hosts.values()]
          .filter((host) => wanted.every(([name, value]) => labelsOf(host)[name] === value))
          .sort((a, b) => a.id.localeCompare(b.id, 'en', { numeric: true }));
  if (hosts.length === 0 && wanted.length > 0) {
    throw new MusterError('notFound', `no host has ${wanted.map((pair) => pair.join('=')).join(' and ')}`);
  }
  for (const host of hosts) requireChip(host, chip);
  return hosts;
}

function requireChip(host: HostRecord, chipId: number | undefined): void {
  const ids = host.chips.map(({ id }) => id);
  if (chipId === undefined || ids.includes(chipId)) return;
  const has = ids.length > 0 ? `its chips are ${ids.join(', ')}` : 'it has none';
  throw new MusterError('invalid', `host ${host.id} has no chip ${chipId}; ${has}`);
}
