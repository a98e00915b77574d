import {
  chipModelOfPod,
  hasEnded,
  jobAsSeenFrom,
  qualifiedName,
  FLEET,
  tell,
  type JobRecord,
  lastChipModelOf,
  type Plan,
  type PodBase,
  type PodRecord,
  put,
  type RankPod,
  type SuccessorPod,
  type WaitingPod,
  type World,
} from '@muster/fleet';
import { count, countEach, demandOf } from '@muster/model';
import { byHost } from './draft.ts';
import type { Placed, Refused } from './gang.ts';
import { podMaker } from './pod-maker.ts';
import type { Victim } from './queue/victims.ts';
import { stopWaitingPod } from './spares.ts';
import type { GangPlacement } from './topology.ts';
import type { RankPlacement } from './vacancies.ts';

const HOSTS_NAMED = 4;

/** The pods of the job's next attempt. Each starts only once the pods `inTheWay` on its host have ended. */
export function planAttempt(
  world: World,
  job: JobRecord,
  { draft, ranks }: GangPlacement,
  inTheWay: readonly PodRecord[],
  victims: readonly Victim[],
): Placed | Refused {
  const displaced = [...draft.displaced];
  const endingByHost = byHost([...inTheWay, ...displaced].filter(({ state }) => state !== 'ended'));
  const owner = { kind: 'Job', name: job.name, uid: job.id } as const;
  const make = podMaker(world, owner, job.namespace, job.spec.template);
  const membership = job.instance && { instanceSet: { name: job.instance.setName, uid: job.instance.setId } };
  const common = { kind: 'rank' as const, attempt: job.attempt + 1, ...membership };
  const pods: RankPod[] = [];
  for (const { vacancy, host, chips, reason: placement, waiting } of ranks) {
    const { role, rank } = vacancy;
    const after = endingByHost.get(host)?.map(({ id }) => id) ?? [];
    const own = { role, rank, host, chips, placement, after, ...common };
    const pod = waiting
      ? { ...commonFieldsOf(waiting), ...own, owner, demand: demandOf(job.spec.template), deferred: true }
      : make<RankPod>((id) => `${rank}-${id.slice(0, 6)}`, { deferred: false, ...own });
    if (!pod) return { explain: () => `waiting for a free pod port on ${host}` };
    pods.push(pod);
  }
  return {
    plan: [
      ...displaced.map((spare) => stopWaitingPod(world, spare, `it yielded to ${jobAsSeenFrom(spare.namespace, job)}`)),
      ...pods.map((pod) => put('pods', pod)),
      // Neither job's own events name the other. Only tokens that reach every namespace get this one.
      ...victims
        .filter((victim) => victim.isRunning && victim.job.namespace !== job.namespace)
        .map((victim) => tell(FLEET, 'Preempting', `${qualifiedName(job)} preempts ${qualifiedName(victim.job)}`)),
    ],
    victims: victims.filter(({ isRunning }) => isRunning).map((victim) => victim.job),
    chipModel: pods[0] && chipModelOfPod(world.fleet, pods[0]),
    summary: summaryOf(ranks),
  };
}

function commonFieldsOf(pod: WaitingPod & Partial<Pick<SuccessorPod, 'succeeds'>>): PodBase {
  const { warmAt: _warmAt, evicted: _evicted, succeeds: _succeeds, ...common } = pod;
  return common;
}

/** For a job that got its pods some other way, as by adoption, while their hosts are still there to ask. */
export function rememberChipModel({ fleet }: World, job: JobRecord): Plan {
  const chipModel = job.chipModel || job.foreign || hasEnded(job) ? undefined : lastChipModelOf(fleet, job);
  return chipModel ? [put('jobs', { ...job, chipModel })] : [];
}

function summaryOf(ranks: readonly RankPlacement[]): string {
  const hosts = [...new Set(ranks.map(({ host }) => host))];
  const where = hosts.length > HOSTS_NAMED ? count(hosts.length, 'host') : hosts.join(', ');
  const kinds = countEach(ranks.flatMap(({ waiting }) => waiting?.kind ?? []));
  const used = (['spare', 'successor'] as const).flatMap((kind) =>
    kinds.has(kind) ? [count(kinds.get(kind) ?? 0, kind)] : [],
  );
  return `${count(ranks.length, 'pod')} placed on ${where}${used.length > 0 ? `, using ${used.join(' and ')}` : ''}`;
}
