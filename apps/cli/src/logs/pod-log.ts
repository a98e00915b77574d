import { setTimeout as sleep } from 'node:timers/promises';
import { type Client, UnreachableError } from '@muster/client';
import { DEFAULT_NAMESPACE, type Job, limits, MusterError, type Pod, type PodStatus } from '@muster/model';
import { note } from '../output.ts';
import type { Reconnector } from '../reconnector.ts';
import { hasRank } from '../views/pod.ts';
import type { Printer } from './printer.ts';

export const POLL_MS = 250;
/** How long an ended pod's host gets to return, as it does after a restart of its agent or the coordinator. */
const HOST_RETURN_MS = 5000;

/** Undefined once the pod is no longer kept. */
type Phase = PodStatus['phase'] | undefined;
const LIVE_PHASES: Phase[] = ['Pending', 'Waiting', 'Running', 'Stopping'];

/** A place in one pod's log. */
export class PodLog {
  offset = 0;
  readonly #client: Client;
  readonly #pod: Pod;
  readonly #printer: Printer;

  constructor(client: Client, pod: Pod, printer: Printer) {
    this.#client = client;
    this.#pod = pod;
    this.#printer = printer;
  }

  /** Prints the next piece of the log. */
  async copyNext(signal?: AbortSignal): Promise<{ sizeBytes: number; droppedBytes: number; ended: boolean }> {
    const { namespace = DEFAULT_NAMESPACE, name } = this.#pod.metadata;
    const { base64, offset, nextOffset, ended } = await this.#client.call('readLog', {
      params: { namespace, name },
      query: { offset: this.offset },
      signal,
    });
    const droppedBytes = offset - this.offset;
    if (droppedBytes > 0) note(`${podLabel(this.#pod)}: ${droppedBytes} bytes were dropped by the log's size cap`);
    this.offset = nextOffset;
    const bytes = Buffer.from(base64, 'base64');
    if (bytes.length > 0) await this.#printer.print(bytes);
    return { sizeBytes: bytes.length, droppedBytes, ended };
  }

  /** Prints what has been written so far. Returns why the log could not be read, or null when it was. */
  async copySoFar(): Promise<string | null> {
    // A busy pod's log has no end to reach. One short or skipping read may be only a gap in the log, but a few mean
    // that this has caught up with the writer, or never will.
    let gapsLeft = 3;
    try {
      while (gapsLeft > 0) {
        const { sizeBytes, droppedBytes, ended } = await this.copyNext();
        if (ended || sizeBytes === 0) break;
        if (sizeBytes < limits.logChunkBytes || droppedBytes > 0) gapsLeft--;
      }
      return null;
    } catch (error) {
      if (!isLogMissing(error)) throw error;
      // Its host has yet to hear of it, so it has written nothing.
      if (error.code === 'notFound' && this.#pod.status.phase === 'Pending') return null;
      return `${podLabel(this.#pod)}: ${error.message}`;
    }
  }

  /** Prints the log as it is written, until its pod ends. Returns why the rest could not be read, or null when it was. */
  async follow(phaseNow: () => Phase | Promise<Phase>, reconnector: Reconnector): Promise<MusterError | null> {
    const { signal } = reconnector;
    let pollsLeft = HOST_RETURN_MS / POLL_MS;
    for (;;) {
      // Taken before the read, so that no output can come between the last read and the pod's end.
      const phase = await phaseNow();
      const live = LIVE_PHASES.includes(phase);
      try {
        const { sizeBytes, ended } = await reconnector.retry(() => this.copyNext(signal));
        if (ended || (sizeBytes === 0 && !live)) return null;
        if (sizeBytes > 0) continue;
      } catch (error) {
        if (!isLogMissing(error)) throw error;
        if (!live && (error.code === 'notFound' || phase === 'Abandoned' || pollsLeft-- === 0)) return error;
      }
      await sleep(POLL_MS, undefined, { signal });
    }
  }
}

/** Whether the coordinator answered that the pod's host is out of reach, or no longer has the log. */
function isLogMissing(error: unknown): error is MusterError {
  if (!(error instanceof MusterError) || error instanceof UnreachableError) return false;
  return error.code === 'unavailable' || error.code === 'notFound';
}

/** With a process for each chip, the ranks are the processes', as in the log's own marks. */
export function podLabel({ metadata, status }: Pod, job?: Job): string {
  const unit = job?.spec.template.processes === 'perChip' ? 'pod' : 'rank';
  const which = hasRank(status) ? `${unit} ${status.rank}, attempt ${status.attempt},` : `pod ${metadata.name}`;
  return `${which} on ${status.host}`;
}
