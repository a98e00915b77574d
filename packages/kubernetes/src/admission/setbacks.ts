// Refusals that nothing foretold. Only placing the pods again can show whether they still hold.
import { isDeepStrictEqual } from 'node:util';
import type { Admission, Refusal } from '@muster/fleet';
import { backOffMs, HOUR_MS, MINUTE_MS } from '@muster/model';
import type { Context } from '../context.ts';
import { hasReadyCondition, isTerminating, keyOf, ownerUidOf, type PodGroup, podIdOf } from '../objects.ts';
import { groupKeyOf, isAdmitted } from '../pod-groups.ts';
import { hasTerminated } from '../pod-status.ts';
import type { Applicant } from './applicants.ts';
import type { Limits } from './limits.ts';

const FIRST_PAUSE_MS = 1000;
const LONGEST_PAUSE_MS = MINUTE_MS;
/** One that comes this long after the last begins a new series. */
const FORGOTTEN_AFTER_MS = 2 * HOUR_MS;
const DOUBT = 'nobody gives way to it for now, as it was not admitted: ';

interface Setback {
  readonly refusal: Refusal;
  readonly host: string | undefined;
  readonly template: object;
  readonly at: number;
  readonly earlier: number;
  /** How things stood: the limits, and what Volcano works out a queue's share from. */
  readonly rules: string;
  readonly admitted: readonly PodGroup[];
  readonly askers: readonly (readonly [group: string, pods: number])[];
  readonly readyNodes: number;
  /** A dry run or a limit has since shown the cause, and will show when it has gone. */
  isExplained: boolean;
}

export interface Standing {
  readonly refusal?: Refusal;
  readonly doubt?: string;
  readonly until?: number;
}

export class Setbacks {
  readonly #context: Context;
  readonly #limits: Limits;
  readonly #byApplicant = new Map<string, Setback>();

  constructor(context: Context, limits: Limits) {
    this.#context = context;
    this.#limits = limits;
  }

  note({ key, work }: Applicant, refusal: Refusal, host?: string): void {
    const { engine, podGroups, clock } = this.#context;
    const at = clock.now();
    // Its own group is about to go, and so may those of its victims.
    const staysAdmitted = (group: PodGroup): boolean =>
      isAdmitted(group) && (engine.fleet.jobs.get(ownerUidOf(group) ?? '')?.phase ?? 'Running') === 'Running';
    const last = this.#byApplicant.get(key);
    // The other pods of the same try.
    if (last && at - last.at < FIRST_PAUSE_MS) return;
    const isRepeat = last && !last.isExplained && at - last.at < FORGOTTEN_AFTER_MS;
    const groups = refusal.needsPerson ? [] : [...podGroups.values()];
    const others = groups.filter((group) => ownerUidOf(group) !== work.id).map(({ metadata }) => keyOf(metadata));
    this.#byApplicant.set(key, {
      refusal: { message: refusal.message, needsPerson: refusal.needsPerson },
      host,
      template: work.spec.template,
      at,
      earlier: isRepeat ? last.earlier + 1 : 0,
      rules: this.#limits.rulesOf(work.namespace),
      admitted: groups.filter(staysAdmitted),
      askers: others.map((group) => [group, this.#askersIn(group)]),
      readyNodes: refusal.needsPerson ? Infinity : this.#readyNodes(),
      isExplained: false,
    });
  }

  /** After a restart, only the record knows of it. */
  recall(applicant: Applicant, { refusal, doubt }: Admission): void {
    const doubted = doubt?.startsWith(DOUBT) ? { message: doubt.slice(DOUBT.length), needsPerson: false } : undefined;
    const known = refusal ?? doubted;
    if (known && !this.#byApplicant.has(applicant.key)) this.note(applicant, known);
  }

  forget(key: string): void {
    this.#byApplicant.delete(key);
  }

  hostOf({ key }: Applicant): string | undefined {
    return this.#byApplicant.get(key)?.host;
  }

  explain({ key }: Applicant): void {
    const setback = this.#byApplicant.get(key);
    if (setback) setback.isExplained = true;
  }

  /** The refusal stands through a pause, or until something changes. A doubt outlasts it, so that few are preempted in vain. */
  standingOf({ key, work }: Applicant): Standing {
    const { clock, podGroups } = this.#context;
    const setback = this.#byApplicant.get(key);
    if (setback && !isDeepStrictEqual(setback.template, work.spec.template)) this.forget(key);
    if (!setback || setback.isExplained || !this.#byApplicant.has(key)) return {};
    const { refusal, at, earlier, rules, admitted, askers, readyNodes } = setback;
    if (rules !== this.#limits.rulesOf(work.namespace)) return {};
    const hasEased =
      admitted.some(({ metadata }) => !isAdmitted(podGroups.get({ ...metadata }))) ||
      askers.some(([group, pods]) => this.#askersIn(group) < pods) ||
      this.#readyNodes() > readyNodes;
    const pauseEnds = at + backOffMs(earlier, FIRST_PAUSE_MS, LONGEST_PAUSE_MS);
    if (clock.now() < pauseEnds && !hasEased) return { refusal, until: pauseEnds };
    const doubtEnds = at + backOffMs(earlier, MINUTE_MS, HOUR_MS);
    if (clock.now() >= doubtEnds || (hasEased && earlier === 0)) return {};
    return { doubt: DOUBT + refusal.message, until: doubtEnds };
  }

  /** Muster's unbound pods come and go with each try, so two refused jobs would end each other's pauses. */
  #askersIn(group: string): number {
    const { engine, pods } = this.#context;
    return pods.where(groupKeyOf, group).filter((object) => {
      const own = engine.fleet.pods.get(podIdOf(object) ?? '');
      return !hasTerminated(object) && !isTerminating(object) && (!own || (object.spec?.nodeName && !own.stop));
    }).length;
  }

  #readyNodes(): number {
    return [...this.#context.nodes.values()].filter(hasReadyCondition).length;
  }
}
