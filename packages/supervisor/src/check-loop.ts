import {
  type CancelTimer,
  type Clock,
  formatDuration,
  type HostCondition,
  limits,
  type Logger,
  messageOf,
} from '@muster/model';
import type { HostCheck } from '@muster/probes';

/** Fewer than this only make the check's last result stale. */
const FAILURES_REPORTED = 3;
const GRAVEST_FIRST = ['Failed', 'Degraded', 'Note'];

export interface HostChecks {
  /** Called in each round, so that checks may come and go. A name stands for one check. */
  list(): HostCheck[];
  intervalMs: number;
}

export interface CheckLoopOptions extends HostChecks {
  clock: Clock;
  logger: Logger;
  timeoutMs: number;
  onConditions(conditions: HostCondition[]): void;
}

interface CheckState {
  /** Null until its first run has ended. */
  conditions: HostCondition[] | null;
  failures: number;
  run: { controller: AbortController; cancelDeadline: CancelTimer } | null;
}

/** Runs the host's checks side by side on a schedule, each never twice at once. */
export class CheckLoop {
  readonly #options: CheckLoopOptions;
  #checks: HostCheck[] = [];
  #states = new Map<string, CheckState>();
  #conditions: HostCondition[] | undefined;
  #cancelRound: CancelTimer | undefined;
  #waiting: { states: CheckState[]; done: () => void }[] = [];

  constructor(options: CheckLoopOptions) {
    this.#options = options;
  }

  /** Undefined until every check has run once, so that a restarted agent clears nothing by its silence. */
  get conditions(): HostCondition[] | undefined {
    return this.#conditions;
  }

  start(): void {
    const { clock, intervalMs } = this.#options;
    this.#cancelRound?.();
    this.#cancelRound = clock.after(intervalMs, () => this.start());
    const checks = (this.#checks = this.#options.list());
    const stateOf = (name: string): CheckState =>
      this.#states.get(name) ?? { conditions: null, failures: 0, run: null };
    this.#states = new Map(checks.map(({ name }) => [name, stateOf(name)]));
    for (const check of checks) {
      const state = stateOf(check.name);
      if (state.run === null) void this.#run(check, state);
      else if (state.run.controller.signal.aborted) this.#failOverdue(check, state);
    }
    this.#publish();
  }

  /** Begins a round now, and calls `done` once each check has been reported or is overdue. */
  refresh(done: () => void): void {
    this.start();
    this.#waiting.push({ states: [...this.#states.values()], done });
    this.#wake();
  }

  /** Reports, before it returns, what can be known without waiting. */
  peek(): void {
    for (const check of this.#checks) {
      const state = this.#states.get(check.name);
      if (check.peek && state) state.conditions = check.peek();
    }
    this.#publish();
  }

  release(releaseIds: string[]): void {
    for (const check of this.#options.list()) for (const releaseId of releaseIds) check.release?.(releaseId);
    this.start();
  }

  stop(): void {
    this.#waiting = [];
    this.#cancelRound?.();
    for (const { run } of this.#states.values()) {
      run?.cancelDeadline();
      run?.controller.abort();
    }
  }

  async #run(check: HostCheck, state: CheckState): Promise<void> {
    const controller = new AbortController();
    const cancelDeadline = this.#options.clock.after(this.#options.timeoutMs, () => {
      controller.abort();
      this.#failOverdue(check, state);
      this.#wake();
    });
    state.run = { controller, cancelDeadline };
    try {
      const conditions = await check.run(controller.signal);
      if (!controller.signal.aborted) {
        Object.assign(state, { conditions, failures: 0 });
        this.#publish();
      }
    } catch (error) {
      if (!controller.signal.aborted) this.#fail(check, state, messageOf(error));
    }
    cancelDeadline();
    state.run = null;
    this.#wake();
  }

  #wake(): void {
    for (const waiter of this.#waiting.splice(0)) {
      const states = waiter.states.filter(({ run }) => run?.controller.signal.aborted === false);
      if (states.length === 0) waiter.done();
      else this.#waiting.push({ ...waiter, states });
    }
  }

  #failOverdue(check: HostCheck, state: CheckState): void {
    this.#fail(check, state, `it did not answer within ${formatDuration(this.#options.timeoutMs)}`);
  }

  #fail({ name }: HostCheck, state: CheckState, reason: string): void {
    if (state.failures === 0) this.#options.logger.warn({ check: name, reason }, 'a host check failed');
    state.failures += 1;
    const message = `the check is stale: ${reason}`;
    if (state.failures >= FAILURES_REPORTED)
      state.conditions = [{ name, severity: 'Degraded', message, blameless: true }];
    else state.conditions ??= [{ name, severity: 'Note', message }];
    this.#publish();
  }

  #publish(): void {
    const results = [...this.#states.values()].map(({ conditions }) => conditions);
    if (this.#conditions === undefined && results.includes(null)) return;
    const conditions = results
      .flatMap((result) => result ?? [])
      .toSorted((a, b) => GRAVEST_FIRST.indexOf(a.severity) - GRAVEST_FIRST.indexOf(b.severity))
      .slice(0, limits.conditionsPerHost)
      .map((each) => ({ ...each, name: each.name.slice(0, 128), message: each.message.slice(0, 512) }));
    if (JSON.stringify(conditions) === JSON.stringify(this.#conditions)) return;
    this.#conditions = conditions;
    this.#options.onConditions(conditions);
  }
}
