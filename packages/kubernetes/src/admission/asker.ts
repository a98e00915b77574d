import { isDeepStrictEqual } from 'node:util';
import { sampleHostFor } from '@muster/allocator';
import { type Admission, gangOf, type HostRecord, hasEnded } from '@muster/fleet';
import { backOffMs, type CancelTimer } from '@muster/model';
import type { Context } from '../context.ts';
import { queueNamedBy } from '../pod-groups.ts';
import { WorkQueue } from '../work-queue.ts';
import { admissionOf, type Applicant, applicantOf, isEnqueued } from './applicants.ts';
import { type DryRun, dryRun } from './dry-run.ts';
import { admissionAnswered } from './facts.ts';
import type { Limit, Limits } from './limits.ts';
import { overcommitDoubt } from './overcommit.ts';
import type { Setbacks } from './setbacks.ts';
import { type Application, likenessOf, type Verdict, verdictOn } from './verdict.ts';

const QUESTIONS_AT_ONCE = 8;
/** Well within the time for which the allocator trusts it. */
const DRY_RUN_SERVES_MS = 500;
const FIRST_PAUSE_MS = 1000;
const LONGEST_PAUSE_MS = 15_000;

interface Trial extends DryRun {
  readonly at: number;
  /** What the pod was made from. */
  readonly inputs: unknown;
  /** The limits as they were, without and with what they counted. */
  readonly rules: readonly [string, string];
  /** How many before it were refused in a row. */
  readonly earlier: number;
}

/** Keeps up what the cluster says of each job that waits for hosts, and of the spares and pools that it has refused. */
export class Asker {
  readonly #context: Context;
  readonly #limits: Limits;
  readonly #setbacks: Setbacks;
  readonly #queue: WorkQueue;
  readonly #trials = new Map<string, Trial>();
  readonly #timers = new Map<string, CancelTimer>();
  #verdicts = { version: 0, byLikeness: new Map<string | undefined, Verdict>() };

  constructor(context: Context, limits: Limits, setbacks: Setbacks) {
    this.#context = context;
    this.#limits = limits;
    this.#setbacks = setbacks;
    this.#queue = new WorkQueue(context, QUESTIONS_AT_ONCE, (key) => this.#ask(key));
  }

  look(key: string): void {
    const applicant = applicantOf(this.#context.engine.fleet, key);
    if (this.#trials.has(key) || (applicant && (isWaiting(applicant) || admissionOf(applicant)))) this.#queue.add(key);
  }

  /** At those whose answer may follow from others' work, or at all. */
  lookAgain(all: boolean): void {
    for (const key of this.#trials.keys()) {
      const applicant = applicantOf(this.#context.engine.fleet, key);
      const { refusal, doubt, counted } = (applicant && admissionOf(applicant)) ?? {};
      if (all || refusal || doubt || counted) this.#queue.add(key);
    }
  }

  async #ask(key: string): Promise<void> {
    const { engine, clock } = this.#context;
    this.#timers.get(key)?.();
    this.#timers.delete(key);
    const applicant = applicantOf(engine.fleet, key);
    const host = applicant && isWaiting(applicant) ? this.#hostFor(applicant) : undefined;
    if (!applicant || !host) {
      this.#trials.delete(key);
      const isMoot = applicant && admissionOf(applicant) && (applicant.kind !== 'Job' || applicant.work.queued);
      return isMoot ? this.#report(applicant, undefined) : undefined;
    }
    const stored = admissionOf(applicant);
    if (stored && !this.#trials.has(key)) this.#setbacks.recall(applicant, stored);

    const { admission, until } = await this.#answer(applicant, host);
    if (until !== undefined)
      this.#timers.set(
        key,
        clock.after(until - clock.now(), () => this.#queue.add(key)),
      );
    const { answeredAt: _answeredAt, triedAt: _triedAt, ...known } = stored ?? {};
    if (isDeepStrictEqual(known, admission)) return;
    this.#report(applicant, { ...admission, answeredAt: clock.now(), triedAt: this.#trials.get(key)?.at });
  }

  #hostFor(applicant: Applicant): HostRecord | undefined {
    const { fleet } = this.#context.engine;
    const last = fleet.hosts.get(this.#setbacks.hostOf(applicant) ?? '');
    return sampleHostFor(fleet, applicant.work, last);
  }

  async #answer(applicant: Applicant, host: HostRecord): Promise<{ admission: Admission; until?: number | undefined }> {
    const context = this.#context;
    const { fleet } = context.engine;
    const { kind, work } = applicant;
    const pods = kind === 'Job' ? gangOf(fleet, work).vacant : 1;
    const judge = (trial: Trial): Admission => {
      const limits = this.#limits.on(trial.spec, work.namespace, trial.queue);
      const closed = this.#limits.whyClosed(trial.queue);
      const application = { ...trial, applicant, pods, isEnqueued: isEnqueued(context, applicant) };
      const refusal = closed ? { message: closed, needsPerson: true } : this.#verdictOn(application, limits).refusal;
      return { ...(limits.length > 0 && { counted: true }), ...(refusal && { refusal }) };
    };
    // A quota that is known to be full explains the API server's refusal, and tells more.
    const isExplained = (trial: Trial): boolean => trial.charges !== undefined && judge(trial).refusal !== undefined;
    const last = this.#trials.get(applicant.key);
    const trial =
      last && !this.#isDue(applicant, last, isExplained(last)) ? last : await this.#try(applicant, host, last);

    const foreseen = judge(trial);
    const refusal = trial.refusal && !isExplained(trial) ? trial.refusal : undefined;
    if (refusal || foreseen.refusal) this.#setbacks.explain(applicant);
    if (refusal) return { admission: { refusal }, until: againAt(trial) };
    const { until, ...setback } = this.#setbacks.standingOf(applicant);
    const { asked, doubt: wasDoubted } = admissionOf(applicant) ?? {};
    const mayOvercommit = (asked ?? wasDoubted) && trial.queue !== undefined && !isEnqueued(context, applicant);
    const chips = pods * work.spec.template.chips;
    const doubt =
      mayOvercommit &&
      kind === 'Job' &&
      !setback.doubt &&
      overcommitDoubt(context, this.#limits, { job: work, host, chips });
    const gated = (trial.spec.schedulingGates?.length ?? 0) > 0;
    return { admission: { ...foreseen, ...(gated && { gated }), ...doubt, ...setback }, until };
  }

  /** A verdict reads every pod under its limits, and a long queue has few kinds of job. */
  #verdictOn(application: Application, limits: readonly Limit[]): Verdict {
    const { fleet } = this.#context.engine;
    const { version } = this.#limits.uses;
    if (this.#verdicts.version !== version) this.#verdicts = { version, byLikeness: new Map() };
    const likeness = likenessOf(fleet, application, limits);
    const verdict = this.#verdicts.byLikeness.get(likeness) ?? verdictOn(fleet, application, limits);
    if (likeness !== undefined) this.#verdicts.byLikeness.set(likeness, verdict);
    return verdict;
  }

  #isDue(applicant: Applicant, last: Trial, isExplained: boolean): boolean {
    const now = this.#context.clock.now();
    const { namespace } = applicant.work;
    if (!isDeepStrictEqual(last.inputs, this.#inputsOf(applicant))) return true;
    if (admissionOf(applicant)?.asked && now - last.at > DRY_RUN_SERVES_MS) return true;
    if (!last.refusal || isExplained) return false;
    const withUse = last.charges !== undefined;
    return now >= againAt(last) || this.#limits.rulesOf(namespace, withUse) !== last.rules[Number(withUse)];
  }

  async #try(applicant: Applicant, host: HostRecord, last: Trial | undefined): Promise<Trial> {
    const { namespace } = applicant.work;
    const rules = [this.#limits.rulesOf(namespace), this.#limits.rulesOf(namespace, true)] as const;
    const inputs = this.#inputsOf(applicant);
    const answer = await dryRun(this.#context, applicant, host);
    const earlier = last?.refusal ? last.earlier + 1 : 0;
    const trial = { ...answer, at: this.#context.clock.now(), inputs, rules, earlier };
    this.#trials.set(applicant.key, trial);
    return trial;
  }

  #inputsOf({ work }: Applicant): unknown {
    return [work.spec.template, work.labels, queueNamedBy(this.#context.engine.fleet, work)];
  }

  #report(applicant: Applicant, admission: Admission | undefined): void {
    const { engine } = this.#context;
    const { key, work } = applicant;
    engine.report(`kubernetes admission ${key}`, () => {
      const current = applicantOf(engine.fleet, key);
      // An edit has made it an answer about other pods.
      const isOutdated = current && current.work.spec !== work.spec;
      return admissionAnswered(key, isOutdated ? admissionOf(current) : admission);
    });
  }
}

function againAt({ at, earlier }: Trial): number {
  return at + backOffMs(earlier, FIRST_PAUSE_MS, LONGEST_PAUSE_MS);
}

/** Spares and pools make nobody give way, so they are asked about only once they have been refused. */
function isWaiting({ kind, work }: Applicant): boolean {
  if (kind === 'Job') return work.queued;
  const launch = kind === 'Pool' ? work : hasEnded(work) ? undefined : work.spareLaunch;
  return launch?.admission?.refusal !== undefined && launch.unplaced > 0;
}
