import {
  automationOf,
  type Change,
  datesOf,
  type EventRecord,
  type Fact,
  Fleet,
  type FleetView,
  fleetViolations,
  type Moment,
  type Notice,
  type Plan,
  planFact,
  type Settings,
  type World,
} from '@muster/fleet';
import {
  type Automation,
  type CancelTimer,
  type Clock,
  type Logger,
  messageOf,
  MusterError,
  type Random,
} from '@muster/model';
import type { Driver, Runtime, Store } from './adapters.ts';
import { Agenda, type Work } from './agenda.ts';
import { Backlog } from './backlog.ts';
import { Batch } from './batch.ts';
import { calendarNoted, calendarOpened, hasStepped } from './calendar.ts';
import { clockChanged } from './clock.ts';
import { ContactLog } from './contact-log.ts';
import { Deadlines } from './deadlines.ts';
import { noticesOf } from './notices.ts';
import { Observations } from './observations.ts';
import { runPass } from './pass.ts';
import { runBegan } from './restore/lineage.ts';
import { StormGauge } from './storm-gauge.ts';

const RETRY_COMMIT_MS = 1000;

/** A fact cannot be refused, so it stays in the inbox until it is committed. */
interface Report {
  /** A source that keeps a cache gives a function, which is asked for its latest word when the batch begins. */
  readonly fact: Fact | (() => Fact);
  readonly committed: (() => void) | undefined;
}

/** Something a user asks for. It throws to refuse. `reply` runs after the pass and its commit. */
export type Command<T> = (world: World) => { plan: Plan; reply(fleet: FleetView): T };

export interface Commit {
  readonly revision: number;
  readonly changes: readonly Change[];
  readonly events: readonly EventRecord[];
  /** From the start of the batch until it was durable. */
  readonly durationMs: number;
}

export interface EngineOptions {
  store: Store;
  clock: Clock;
  random: Random;
  settings: Settings;
  log: Logger;
  /** Where coordinators take turns, the gate is open only while this one has its turn. */
  lease?: { readonly isLeader: boolean } | undefined;
}

interface Request {
  /** Applies the command, and returns how to answer it. */
  run(world: World, batch: Batch): () => void;
  reject(error: unknown): void;
}

/**
 * The one writer. Whatever has arrived is applied as one batch, planned on, and committed in one transaction,
 * all without yielding. So no reader ever sees uncommitted state, and what arrives during a commit shares the next.
 */
export class Engine {
  readonly contact: ContactLog;
  readonly #options: EngineOptions;
  readonly #fleet: Fleet;
  readonly #agenda = new Agenda();
  readonly #observations = new Observations();
  readonly #storm = new StormGauge();
  readonly #deadlines: Deadlines;
  readonly #backlog: Backlog;
  readonly #reports = new Map<string, Report>();
  readonly #runtimes: Runtime[] = [];
  readonly #drivers: Driver[] = [];
  readonly #listeners = new Set<(commit: Commit) => void>();
  #requests: Request[] = [];
  #revision: number;
  #nextBatch: { waitMs: number; cancel: CancelTimer } | undefined;
  #cancelRetry: CancelTimer | undefined;
  #commitError: string | null = null;
  #started = false;
  #stopped = false;

  constructor(options: EngineOptions) {
    const snapshot = options.store.load();
    this.#options = options;
    this.#fleet = new Fleet(snapshot);
    this.#revision = snapshot.revision;
    this.contact = new ContactLog(options.clock.now());
    this.#deadlines = new Deadlines(options.clock, (id) => this.#lookAt([id]));
    this.#backlog = new Backlog(options.clock, (ids) => this.#lookAt(ids));
    for (const violation of fleetViolations(this.#fleet))
      options.log.error({}, `stored state is inconsistent: ${violation}`);
    this.#agenda.addEverything(this.#fleet);
    this.report('clock', clockChanged(snapshot.committedAt));
    this.report('calendar', calendarOpened(snapshot.committedAt));
    this.report('run', runBegan(snapshot.revision + 1));
  }

  /** Committed state only. */
  get fleet(): FleetView {
    return this.#fleet;
  }

  get revision(): number {
    return this.#revision;
  }

  /** For `datesOf`. */
  get moment(): Moment {
    return this.#world();
  }

  /** Why the last commit failed; null when it did not. */
  get commitError(): string | null {
    return this.#commitError;
  }

  get automation(): Automation {
    return automationOf({ fleet: this.#fleet, settings: this.#options.settings });
  }

  /** Whether the gate is open. A runtime asks before each write, as it also retries on timers of its own. */
  get acting(): boolean {
    return !this.#stopped && !this.#options.settings.observeOnly && (this.#options.lease?.isLeader ?? true);
  }

  attach(runtime: Runtime): void {
    this.#runtimes.push(runtime);
    this.drive(runtime);
  }

  drive(driver: Driver): void {
    this.#drivers.push(driver);
  }

  /** Returns how to stop listening. */
  onCommit(listener: (commit: Commit) => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  /** A fact replaces an uncommitted one with the same key, which bounds the inbox while commits fail. */
  report(key: string, fact: Report['fact'], committed?: () => void): void {
    this.#reports.delete(key);
    this.#reports.set(key, { fact, committed });
    this.#storm.note(this.#options.clock.now());
    this.#schedule();
  }

  /** Has the next pass look at the jobs that depend on a host, though nothing stored has changed. */
  reconsider(host: string): void {
    this.#agenda.addHost(this.#fleet, host);
    this.#schedule();
  }

  /** Resolves once the command is durable. */
  request<T>(command: Command<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      if (this.#stopped) throw shuttingDown();
      this.#requests.push({
        reject,
        run: (world, batch) => {
          const outcome = command(world);
          batch.apply(outcome.plan);
          return () => resolve(outcome.reply(this.#fleet));
        },
      });
      this.#schedule(0);
    });
  }

  /** What `request` would answer, from the same pass, with nothing kept. */
  dryRun<T>(command: Command<T>): T {
    const world = this.#world();
    const agenda = new Agenda();
    const batch = new Batch(this.#fleet, agenda);
    try {
      const outcome = command(world);
      batch.apply(outcome.plan);
      runPass({ ...world, isTrial: true }, agenda.take(), batch, this.#options.log, 'Running');
      return outcome.reply(this.#fleet);
    } finally {
      this.#fleet.undoTo(0);
    }
  }

  /** Runs a batch now instead of once the input at hand has been read. */
  flush(): void {
    this.#cancelTimers();
    const world = this.#world();
    const batch = new Batch(this.#fleet, this.#agenda);
    // A date that this batch uses must be stored, or its correction would go unseen.
    if (hasStepped(world)) this.#reports.set('calendar noted', { fact: calendarNoted(), committed: undefined });
    const reports = this.#applyFacts(world, batch);
    const accepted = this.#applyRequests(world, batch);
    const work = this.#takeWork();
    const { state } = this.automation;
    runPass(world, work, batch, this.#options.log, state);
    if (state === 'Running') this.#observations.forget();
    else batch.notices.push(...this.#observe(world, work));

    const changes = this.#fleet.pendingChanges();
    const at = datesOf(world).latest;
    const events = [...batch.notices, ...changes.flatMap(noticesOf)].map((notice) => ({ at, ...notice }));
    const isNews = changes.length + events.length > 0;
    try {
      if (isNews) this.#commit(changes, events, world.now);
    } catch (cause) {
      this.#fleet.undoTo(0);
      this.#agenda.putBack(work);
      const error = this.#noteFailedCommit(cause);
      for (const { request } of accepted) request.reject(error);
      this.#cancelRetry = this.#options.clock.after(RETRY_COMMIT_MS, () => this.#schedule());
      return;
    }
    const durationMs = this.#options.clock.now() - world.now;
    this.#fleet.settle();
    this.#reports.clear();

    for (const { committed } of reports) committed?.();
    this.#act(batch, changes);
    if (isNews)
      for (const listener of this.#listeners) listener({ revision: this.#revision, changes, events, durationMs });
    for (const { answer } of accepted) answer();
    if (!this.#agenda.isEmpty) this.#schedule();
  }

  stop(): void {
    this.#stopped = true;
    this.#cancelTimers();
    this.#deadlines.clear();
    this.#backlog.clear();
    for (const request of this.#requests.splice(0)) request.reject(shuttingDown());
  }

  #lookAt(ids: readonly string[]): void {
    this.#agenda.add(ids);
    this.#schedule();
  }

  #takeWork(): Work {
    const work = this.#agenda.take();
    if (this.#started) return work;
    this.#started = true;
    return { ...work, ids: this.#backlog.spread(work.ids) };
  }

  /** Runs the whole pass and undoes it, to learn what was withheld. */
  #observe(world: World, work: Work): Notice[] {
    const mark = this.#fleet.mark();
    const trial = new Batch(this.#fleet, new Agenda());
    runPass({ ...world, isTrial: true }, work, trial, this.#options.log, 'Running');
    const changes = this.#fleet.pendingChanges(mark);
    this.#fleet.undoTo(mark);
    return this.#observations.record(changes, trial.notices, world.now);
  }

  #applyFacts(world: World, batch: Batch): Report[] {
    return [...this.#reports].flatMap(([key, report]) => {
      try {
        batch.apply(planFact(world, typeof report.fact === 'function' ? report.fact() : report.fact));
        return [report];
      } catch (err) {
        this.#options.log.error({ err, key }, 'dropped a report that could not be applied');
        return [];
      }
    });
  }

  #applyRequests(world: World, batch: Batch): { request: Request; answer: () => void }[] {
    return this.#requests.splice(0).flatMap((request) => {
      try {
        return [{ request, answer: request.run(world, batch) }];
      } catch (error) {
        request.reject(error);
        return [];
      }
    });
  }

  #commit(changes: Change[], events: EventRecord[], at: number): void {
    this.#options.store.commit(this.#revision + 1, changes, events, at);
    this.#revision++;
    if (this.#commitError !== null) this.#options.log.info({}, 'the database takes writes again');
    this.#commitError = null;
  }

  #noteFailedCommit(cause: unknown): MusterError {
    const message = `the database refused a write, so nothing was changed: ${messageOf(cause)}`;
    if (message !== this.#commitError) this.#options.log.error({ err: cause }, message);
    this.#commitError = message;
    return new MusterError('unavailable', message, { cause });
  }

  /** The one gate: every effect on the world outside passes here, after its commit. */
  #act({ followUps }: Batch, changes: Change[]): void {
    for (const driver of this.acting ? this.#drivers : []) driver.converge(changes);
    for (const { id, after } of changes) if (!after) this.#deadlines.cancel(id);
    for (const action of followUps) {
      if (action.type === 'lookAgain') this.#deadlines.set(action.id, action.at);
      else for (const runtime of this.#runtimes) runtime.readChips(action.host, action.notBefore);
    }
  }

  #world(): World {
    const { clock, settings, random } = this.#options;
    return {
      fleet: this.#fleet,
      now: clock.now(),
      wallNow: clock.wallNow?.(),
      settings,
      contact: this.contact,
      random,
    };
  }

  #schedule(waitMs = this.#storm.waitMs(this.#options.clock.now())): void {
    if (this.#stopped || (this.#nextBatch && this.#nextBatch.waitMs <= waitMs)) return;
    this.#nextBatch?.cancel();
    this.#nextBatch = { waitMs, cancel: this.#options.clock.after(waitMs, () => this.flush()) };
  }

  #cancelTimers(): void {
    this.#nextBatch?.cancel();
    this.#cancelRetry?.();
    this.#nextBatch = this.#cancelRetry = undefined;
  }
}

function shuttingDown(): MusterError {
  return new MusterError('unavailable', 'the coordinator is shutting down');
}
