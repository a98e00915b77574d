import type { Client } from '@muster/client';
import type { Job } from '@muster/model';
import { PodLog } from '../logs/pod-log.ts';
import { markFor, printerFor } from '../logs/printer.ts';
import { podsInAttempt } from '../logs/selection.ts';
import { indent, print } from '../output.ts';
import { podsOf } from '../owned.ts';
import { until } from './until.ts';

const STEPS_SHOWN = 3;

/** The output of one attempt, shown as it arrives and kept to be checked. */
export class Transcript {
  readonly #logs: PodLog[] = [];
  readonly #lines: string[] = [];

  static async of(client: Client, job: Job): Promise<Transcript> {
    const transcript = new Transcript();
    for (const [rank, pod] of podsInAttempt(await podsOf(client, job), job.status.attempt)) {
      const printer = printerFor(markFor(job, rank, job.spec.replicas), (bytes) => transcript.#show(bytes));
      transcript.#logs.push(new PodLog(client, pod, printer));
    }
    return transcript;
  }

  async showNew(): Promise<void> {
    for (const log of this.#logs) await log.copyNext();
  }

  /** Shows the output until every rank has saved a few steps. */
  async showSteps(signal: AbortSignal): Promise<void> {
    const saved = (rank: number): number => this.#lines.filter((line) => line.startsWith(`[rank ${rank}] step`)).length;
    const look = async (): Promise<boolean> => {
      await this.showNew();
      return this.#logs.every((_log, rank) => saved(rank) >= STEPS_SHOWN);
    };
    await until('the job to take steps', look, { signal });
  }

  resumedStep(rank: number): string | undefined {
    return this.#lines.find((line) => line.startsWith(`[rank ${rank}] resumed`))?.match(/step (\d+)/)?.[1];
  }

  #show(bytes: Buffer): Promise<void> {
    const lines = bytes.toString().trimEnd().split('\n');
    this.#lines.push(...lines);
    return print(indent(lines));
  }
}
