import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Client } from '@muster/client';
import type { Job, Pod, PodStatus } from '@muster/model';
import { note } from '../output.ts';
import { incidentsOf, podsOf } from '../owned.ts';
import { Reconnector } from '../reconnector.ts';
import { hasEnded } from '../views/job.ts';
import { withReason } from '../views/view.ts';
import { podLabel, PodLog, POLL_MS } from './pod-log.ts';
import { markFor, type Printer, printerFor } from './printer.ts';
import { byAttemptAndRank, podsInAttempt, ranksOf, type Selection } from './selection.ts';
import { requireAttempt, showLogs } from './show.ts';
import { printStoredTail } from './stored.ts';

/** Prints a job's output as it is written, until the job ends or, with an attempt selected, until its pods do. */
export function followLogs(client: Client, job: Job, selection: Selection, signal?: AbortSignal): Promise<void> {
  return hasEnded(job) ? showLogs(client, job, selection) : new Follower(client, job, selection).run(signal);
}

class Follower {
  readonly #client: Client;
  readonly #selection: Selection;
  readonly #ranks: Set<number>;
  readonly #firstAttempt: number;
  readonly #stop = new AbortController();
  readonly #reconnector = new Reconnector(this.#stop.signal);
  /** The pods ever followed, and those of them that are not finished. */
  readonly #seen = new Set<string>();
  readonly #unfinished = new Set<string>();
  /** A rank's pods are printed one after another, so that its output stays in order through a recovery. */
  readonly #lastCopyByRank = new Map<number, Promise<void>>();
  #phases = new Map<string, PodStatus['phase']>();
  #job: Job;

  constructor(client: Client, job: Job, selection: Selection) {
    this.#client = client;
    this.#job = job;
    this.#selection = selection;
    this.#ranks = new Set(ranksOf(job, selection));
    this.#firstAttempt = selection.attempt ?? job.status.attempt;
    setMaxListeners(0, this.#stop.signal);
  }

  async run(leave?: AbortSignal): Promise<void> {
    leave?.addEventListener('abort', () => this.#stop.abort(leave.reason));
    const { signal } = this.#stop;
    const { metadata, status } = this.#job;
    if (status.attempt === 0) note(withReason(`waiting for job ${metadata.name} to start`, status.reason));
    try {
      for (;;) {
        const ending = await this.#reconnector.retry(() => this.#refresh());
        if (ending !== null && this.#unfinished.size === 0) return note(ending);
        await sleep(POLL_MS, undefined, { signal });
      }
    } catch (error) {
      signal.throwIfAborted();
      throw error;
    } finally {
      this.#stop.abort();
    }
  }

  /** Starts following any new pod. Returns why no more will come, or null while they may. */
  async #refresh(): Promise<string | null> {
    const { signal } = this.#stop;
    const { name, namespace, uid } = this.#job.metadata;
    const { attempt } = this.#selection;
    // The job is read first, so that the pods include all that it had started by then.
    const found = await this.#client.find('Job', name, { namespace, signal });
    const pods = await podsOf(this.#client, this.#job, signal);
    this.#phases = new Map(pods.map(({ metadata, status }) => [metadata.uid, status.phase]));
    if (found?.metadata.uid !== uid) return `job ${name} was deleted`;
    this.#job = found;

    const reached = found.status.attempt >= this.#firstAttempt;
    const first = reached ? [...podsInAttempt(pods, this.#firstAttempt).values()] : [];
    const later = attempt === undefined ? pods.filter(({ status }) => status.attempt > this.#firstAttempt) : [];
    for (const pod of [...first, ...later].sort(byAttemptAndRank)) this.#enqueue(pod);

    if (attempt !== undefined && reached) return `attempt ${attempt} of job ${name} has ended`;
    if (!hasEnded(found)) return null;
    requireAttempt(found, this.#firstAttempt);
    return withReason(`job ${name} ${found.status.phase}`, found.status.reason);
  }

  #enqueue(pod: Pod): void {
    const { uid } = pod.metadata;
    const { rank } = pod.status;
    if (this.#seen.has(uid) || !this.#ranks.has(rank)) return;
    this.#seen.add(uid);
    this.#unfinished.add(uid);
    const previous = this.#lastCopyByRank.get(rank);
    const copy = async (): Promise<void> => {
      await previous;
      this.#stop.signal.throwIfAborted();
      if (previous) note(`continuing with ${podLabel(pod, this.#job)}`);
      const printer = printerFor(markFor(this.#job, rank, this.#ranks.size));
      await this.#copy(pod, printer);
      await printer.finish();
      this.#unfinished.delete(uid);
    };
    const copied = copy().catch((error: unknown) => this.#stop.abort(error));
    this.#lastCopyByRank.set(rank, copied);
  }

  async #copy(pod: Pod, printer: Printer): Promise<void> {
    const log = new PodLog(this.#client, pod, printer);
    const failure = await log.follow(() => this.#phases.get(pod.metadata.uid), this.#reconnector);
    if (failure === null) return;
    const why = `${podLabel(pod, this.#job)}: ${failure.message}`;
    // The stored tail would repeat lines of a log that was partly printed.
    const incidents = log.offset > 0 ? [] : await this.#reconnector.retry(() => incidentsOf(this.#client, this.#job));
    if (!(await printStoredTail(incidents, (fault) => fault.pod === pod.metadata.name, { why, printer }))) note(why);
  }
}
