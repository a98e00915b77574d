import { backOffMs, messageOf } from '@muster/model';
import type { Context } from './context.ts';
import { ApiError, RequeueError } from './errors.ts';

const REQUEUE_MS = 1000;
const FIRST_BACKOFF_MS = 100;
const LONGEST_BACKOFF_MS = 5000;
const CONFLICTS_WITHOUT_DELAY = 3;

/** While `mayAct` is false, work is dropped. Whoever opens the gate adds it again. */
type QueueContext = Pick<Context, 'clock' | 'log' | 'mayAct'>;
/** Reads the state afresh, so it is safe to repeat. */
type Work = (key: string) => Promise<void>;
type OnError = (key: string, error: unknown) => void;

/** Keys that need a write. It owns every retry. Keys in one lane run one at a time, in the order added. */
export class WorkQueue {
  readonly #options: QueueContext & { concurrency: number; work: Work; onError: OnError | undefined };
  readonly #waiting = new Map<string, Set<string>>();
  readonly #readyLanes = new Set<string>();
  readonly #busyLanes = new Set<string>();
  readonly #delayed = new Set<string>();
  readonly #failures = new Map<string, number>();
  #lastMessage = '';

  constructor({ clock, log, mayAct }: QueueContext, concurrency: number, work: Work, onError?: OnError) {
    this.#options = { clock, log, mayAct, concurrency, work, onError };
  }

  /** A key that is backing off keeps its turn. */
  add(key: string, lane = key): void {
    if (this.#delayed.has(key)) return;
    this.#waiting.set(lane, (this.#waiting.get(lane) ?? new Set<string>()).add(key));
    if (!this.#busyLanes.has(lane)) this.#readyLanes.add(lane);
    this.#pump();
  }

  addAfter(delayMs: number, key: string, lane = key): void {
    if (this.#delayed.has(key)) return;
    this.#waiting.get(lane)?.delete(key);
    this.#delayed.add(key);
    this.#options.clock.after(delayMs, () => {
      this.#delayed.delete(key);
      this.add(key, lane);
    });
  }

  #pump(): void {
    for (const lane of this.#readyLanes) {
      if (this.#busyLanes.size >= this.#options.concurrency) return;
      this.#readyLanes.delete(lane);
      this.#busyLanes.add(lane);
      // Later, so that no work runs inside the commit or the event that asked for it.
      queueMicrotask(() => void this.#runNext(lane));
    }
  }

  async #runNext(lane: string): Promise<void> {
    const [key] = this.#waiting.get(lane) ?? [];
    if (key !== undefined) {
      this.#waiting.get(lane)?.delete(key);
      try {
        if (this.#options.mayAct()) await this.#options.work(key);
        this.#failures.delete(key);
      } catch (error) {
        if (this.#options.mayAct()) this.#retry(key, lane, error);
      }
    }
    this.#busyLanes.delete(lane);
    if (this.#waiting.get(lane)?.size) this.#readyLanes.add(lane);
    else this.#waiting.delete(lane);
    this.#pump();
  }

  #retry(key: string, lane: string, error: unknown): void {
    const failures = this.#failures.get(key) ?? 0;
    this.#failures.set(key, failures + 1);
    const isConflict = error instanceof ApiError && error.reason === 'Conflict';
    if (isConflict && failures < CONFLICTS_WITHOUT_DELAY) return this.add(key, lane);

    const message = messageOf(error);
    // An outage fails every key in the same words.
    if (failures === 0 && message !== this.#lastMessage) this.#options.log.warn({ key }, message);
    this.#lastMessage = message;
    this.#options.onError?.(key, error);
    const pauseMs = backOffMs(failures, FIRST_BACKOFF_MS, LONGEST_BACKOFF_MS);
    this.addAfter(error instanceof RequeueError ? REQUEUE_MS : pauseMs, key, lane);
  }
}
