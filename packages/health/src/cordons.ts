import {
  type Cordon,
  type HostRecord,
  hostSubject,
  lookAgainAt,
  type Plan,
  put,
  tell,
  type World,
} from '@muster/fleet';

/** Ends the host's cordons that have expired. */
export function expireCordons({ now }: World, host: HostRecord): Plan {
  const endOf = (cordon: Cordon | null): number =>
    cordon && !cordon.queued && cordon.ttlMs !== null ? cordon.since + cordon.ttlMs : Infinity;
  const firstEnd = Math.min(endOf(host.cordon), ...host.chips.map(({ cordon }) => endOf(cordon)));
  if (now < firstEnd) return lookAgainAt(host.id, firstEnd);

  const unexpired = <T extends { cordon: Cordon | null }>(each: T): T =>
    now < endOf(each.cordon) ? each : { ...each, cordon: null };
  return [
    put('hosts', { ...unexpired(host), chips: host.chips.map(unexpired) }),
    tell(hostSubject(host), 'Uncordoned', 'its cordon has expired'),
  ];
}

/** Gives a host its turn in a rolling drain once few enough of the others are out. */
export function advanceRollout({ fleet, now }: World, host: HostRecord): Plan {
  const { cordon } = host;
  if (!cordon?.queued || !cordon.rollout) return [];
  if (fleet.hostsOutByRollout.count(cordon.rollout.id) >= cordon.rollout.maxUnavailable) return [];
  return [
    put('hosts', { ...host, cordon: { ...cordon, queued: false, since: now } }),
    tell(hostSubject(host), cordon.drain ? 'Draining' : 'Cordoned', `its turn has come: ${cordon.reason}`),
  ];
}
