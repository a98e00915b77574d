import { mkdirSync } from 'node:fs';
import type { FileHandle } from 'node:fs/promises';
import { join } from 'node:path';
import { setImmediate as nextTurn } from 'node:timers/promises';
import {
  type Clock,
  limits,
  type LogChunk,
  type Logger,
  messageOf,
  type PodBrief,
  type PodNews,
  podBriefSchema,
  quietly,
} from '@muster/model';
import { type Preparation, type ProgressFile, ProgressWatch, startPreparation } from '@muster/supervisor';
import * as z from 'zod';
import { readText, replaceFile } from '../files.ts';
import { maskLog, readLog, readLogTail } from '../process/pod-log.ts';
import { SecretMask } from '../process/secret-mask.ts';
import type { Archives } from '../uploads/archives.ts';
import { ownerOf, processIn, progressLooker } from './container-process.ts';
import { GangFiles } from './gang-files.ts';
import { LogCopy } from './log-copy.ts';
import type { PodFolders } from './pod-folders.ts';
import { deliverUpload } from './upload-delivery.ts';
import { pathOfHandle } from './within.ts';

const STATE_FILE = 'pod.json';
const LOOK_AGAIN_MS = 5000;

const stateSchema = z.object({
  pod: podBriefSchema,
  sinceMs: z.number(),
  /** All that it may have been given. They are dropped once the log is masked. */
  secretValues: z.array(z.string()).optional(),
  finished: z.boolean().optional(),
});
type State = z.infer<typeof stateSchema>;

export interface FollowedPodOptions {
  clock: Clock;
  logger: Logger;
  archives: Archives;
  folders: PodFolders;
  logLimitBytes: number;
  /** Whether the node's pods are, for want of a lease. */
  isFrozen(): boolean;
  onNews(news: PodNews): void;
}

/** One of the kubelet's pods. All that must outlive the agent is in `folder`. */
export class FollowedPod {
  readonly folder: string;
  readonly #options: FollowedPodOptions;
  readonly #log: LogCopy;
  readonly #files: GangFiles;
  #state: State;
  #mask: SecretMask | null;
  #logs: FileHandle | undefined;
  /** Work on the log takes turns. */
  #turn: Promise<unknown> = Promise.resolve();
  #isCopying = false;
  #copyTrouble = '';
  #delivery: Preparation | undefined;
  #undelivered: string | undefined;
  #progress: ProgressWatch | undefined;
  /** What an earlier agent was told may no longer hold. */
  #isTold = false;

  static adopt(folder: string, options: FollowedPodOptions): FollowedPod | undefined {
    const state = quietly(() => stateSchema.parse(JSON.parse(readText(join(folder, STATE_FILE)) ?? '')));
    return state && new FollowedPod(folder, state, options);
  }

  constructor(folder: string, state: State, options: FollowedPodOptions) {
    this.folder = folder;
    this.#options = options;
    this.#state = state;
    this.#mask = state.secretValues ? new SecretMask(state.secretValues) : null;
    this.#log = new LogCopy(folder, options.logLimitBytes);
    this.#files = new GangFiles(options, () => this.#sendNews());
  }

  get state(): Readonly<State> {
    return this.#state;
  }

  get log(): Pick<LogCopy, 'hasBegun' | 'keptBytes'> {
    return this.#log;
  }

  /** Throws if it cannot be stored. */
  tell(pod: PodBrief, secretValues?: string[]): void {
    if (this.#state.finished) return;
    const values = secretValues && [...new Set([...(this.#state.secretValues ?? []), ...secretValues])];
    if (values) this.#mask = new SecretMask(values);
    const isNew = !this.#isTold;
    this.#files.follow(pod);
    this.#state = { ...this.#state, pod: { ...pod, files: undefined }, ...(values && { secretValues: values }) };
    this.#isTold = true;
    this.#followUpload();
    this.tend();
    if (pod.progress || pod.waitingId) this.#sendNews();
    if (isNew || values) this.#store();
  }

  /** To be called every so often. */
  tend(): void {
    this.#followProgress();
    if (this.#isCopying) return;
    this.#isCopying = true;
    void this.#copy().finally(() => (this.#isCopying = false));
  }

  /** Copies the rest of the log, masks it on disk and forgets the secrets. */
  async finish(): Promise<void> {
    await this.#copy();
    await this.#inTurn(async () => {
      if (this.#state.finished) return;
      if (this.#mask) maskLog(this.#log.folder, this.#mask);
      this.#state = { pod: this.#state.pod, sinceMs: this.#state.sinceMs, finished: true };
      this.#mask = null;
      await this.#release();
      this.#store();
    });
  }

  /** Leaves its folder as it is. */
  close(): Promise<void> {
    this.#state = { ...this.#state, finished: true };
    return this.#inTurn(() => this.#release());
  }

  /** Of a finished pod. */
  get logTail(): string | undefined {
    return this.#log.hasBegun && !this.#state.pod.withholdsTail
      ? readLogTail(this.#log.folder, limits.logTailBytes, this.#mask)
      : undefined;
  }

  /** Null if none of it has been seen. */
  async readLog(offset: number): Promise<LogChunk | null> {
    // A program may write faster than this copies. The first step may only open the file.
    await this.#copy(3);
    const open = !this.#state.finished;
    const slice = readLog(this.#log.folder, { offset, maxBytes: limits.logChunkBytes }, { mask: this.#mask, open });
    return slice && { base64: slice.bytes.toString('base64'), offset: slice.offset, ended: slice.atEnd && !open };
  }

  #store(): void {
    mkdirSync(this.folder, { recursive: true, mode: 0o700 });
    const durable = this.#state.secretValues !== undefined;
    replaceFile(join(this.folder, STATE_FILE), JSON.stringify(this.#state), { durable });
  }

  async #release(): Promise<void> {
    this.#files.stop();
    this.#followUpload();
    this.#followProgress();
    this.#log.close();
    await this.#logs?.close();
    this.#logs = undefined;
  }

  #inTurn<T>(work: () => Promise<T>): Promise<T> {
    const done = this.#turn.then(work);
    this.#turn = done.catch(() => {});
    return done;
  }

  /** It yields between chunks, so that a flood of output holds up no heartbeat. */
  async #copy(mostSteps = Infinity): Promise<void> {
    const { folders, logger } = this.#options;
    const step = async (): Promise<boolean> => {
      const { pod, finished } = this.#state;
      // Without the values, as after the loss of the data folder, its output must stay where it is.
      if (finished || pod.container === undefined || (pod.masked && !this.#mask)) return false;
      this.#logs ??= await folders.logsOf(pod).catch(() => undefined);
      return this.#logs !== undefined && this.#log.copySome(pathOfHandle(this.#logs));
    };
    try {
      for (let steps = 0; steps < mostSteps && (await this.#inTurn(step)); steps++) await nextTurn();
    } catch (error) {
      const reason = messageOf(error);
      if (reason !== this.#copyTrouble) logger.warn({ pod: this.#state.pod.name, reason }, "cannot copy a pod's log");
      this.#copyTrouble = reason;
    }
  }

  #followUpload(): void {
    const { clock, archives, folders } = this.#options;
    const { pod, finished } = this.#state;
    const { namespace, upload: hash, waitingId } = pod;
    if (finished || hash === undefined || waitingId === undefined) {
      this.#delivery?.abandon();
      this.#delivery = this.#undelivered = undefined;
      // So that it is here by the time it is needed. A failure is met again then.
      if (!finished && hash !== undefined && !pod.ended) archives.fetch({ namespace, hash }).catch(() => {});
      return;
    }
    const deliver = async (signal: AbortSignal): Promise<null> => {
      const pid = processIn(waitingId);
      if (pid === undefined) throw new Error("the agent sees no process of the pod's init container");
      const owner = ownerOf(pid);
      const podFolder = await folders.volumesOf(pod);
      await deliverUpload(archives, { namespace, hash }, { podFolder, owner }, signal).finally(() => podFolder.close());
      return null;
    };
    this.#delivery ??= startPreparation(
      clock,
      (done) => {
        const abandoned = new AbortController();
        void deliver(abandoned.signal)
          .catch((error: unknown) => `cannot get upload ${hash.slice(0, 12)}: ${messageOf(error)}`.slice(0, 1024))
          .then((trouble) => abandoned.signal.aborted || done(trouble));
        return () => abandoned.abort();
      },
      (trouble) => {
        this.#undelivered = trouble ?? undefined;
        this.#sendNews();
      },
    );
  }

  #followProgress(): void {
    const { clock } = this.#options;
    const { pod, finished, sinceMs } = this.#state;
    const { progress, runningId } = pod;
    if (finished || !this.#isTold || !progress || runningId === undefined || this.#options.isFrozen()) {
      const wasStalled = this.#progress?.stalledMs !== undefined;
      this.#progress?.stop();
      this.#progress = undefined;
      return wasStalled ? this.#sendNews() : undefined;
    }
    if (this.#progress) return;
    const lookAtFile = progressLooker(runningId, progress.file, sinceMs);
    const look = (done: (file: ProgressFile | null) => void): void =>
      void lookAtFile().then((file) => {
        // A pod that cannot be seen into has not hung for that.
        if (file === undefined) clock.after(LOOK_AGAIN_MS, () => this.#progress === watch && look(done));
        else done(file);
      });
    const watch = new ProgressWatch({ clock, progress, look, onChange: () => this.#sendNews() });
    this.#progress = watch;
  }

  #sendNews(): void {
    const { id } = this.#state.pod;
    const undelivered = this.#undelivered ?? this.#files.trouble;
    this.#options.onNews({ id, undelivered, stalledMs: this.#progress?.stalledMs });
  }
}
