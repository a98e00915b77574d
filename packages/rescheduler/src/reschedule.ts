import { hasEnded, lookAgain, type Plan, type Records, type TableName, type World } from '@muster/fleet';
import { type Logger, messageOf, MusterError } from '@muster/model';
import { settleCharges } from './budget.ts';
import { detect } from './detect.ts';
import { escalate } from './escalate.ts';
import { recordRemovals } from './foreign.ts';
import { judgeHost } from './health/judge-host.ts';
import { syncHistory } from './history.ts';
import { advanceIncident } from './incidents.ts';
import { trackProgress } from './progress.ts';
import { restart } from './restart.ts';

/** How soon a subject whose step threw is looked at again. */
const RETRY_MS = 1000;

export interface Pass {
  readonly world: World;
  /** The jobs, pools, claims and hosts that may need something done. Some may no longer exist. */
  readonly ids: readonly string[];
  /** Applies a plan, whole or not at all, so that later steps see it. */
  apply(plan: Plan): void;
  readonly log: Logger;
}

export interface Step {
  readonly name: string;
  subjects(pass: Pass): readonly string[];
  plan(world: World, subject: string): Plan;
  /** How trouble with one subject is reported. The step goes on with the others in any case. */
  readonly onError: 'warn' | 'error' | 'fail';
  /**
   * `observes` only keeps records, and always runs. `initiates` does what nobody asked for, and a pause withholds it.
   * Any other step carries out what was asked for or is under way, and is withheld only under observe-only.
   */
  readonly role?: 'observes' | 'initiates';
  /**
   * After a restore, a step keeps off what is held. One that is `exempt` need not, as it only sees out pods that have
   * ended or were told to. One that `awaitsHosts` does nothing at all until the hosts have reconnected.
   */
  readonly afterRestore?: 'exempt' | 'awaitsHosts';
}

export const everyId = ({ ids }: Pass): readonly string[] => ids;

const idsByTable = new WeakMap<Pass['ids'], Partial<Record<TableName, string[]>>>();

/** The ids that are of one table. They are picked out once for a pass, which may have a whole fleet's. */
export function idsOf(table: TableName): Step['subjects'] {
  return ({ world: { fleet }, ids }) => {
    if (fleet[table].size === 0) return [];
    const known = idsByTable.get(ids) ?? {};
    idsByTable.set(ids, known);
    return (known[table] ??= ids.filter((id) => fleet[table].get(id)));
  };
}

const hosts = idsOf('hosts');
const jobs = idsOf('jobs');

/** Makes a step's planner out of one that takes a record. A subject that is no such record needs nothing. */
export function forEach<T extends TableName>(
  table: T,
  planner: (world: World, record: Records[T]) => Plan,
): Step['plan'] {
  return (world, id) => {
    const record = world.fleet[table].get(id) as Records[T] | undefined;
    return record ? planner(world, record) : [];
  };
}

function hostsToJudge(pass: Pass): string[] {
  return [...new Set([...pass.world.fleet.unjudgedHosts().map(({ id }) => id), ...hosts(pass)])];
}

function placedJobs(pass: Pass): string[] {
  return jobs(pass).filter((id) => {
    const job = pass.world.fleet.jobs.get(id);
    return job !== undefined && job.attempt > 0 && !hasEnded(job);
  });
}

/** In order. What is already under way is advanced before anything new is detected, and pods are stopped last. */
export const RESCHEDULE_STEPS: readonly Step[] = [
  {
    name: 'classify hosts',
    subjects: hostsToJudge,
    plan: forEach('hosts', judgeHost),
    role: 'observes',
    onError: 'error',
  },
  { name: 'sync incidents', subjects: jobs, plan: forEach('jobs', advanceIncident), onError: 'error' },
  { name: 'sync budgets', subjects: jobs, plan: forEach('jobs', settleCharges), role: 'observes', onError: 'error' },
  { name: 'sync history', subjects: everyId, plan: syncHistory, role: 'observes', onError: 'error' },
  { name: 'escalate', subjects: everyId, plan: escalate, afterRestore: 'exempt', onError: 'warn' },
  { name: 'detect', subjects: placedJobs, plan: forEach('jobs', detect), role: 'initiates', onError: 'warn' },
  { name: 'restart', subjects: placedJobs, plan: forEach('jobs', restart), onError: 'fail' },
  { name: 'record removals', subjects: placedJobs, plan: forEach('jobs', recordRemovals), onError: 'error' },
];

/**
 * Runs the steps in order and returns the errors that make the pass a failure. What was applied stands
 * either way, so the caller still places and commits.
 */
export function runSteps(pass: Pass, steps: readonly Step[]): Error[] {
  const { world, log } = pass as Partial<Pass>;
  if (!world?.fleet || !world.settings || !log) {
    return [new MusterError('invalid', 'invalid argument: a pass needs a fleet, settings and a log')];
  }
  // A caller may give the same list again, after it or the fleet has changed.
  idsByTable.delete(pass.ids);
  const failures: Error[] = [];
  for (const step of steps) {
    for (const subject of step.subjects(pass)) {
      try {
        pass.apply(step.plan(world, subject));
      } catch (cause) {
        const error = new Error(`${step.name} failed for ${subject}: ${messageOf(cause)}`, { cause });
        log[step.onError === 'warn' ? 'warn' : 'error']({ err: cause, step: step.name, subject }, error.message);
        if (step.onError === 'fail') failures.push(error);
        pass.apply([lookAgain(subject, world.now + RETRY_MS)]);
      }
    }
  }
  return failures;
}

/** Reports placed jobs as running or finished. */
export const PROGRESS_STEP: Step = {
  name: 'track progress',
  subjects: placedJobs,
  plan: forEach('jobs', trackProgress),
  role: 'observes',
  onError: 'error',
};
