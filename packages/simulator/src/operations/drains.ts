// What operators do with cordons and drains.
import { cordon, instanceSetView, uncordon } from '@muster/api';
import type { HostRecord } from '@muster/fleet';
import { cordonRequestSchema, limitOf, parse, targetSchema } from '@muster/model';
import { type Activity, onAny, rowsOf } from '../activity.ts';
import type { PodProcess } from '../world/pod-process.ts';
import type { World } from '../world/world.ts';

const hosts = rowsOf('hosts');

export const DRAIN_WORKLOAD: readonly Activity[] = [
  { name: 'cordon', weight: 0.4, perform: onAny(hosts, (world, host) => cordonOne(world, host, false)) },
  { name: 'drain', weight: 1.2, perform: onAny(hosts, (world, host) => cordonOne(world, host, true)) },
  { name: 'rolling drain', weight: 0.5, perform: drainRack },
  { name: 'uncordon', weight: 2, perform: onAny(rowsOf('hosts', isOut), lift) },
];

function isOut(host: HostRecord): boolean {
  return [host, ...host.chips].some((each) => each.cordon?.queued === false);
}

function cordonOne({ coordinator, dice }: World, { id, uid, chips }: HostRecord, drain: boolean): boolean {
  const chip = dice.chance(0.3) ? dice.pick(chips)?.id : undefined;
  const ttlSeconds = dice.pick([undefined, 3, 20]);
  const request = parse(cordonRequestSchema, { hosts: [id], chip, drain, ttlSeconds });
  return coordinator.request(cordon(request), {
    summary: `cordon ${JSON.stringify(request)}`,
    subject: 'cordons',
    holds(fleet) {
      const host = fleet.hosts.get(id);
      if (host?.uid !== uid || ttlSeconds !== undefined) return true;
      return (chip === undefined ? host : host.chips.find((each) => each.id === chip))?.cordon !== null;
    },
  });
}

function drainRack({ coordinator, dice }: World): boolean {
  const request = parse(cordonRequestSchema, {
    selector: { rack: dice.pick(['a', 'b']) },
    drain: true,
    maxUnavailable: dice.pick([1, 1, 2]),
    ttlSeconds: dice.pick([undefined, 3, 10]),
  });
  return coordinator.request(cordon(request), { summary: `cordon ${JSON.stringify(request)}`, subject: 'cordons' });
}

function lift({ coordinator }: World, { id }: HostRecord): boolean {
  return coordinator.request(uncordon(parse(targetSchema, { hosts: [id] })), {
    summary: `uncordon ${id}`,
    subject: 'cordons',
    holds: (fleet) => !fleet.hosts.get(id)?.cordon,
  });
}

/** A job that cannot restart is left to finish, and an instance stays while its set can spare none. */
function mayStay({ stored }: World, { order }: PodProcess): boolean {
  const job = stored.jobs.get(order.identity.owner.uid);
  if (job?.spec.recovery.restart === 'never') return true;
  const set = stored.instanceSets.get(job?.instance?.setId ?? '');
  if (!set) return false;
  return set.spec.instances - instanceSetView(stored, set).status.ready >= limitOf(set.spec, set.spec.instances);
}

function yetToLeave(world: World, { id, cordon: own, chips }: HostRecord): PodProcess[] {
  const isDrained = (chip: number): boolean => chips.some((each) => each.id === chip && each.cordon?.drain);
  return world
    .processesOn(id)
    .filter((each) => (own?.drain || each.chips.some(isDrained)) && !world.isForeign(each.id) && !mayStay(world, each));
}

/** Lifts only what has done its work and has no end of its own, so a drain that sticks keeps the world from settling. */
export function liftFinishedCordons(world: World): void {
  for (const host of hosts(world)) {
    const isLasting = [host, ...host.chips].some((each) => each.cordon?.ttlMs === null);
    if (isLasting && !host.cordon?.queued && yetToLeave(world, host).length === 0) lift(world, host);
  }
}

export function whyStillCordoned(world: World): string | null {
  const host = hosts(world).find(isOut) ?? hosts(world).find((each) => each.cordon);
  if (!host) return null;
  const [process] = isOut(host) ? yetToLeave(world, host) : [];
  return process ? `${process.name} still runs on ${host.id}, which is drained` : `${host.id} is still cordoned`;
}
