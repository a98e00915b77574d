import {
  launchPods,
  releaseEnded,
  rememberChipModel,
  resizePool,
  reviewClaim,
  rollTemplate,
  serveClaims,
  syncSpares,
} from '@muster/allocator';
import type { Plan, World } from '@muster/fleet';
import type { Automation, Logger } from '@muster/model';
import {
  advanceRollout,
  doomFailedPods,
  everyId,
  evictSickPods,
  expireCordons,
  finishWithLeader,
  followTask,
  forEach,
  idsOf,
  type Pass,
  PROGRESS_STEP,
  refillRetries,
  replacePods,
  RESCHEDULE_STEPS,
  runSteps,
  startTask,
  syncInstances,
  type Step,
  timeOutStart,
} from '@muster/rescheduler';
import type { Work } from './agenda.ts';
import type { Batch } from './batch.ts';
import { expirePause } from './commands/pause.ts';
import { placeStep } from './place-step.ts';
import { withRestoreHolds } from './restore/gate.ts';
import { SCALE_STEP, TEND_SLICES_STEP } from './slices/steps.ts';

function step(name: string, subjects: Step['subjects'], plan: Step['plan'], role?: Step['role']): Step {
  return { name, subjects, plan, role, onError: 'error' };
}

/** The pools on the agenda, and those of the jobs on it. */
function pools({ world: { fleet }, ids }: Pass): string[] {
  if (fleet.pools.size === 0) return [];
  return [...new Set(ids.flatMap((id) => fleet.pools.get(id) ?? fleet.poolsByJob.get(id)).map(({ id }) => id))];
}

/** The jobs on the agenda, gone ones too, and those whose pools are on it. */
function jobs({ world: { fleet }, ids }: Pass): string[] {
  return [...new Set(ids.map((id) => fleet.pools.get(id)?.jobId ?? id))];
}

/** The sets on the agenda, gone ones too, and those whose jobs are on it. */
function instanceSets({ world: { fleet }, ids }: Pass): string[] {
  const setIds = ids.map((id) => fleet.jobs.get(id)?.instance?.setId ?? id);
  return [...new Set(setIds.filter((id) => fleet.instanceSets.get(id) || fleet.jobsBySet.has(id)))];
}

const RUNS_WHILE: Record<Automation['state'], (step: Step) => boolean> = {
  Running: () => true,
  Paused: ({ role }) => role !== 'initiates',
  ObserveOnly: ({ role }) => role === 'observes',
};

/** Returns the errors that made the pass fail. Its other work stands and is committed. */
export function runPass(world: World, work: Work, batch: Batch, log: Logger, state: Automation['state']): Error[] {
  const pass = { world, ids: work.ids, apply: (plan: Plan) => batch.apply(plan), log };
  const starved = (): string[] => (work.roomGrew ? world.fleet.starvedPools().map(({ id }) => id) : []);
  const mayLaunch = (): string[] => [...new Set([...pools(pass), ...starved()])];
  const steps: Step[] = [
    step('expire pauses', idsOf('pauses'), forEach('pauses', expirePause), 'observes'),
    step('expire cordons', idsOf('hosts'), forEach('hosts', expireCordons), 'observes'),
    step('advance rollouts', idsOf('hosts'), forEach('hosts', advanceRollout), 'initiates'),
    step('follow tasks', idsOf('hosts'), forEach('hosts', followTask)),
    // Before faults are looked for, as these change what a crash in the same batch means.
    step('follow leaders', idsOf('jobs'), forEach('jobs', finishWithLeader)),
    step('refill retries', idsOf('jobs'), forEach('jobs', refillRetries), 'observes'),
    step('remember chip models', idsOf('jobs'), forEach('jobs', rememberChipModel), 'observes'),
    ...RESCHEDULE_STEPS,
    step('start tasks', idsOf('hosts'), forEach('hosts', startTask), 'initiates'),
    step('doom failed pods', everyId, doomFailedPods, 'initiates'),
    step('evict sick pods', idsOf('hosts'), forEach('hosts', evictSickPods)),
    step('review claims', everyId, reviewClaim),
    step('replace pods', pools, forEach('pools', replacePods)),
    TEND_SLICES_STEP,
    step('serve claims', pools, forEach('pools', serveClaims)),
    // Jobs get room before pools do.
    placeStep(work.ids, {
      roomGrew: () => work.roomGrew || batch.roomGrew,
      mayPreempt: world.settings.preemption && state === 'Running',
    }),
    PROGRESS_STEP,
    step('time out starts', idsOf('jobs'), forEach('jobs', timeOutStart), 'initiates'),
    step('sync instances', instanceSets, syncInstances),
    step('sync spares', jobs, syncSpares),
    step('roll templates', pools, forEach('pools', rollTemplate)),
    step('resize pools', mayLaunch, forEach('pools', resizePool)),
    step(
      'launch pods',
      mayLaunch,
      forEach('pools', (_, pool) => launchPods(world, pool, work.roomGrew)),
    ),
    SCALE_STEP,
    // Last, so that a chip is granted again only after the commit that frees it.
    { ...step('release', everyId, releaseEnded, 'observes'), afterRestore: 'exempt' },
  ];
  return runSteps(pass, withRestoreHolds(work, steps.filter(RUNS_WHILE[state])));
}
