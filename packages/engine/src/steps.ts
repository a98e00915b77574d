import { type ChangedPods, lookAgain, type Plan, type Records, type TableName, type World } from '@muster/fleet';
import { type Logger, messageOf } from '@muster/model';
import type { Work } from './agenda.ts';

/** How soon a subject whose step threw is looked at again. */
const RETRY_MS = 1000;

export interface Pass {
  readonly world: World;
  readonly work: Work;
  /** Applies a plan, whole or not at all, so that later steps see it. */
  apply(plan: Plan): void;
  /** The ids on the agenda that are of one table. */
  idsOf(table: TableName): readonly string[];
  /** This and the next take in what the pass itself has changed so far. */
  changedPods(ownerId: string): ChangedPods;
  roomGrew(): boolean;
  readonly log: Logger;
}

export interface Step {
  readonly name: string;
  subjects(pass: Pass): readonly string[];
  plan(world: World, subject: string, pass: Pass): Plan;
  /**
   * `observes` only keeps records, and always runs. `initiates` does what nobody asked for, and a pause withholds it.
   * Any other step carries out what was asked for or is under way, and is withheld only under observe-only.
   */
  readonly role?: 'observes' | 'initiates' | undefined;
  /**
   * A step keeps off what has a restore hold. One that is `exempt` need not, as it only sees out pods that have
   * ended or were told to, marks pods or gives retries back.
   * One that `awaitsHosts` does nothing at all until the hosts have reconnected.
   */
  readonly afterRestore?: 'exempt' | 'awaitsHosts';
}

/** A step over the records of one table that are on the agenda, unless it is given other `subjects`. */
export function stepOver<T extends TableName>(
  table: T,
  name: string,
  planner: (world: World, record: Records[T], pass: Pass) => Plan,
  options: Partial<Step> = {},
): Step {
  return {
    name,
    subjects: (pass) => pass.idsOf(table),
    plan(world, id, pass) {
      const record = world.fleet[table].get(id) as Records[T] | undefined;
      return record ? planner(world, record, pass) : [];
    },
    ...options,
  };
}

/** Runs each step over all its subjects before the next. Trouble with one subject spares the others. */
export function runSteps(pass: Pass, steps: readonly Step[]): void {
  for (const step of steps) {
    for (const subject of step.subjects(pass)) {
      try {
        pass.apply(step.plan(pass.world, subject, pass));
      } catch (err) {
        pass.log.error({ err, step: step.name, subject }, `${step.name} failed for ${subject}: ${messageOf(err)}`);
        pass.apply([lookAgain(subject, pass.world.now + RETRY_MS)]);
      }
    }
  }
}
