import {
  type CancelTimer,
  check,
  chipFactsSchema,
  type ChipReading,
  type ChipsReport,
  type Clock,
  formatDuration,
  limits,
  type Logger,
  messageOf,
  problemError,
} from '@muster/model';
import type { News, Probe } from '@muster/probes';

/** Fewer than this only make the last reading stale. */
const FAILURES_REPORTED = 3;
const LONGEST_ERROR = 1024;

/** Drops the measurements, and catches a reading for which the coordinator would close the connection. */
const factsSchema = chipFactsSchema.array().max(limits.chipsPerHost);

export interface ProbeLoopOptions {
  clock: Clock;
  logger: Logger;
  probe: Probe;
  intervalMs: number;
  timeoutMs: number;
  /** The report changed, or answers a question. The first result always changes it. */
  onReport(report: ChipsReport): void;
  /** Each good reading, with its measurements. */
  onReading?(chips: ChipReading[]): void;
}

interface Question {
  askedAt: number;
  answered: boolean;
}

interface Reading {
  /** Aborted once its deadline has passed. */
  controller: AbortController;
  cancelDeadline: CancelTimer;
  /** The latest that had arrived when it began. */
  question: Question | null;
}

/** Reads the chips on a schedule and on demand, one reading at a time. */
export class ProbeLoop {
  readonly #options: ProbeLoopOptions;
  #report: ChipsReport = { chips: null, error: null, askedAt: null, events: undefined };
  #reading: Reading | null = null;
  #question: Question | null = null;
  /** The one that the last good reading began after. */
  #questionRead: Question | null = null;
  #readAgain = false;
  #failures = 0;
  #cancelRound: CancelTimer | undefined;
  #unsubscribe: (() => void) | undefined;

  constructor(options: ProbeLoopOptions) {
    this.#options = options;
  }

  get report(): ChipsReport {
    return this.#report;
  }

  start(): void {
    this.#unsubscribe = this.#options.probe.subscribe?.(
      () => this.readSoon(),
      (news) => this.#hear(news),
    );
    this.#round();
  }

  stop(): void {
    this.#unsubscribe?.();
    this.#cancelRound?.();
    this.#reading?.cancelDeadline();
    this.#reading?.controller.abort();
    this.#readAgain = false;
  }

  /** Begins a reading now, or after the one under way, which may have looked too early. */
  readSoon(): void {
    if (this.#reading === null) void this.#read();
    else this.#readAgain = true;
  }

  ask(askedAt: number): void {
    this.#question = { askedAt, answered: false };
    this.readSoon();
  }

  /** A new connection may lead to a restarted coordinator, for which the old times mean nothing. */
  forgetQuestions(): void {
    this.#question = null;
    this.#questionRead = null;
    if (this.#reading !== null) this.#reading.question = null;
    this.#report = { ...this.#report, askedAt: null };
  }

  #round(): void {
    this.#cancelRound = this.#options.clock.after(this.#options.intervalMs, () => this.#round());
    if (this.#reading === null) void this.#read();
    else if (this.#reading.controller.signal.aborted) this.#failOverdue();
  }

  async #read(): Promise<void> {
    const { clock, probe, timeoutMs } = this.#options;
    const controller = new AbortController();
    const cancelDeadline = clock.after(timeoutMs, () => {
      controller.abort();
      this.#failOverdue();
    });
    const reading: Reading = { controller, cancelDeadline, question: this.#question };
    this.#reading = reading;
    this.#readAgain = false;
    try {
      const chips = await probe.read(controller.signal);
      if (!controller.signal.aborted) this.#accept(chips, reading.question);
    } catch (error) {
      if (!controller.signal.aborted) this.#fail(messageOf(error));
    }
    cancelDeadline();
    this.#reading = null;
    if (this.#readAgain) void this.#read();
  }

  #accept(chips: ChipReading[], question: Question | null): void {
    const facts = check(factsSchema, chips);
    if (!facts.ok) {
      this.#fail(`the reading is unusable: ${problemError('invalid', facts.problems).message}`);
      return;
    }
    if (this.#failures > 0) this.#options.logger.info({}, 'the chip probe works again');
    this.#failures = 0;
    this.#questionRead = question;
    this.#publishChips(chips, { ...this.#report, chips: facts.value, error: null });
    this.#options.onReading?.(chips);
  }

  /** News goes out even while readings fail, and says nothing about whether they work. */
  #hear({ chips, events = this.#report.events }: News): void {
    const report = { ...this.#report, events: events?.length ? events : undefined };
    const facts = chips && report.chips !== null ? factsSchema.safeParse(chips).data : undefined;
    if (chips && facts) this.#publishChips(chips, { ...report, chips: facts });
    else this.#publish(report, false);
  }

  /** An answer lets the coordinator blame a crash on the program, so it waits for codes that may clear the program. */
  #publishChips(chips: ChipReading[], report: ChipsReport): void {
    const question = this.#questionRead;
    if (report.error !== null || chips.some(({ awaitingCodes }) => awaitingCodes)) return this.#publish(report, false);
    const owed = question !== null && !question.answered;
    if (owed) question.answered = true;
    this.#publish({ ...report, askedAt: question?.askedAt ?? null }, owed);
  }

  #failOverdue(): void {
    this.#fail(`the chip probe did not answer within ${formatDuration(this.#options.timeoutMs)}`);
  }

  #fail(reason: string): void {
    if (this.#failures === 0) this.#options.logger.warn({ reason }, 'the chip probe failed');
    this.#failures += 1;
    if (this.#report.chips === null || this.#failures >= FAILURES_REPORTED) {
      this.#publish({ ...this.#report, error: reason.slice(0, LONGEST_ERROR), askedAt: null }, false);
    }
  }

  #publish(report: ChipsReport, owed: boolean): void {
    if (!owed && JSON.stringify(report) === JSON.stringify(this.#report)) return;
    this.#report = report;
    this.#options.onReport(report);
  }
}
