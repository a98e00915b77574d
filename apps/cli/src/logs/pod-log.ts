import { type Client, UnreachableError } from '@muster/client';
import { DEFAULT_NAMESPACE, MusterError, type Job, type Pod } from '@muster/model';
import { note } from '../output.ts';
import { hasRank } from '../views/pod.ts';
import type { Printer } from './printer.ts';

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
}

/** Whether the coordinator answered that the pod's host is out of reach, or no longer has the log. */
export function isLogMissing(error: unknown): error is MusterError {
  if (!(error instanceof MusterError) || error instanceof UnreachableError) return false;
  return error.code === 'unavailable' || error.code === 'notFound';
}

/** With a process for each chip, the ranks are the processes', as in the log's own marks. */
export function podLabel({ metadata, status }: Pod, job?: Job): string {
  const unit = job?.spec.template.processes === 'perChip' ? 'pod' : 'rank';
  const which = hasRank(status) ? `${unit} ${status.rank}, attempt ${status.attempt},` : `pod ${metadata.name}`;
  return `${which} on ${status.host}`;
}
