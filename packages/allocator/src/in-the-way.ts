import { originOf, type PodRecord, type World } from '@muster/fleet';
import { sum } from '@muster/model';
import { byHost, Draft } from './draft.ts';
import { requestOf } from './fit.ts';
import { draftFor, placeGang } from './gang.ts';
import { inQueueOrder } from './queue/order.ts';
import { outerScopeOf } from './scopes.ts';
import { vacanciesOf } from './vacancies.ts';

/** Each costs a look at every host. */
const WAITING_JOBS_WEIGHED = 20;

/** Those of the `idle` pods, which hold room and cannot start, whose going would let a waiting job or pool be placed. */
export function podsInTheWay(world: World, idle: readonly PodRecord[]): PodRecord[] {
  const hosts = byHost(idle);
  for (const { id, draft, needed } of waitingForRoom(world)) {
    let lacking = needed - sum(draft.hosts().map((host) => draft.roomOn(host, needed)));
    const going: PodRecord[] = [];
    for (const [host, all] of hosts) {
      const pods = all.filter(({ owner }) => owner.uid !== id);
      const gain = lacking > 0 ? draft.roomOn(host, needed, pods) - draft.roomOn(host, needed) : 0;
      if (gain > 0) going.push(...pods);
      lacking -= gain;
    }
    if (lacking <= 0 && going.length > 0) return going;
  }
  return [];
}

/** Without those that might not start either, or they would take turns for ever. */
function* waitingForRoom(world: World): Iterable<{ id: string; draft: Draft; needed: number }> {
  const { fleet } = world;
  const jobs = inQueueOrder(fleet, fleet.queuedJobs()).filter(
    ({ exclusions, admission }) => !exclusions?.inDoubt && !admission?.doubt,
  );
  for (const job of jobs.slice(0, WAITING_JOBS_WEIGHED)) {
    const answer = placeGang(world, job);
    if ('plan' in answer || !answer.lacksRoom) continue;
    yield { id: job.id, draft: draftFor(fleet, job, outerScopeOf(fleet, job)), needed: vacanciesOf(fleet, job).length };
  }
  for (const pool of fleet.pools.values()) {
    if (pool.starved && !pool.exclusions?.inDoubt && !pool.admission?.refusal)
      yield { id: pool.id, draft: new Draft(fleet, requestOf(pool.spec, originOf(fleet, pool), pool)), needed: 1 };
  }
}
