import type { Command } from '@muster/engine';
import {
  type Cordon,
  type FleetView,
  grantOf,
  type HostRecord,
  hostSubject,
  isCurrent,
  jobOfRank,
  newId,
  type PodRecord,
  put,
  tell,
} from '@muster/fleet';
import { type CordonRequest, type CordonResult, type Target } from '@muster/model';
import { cordonView } from '../views/hosts.ts';
import { hostsOf } from './host.ts';

export function cordon(request: CordonRequest): Command<CordonResult> {
  return ({ fleet, now, random }) => {
    const { chip, reason, ttlSeconds, drain, maxUnavailable } = request;
    const hosts = hostsOf(fleet, request);
    const rollout = maxUnavailable === undefined ? null : { id: newId(random), maxUnavailable };
    const ttlMs = ttlSeconds === undefined ? null : ttlSeconds * 1000;

    // A host that is already out stays out, and counts against the limit.
    const isOut = (host: HostRecord): boolean => host.cordon?.queued === false;
    let turns = (maxUnavailable ?? Infinity) - hosts.filter(isOut).length;
    const plan = hosts.flatMap((host) => {
      const queued = !isOut(host) && turns-- <= 0;
      const write = put('hosts', withCordon(host, chip, { reason, since: now, ttlMs, drain, rollout, queued }));
      const message = `${chip === undefined ? 'the host' : `chip ${chip}`}${reason && `: ${reason}`}`;
      return queued ? [write] : [write, tell(hostSubject(host), drain ? 'Draining' : 'Cordoned', message)];
    });
    const affected = affectedBy(
      fleet,
      hosts.flatMap((host) => podsOn(fleet, host, chip)),
      drain,
    );
    return {
      plan,
      reply: (after) => ({
        affected,
        hosts: hosts.map(({ id: name }) => {
          const host = after.hosts.get(name);
          const { cordon: set = null } = (chip === undefined ? host : host?.chips.find(({ id }) => id === chip)) ?? {};
          return { name, state: cordonView(set, host ? podsOn(after, host, chip) : [])?.state ?? 'Cordoned' };
        }),
      }),
    };
  };
}

/** Without a chip, it lifts the cordons of the host's chips too. Answers with the hosts that had one. */
export function uncordon(target: Target): Command<{ hosts: string[] }> {
  return ({ fleet }) => {
    const { chip } = target;
    const isMeant = ({ id }: { id: number }): boolean => (chip ?? id) === id;
    const hosts = hostsOf(fleet, target).filter(
      (host) => (chip === undefined && host.cordon) || host.chips.some((each) => isMeant(each) && each.cordon),
    );
    return {
      plan: hosts.flatMap((host) => [
        put('hosts', {
          ...host,
          cordon: chip === undefined ? null : host.cordon,
          chips: host.chips.map((each) => (isMeant(each) ? { ...each, cordon: null } : each)),
        }),
        tell(hostSubject(host), 'Uncordoned', chip === undefined ? 'the host' : `chip ${chip}`),
      ]),
      reply: () => ({ hosts: hosts.map(({ id }) => id) }),
    };
  };
}

function withCordon(host: HostRecord, chip: number | undefined, cordon: Cordon): HostRecord {
  if (chip === undefined) return { ...host, cordon };
  return { ...host, chips: host.chips.map((each) => (each.id === chip ? { ...each, cordon } : each)) };
}

function podsOn(fleet: FleetView, host: HostRecord, chip: number | undefined): PodRecord[] {
  return fleet.holdersByHost.get(host.id).filter(({ chips }) => chip === undefined || chips.includes(chip));
}

function affectedBy(fleet: FleetView, pods: PodRecord[], drain: boolean): CordonResult['affected'] {
  const affected = new Map<string, CordonResult['affected'][number]>();
  for (const pod of pods.filter((each) => isCurrent(each) && !each.exit)) {
    const user = userOf(fleet, pod, drain);
    if (!user) continue;
    const key = `${user.kind}/${pod.namespace}/${user.name}`;
    affected.set(key, { ...user, namespace: pod.namespace, pods: (affected.get(key)?.pods ?? 0) + 1 });
  }
  return [...affected.values()];
}

type User = Pick<CordonResult['affected'][number], 'kind' | 'name' | 'effect'>;

function userOf(fleet: FleetView, pod: PodRecord, drain: boolean): User | undefined {
  const [{ owner }, grant] = [pod, grantOf(pod)];
  const stays = 'keeps running';
  if (grant) return { kind: 'Claim', name: grant.claimName, effect: drain ? 'gets other pods' : stays };
  if (owner.kind === 'Pool') return { kind: 'Pool', name: owner.name, effect: 'has its idle pods replaced' };
  const restart = jobOfRank(fleet, pod)?.spec.recovery.restart;
  const effects = {
    job: 'restarts whole, at no cost in retries',
    pod: 'restarts these ranks, at no cost in retries',
    never: 'is left to finish, as it cannot restart',
  };
  return restart && { kind: 'Job', name: owner.name, effect: drain ? effects[restart] : stays };
}
