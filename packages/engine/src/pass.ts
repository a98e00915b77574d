import {
  launchPoolPods,
  launchSpares,
  inQueueOrder,
  queueRound,
  releaseEnded,
  rememberChipModel,
  reviewSpares,
} from '@muster/allocator';
import { scale, tendSlice } from '@muster/autoscaler';
import { type JobRecord, type Plan, SCALING, type TableName, type World } from '@muster/fleet';
import {
  advanceRollout,
  breakerSubjects,
  expireCordons,
  expireStartFailure,
  followTask,
  judgeHost,
  reviewBreaker,
  startTask,
} from '@muster/health';
import type { Automation, Logger } from '@muster/model';
import {
  evictSickPods,
  markFailedPods,
  replacePods,
  resizePool,
  reviewClaim,
  rollTemplate,
  serveClaims,
} from '@muster/pools';
import { escalate, issueTerm, place, revokeTerms, stateOf, syncInstances, TRANSITIONS } from '@muster/rescheduler';
import type { Work } from './agenda.ts';
import type { Batch } from './batch.ts';
import { expirePause } from './pause.ts';
import { withRestoreHolds } from './restore/gate.ts';
import { type Pass, runSteps, type Step, stepOver } from './steps.ts';

const OBSERVES = { role: 'observes' } as const;
const INITIATES = { role: 'initiates' } as const;
const EXEMPT = { afterRestore: 'exempt' } as const;

const everyId: Step['subjects'] = ({ work }) => work.ids;

/** The records of that table on the agenda, and some that are not. */
function along(table: TableName, others: (pass: Pass) => readonly { id: string }[]): Pick<Step, 'subjects'> {
  return { subjects: (pass) => [...new Set([...pass.idsOf(table), ...others(pass).map(({ id }) => id)])] };
}

const UNJUDGED_TOO = along('hosts', ({ world }) => world.fleet.unjudgedHosts());
const STARVED_POOLS_TOO = along('pools', ({ world, work }) => (work.roomGrew ? world.fleet.starvedPools() : []));
const STARVED_JOBS_TOO = along('jobs', ({ world, work }) => (work.roomGrew ? world.fleet.jobsShortOfSpares() : []));

const HEALTH: Step[] = [
  stepOver('pauses', 'expire pauses', expirePause, OBSERVES),
  stepOver('hosts', 'expire cordons', expireCordons, OBSERVES),
  stepOver('hosts', 'expire start failures', expireStartFailure, OBSERVES),
  stepOver('hosts', 'advance rollouts', advanceRollout, INITIATES),
  stepOver('hosts', 'issue terms', issueTerm, OBSERVES),
  stepOver('hosts', 'revoke terms', revokeTerms),
  stepOver('hosts', 'follow tasks', followTask),
  stepOver('hosts', 'judge hosts', judgeHost, { ...OBSERVES, ...UNJUDGED_TOO }),
  {
    name: 'review the breaker',
    subjects: ({ world, work }) => breakerSubjects(world.fleet, work.ids),
    plan: (world, _id, { work }) => reviewBreaker(world, work.ids),
    ...OBSERVES,
  },
  stepOver('hosts', 'judge reviewed hosts', judgeHost, {
    ...OBSERVES,
    subjects: ({ world }) => world.fleet.unjudgedHosts().flatMap(({ id, condemnations }) => (condemnations ? id : [])),
  }),
];

const JOBS: Step[] = [
  stepOver('jobs', 'remember chip models', rememberChipModel, OBSERVES),
  {
    name: 'escalate',
    subjects: everyId,
    plan: (world, id, pass) => escalate(world, id, pass.changedPods(id)),
    ...EXEMPT,
  },
  ...TRANSITIONS.map(({ name, from, plan, ...options }) =>
    stepOver(
      'jobs',
      name,
      (world, job, pass) =>
        job.attempt > 0 && from.includes(stateOf(world.fleet, job)) ? plan(world, job, pass.changedPods(job.id)) : [],
      options,
    ),
  ),
];

const BEFORE_PLACING: Step[] = [
  stepOver('hosts', 'start tasks', startTask, INITIATES),
  // These two stop nothing, and must have done their marking by the time that a pool is adopted.
  { name: 'mark failed pods', subjects: everyId, plan: markFailedPods, ...INITIATES, ...EXEMPT },
  stepOver('hosts', 'evict sick pods', evictSickPods, EXEMPT),
  { name: 'review claims', subjects: everyId, plan: reviewClaim },
  stepOver('pools', 'replace pods', replacePods),
  stepOver('slices', 'tend slices', tendSlice),
  stepOver('pools', 'serve claims', serveClaims),
  // Before placement, so that nothing is preempted for an instance that is about to be removed.
  { name: 'sync instances', subjects: instanceSets, plan: syncInstances },
];

/** Tries the waiting jobs that changed, or all of them when there may be new room. */
function placeStep({ ids }: Work, mayPreempt: boolean): Step {
  const [due, answer] = [new Set(ids), queueRound(mayPreempt)];
  const planner = (world: World, job: JobRecord): Plan =>
    job.queued ? place(world, job, answer(world, job, due.has(job.id))) : [];
  return stepOver('jobs', 'place', planner, {
    afterRestore: 'awaitsHosts',
    subjects(pass) {
      const { fleet } = pass.world;
      // An earlier step may have opened hosts, which a new job must not get out of turn.
      const jobs = pass.roomGrew() ? fleet.queuedJobs() : pass.idsOf('jobs').flatMap((id) => fleet.jobs.get(id) ?? []);
      const waiting = jobs.filter(({ queued }) => queued);
      return inQueueOrder(fleet, waiting).map(({ id }) => id);
    },
  });
}

/** These get the room that jobs have left. */
const AFTER_PLACING: Step[] = [
  stepOver('jobs', 'review spares', (world, job, pass) => reviewSpares(world, job, pass.changedPods(job.id))),
  stepOver('pools', 'roll templates', rollTemplate),
  stepOver('pools', 'resize pools', resizePool, STARVED_POOLS_TOO),
  stepOver(
    'pools',
    'launch pods',
    (world, pool, { work }) => launchPoolPods(world, pool, work.roomGrew),
    STARVED_POOLS_TOO,
  ),
  stepOver(
    'jobs',
    'launch spares',
    (world, job, pass) => launchSpares(world, job, pass.changedPods(job.id), pass.work.roomGrew),
    STARVED_JOBS_TOO,
  ),
  { name: 'scale', subjects: ({ work }) => (work.ids.includes(SCALING) ? [SCALING] : []), plan: scale, ...INITIATES },
  // Last, so that a chip is granted again only after the commit that frees it.
  {
    name: 'release',
    subjects: everyId,
    plan: (world, id, pass) => releaseEnded(world, id, pass.changedPods(id)),
    ...EXEMPT,
    ...OBSERVES,
  },
];

/** The sets on the agenda, gone ones too, and those whose jobs are on it. */
function instanceSets({ world: { fleet }, work }: Pass): string[] {
  const setIds = work.ids.map((id) => fleet.jobs.get(id)?.instance?.setId ?? id);
  return [...new Set(setIds.filter((id) => fleet.instanceSets.get(id) || fleet.jobsBySet.has(id)))];
}

const RUNS_WHILE: Record<Automation['state'], (step: Step) => boolean> = {
  Running: () => true,
  Paused: ({ role }) => role !== 'initiates',
  ObserveOnly: ({ role }) => role === 'observes',
};

export function runPass(world: World, work: Work, batch: Batch, log: Logger, state: Automation['state']): void {
  const { fleet, settings } = world;
  const idsByTable: Partial<Record<TableName, string[]>> = {};
  const pass: Pass = {
    world,
    work,
    log,
    apply: (plan) => batch.apply(plan),
    idsOf: (table) =>
      fleet[table].size === 0 ? [] : (idsByTable[table] ??= work.ids.filter((id) => fleet[table].get(id))),
    changedPods: (ownerId) => batch.agenda.changedPods(fleet, work, ownerId),
    roomGrew: () => work.roomGrew || batch.agenda.roomGrew,
  };
  const placing = placeStep(work, settings.preemption && state === 'Running');
  const steps = [...HEALTH, ...JOBS, ...BEFORE_PLACING, placing, ...AFTER_PLACING];
  runSteps(pass, withRestoreHolds(fleet, steps.filter(RUNS_WHILE[state])));
}
