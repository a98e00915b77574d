import { mkdirSync, readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import {
  type CancelTimer,
  type GuardedCommand,
  HOUR_MS,
  type LogChunk,
  messageOf,
  MIB,
  type PodBrief,
  type BriefAnswer,
  type PodNews,
  type UploadName,
} from '@muster/model';
import type { Follower } from '@muster/supervisor';
import { attempt } from '../attempt.ts';
import { killCommand } from './container-process.ts';
import { FollowedPod, type FollowedPodOptions } from './followed-pod.ts';

/** A log has only to be opened before the kubelet removes it, and each word from the coordinator has that tried too. */
const TEND_EVERY_MS = 500;
const SWEEP_EVERY_MS = 60_000;
const KEPT_LOGS = 1000;
const KEPT_BYTES = 1024 * MIB;
/** Ends the wait for a pod that never started, and whose end this agent was not told. */
const LONGEST_WAIT_MS = 7 * 24 * HOUR_MS;

export interface FollowedPodsOptions extends Omit<FollowedPodOptions, 'onNews'> {
  dataDir: string;
  /** Whether no process of the pod with this UID is left. */
  isGone(uid: string): boolean;
}

/** The pods of Muster's that this node's kubelet runs, and the logs of the latest that it ran. */
export class FollowedPods implements Follower {
  readonly #options: FollowedPodsOptions & FollowedPodOptions;
  readonly #folder: string;
  readonly #live = new Map<string, FollowedPod>();
  /** Oldest first. */
  readonly #finished = new Map<string, FollowedPod>();
  readonly #timers = new Map<() => void, CancelTimer>();
  readonly #commands = new Map<string, GuardedCommand>();
  #onNews: (news: PodNews) => void = () => {};

  constructor(options: FollowedPodsOptions) {
    this.#options = { ...options, onNews: (news) => this.#onNews(news) };
    this.#folder = join(options.dataDir, 'followed');
    mkdirSync(this.#folder, { recursive: true, mode: 0o700 });
    const adopted = readdirSync(this.#folder).flatMap((id) => {
      const pod = FollowedPod.adopt(join(this.#folder, id), this.#options);
      if (!pod) this.#remove(join(this.#folder, id));
      return pod ?? [];
    });
    for (const pod of adopted.sort((a, b) => a.state.sinceMs - b.state.sinceMs))
      (pod.state.finished ? this.#finished : this.#live).set(pod.state.pod.id, pod);
  }

  get uploads(): UploadName[] {
    const pods = [...this.#live.values()].map(({ state }) => state.pod);
    return pods.flatMap(({ namespace, upload }) => (upload === undefined ? [] : [{ namespace, hash: upload }]));
  }

  start(onNews: (news: PodNews) => void): void {
    this.#onNews = onNews;
    const tend = (): void => this.#live.forEach((pod) => pod.tend());
    tend();
    this.#repeat(TEND_EVERY_MS, tend);
    this.#repeat(SWEEP_EVERY_MS, () => this.#sweep());
  }

  stop(): void {
    for (const cancel of this.#timers.values()) cancel();
    for (const pod of this.#live.values()) void pod.close();
  }

  async follow(told: PodBrief, secretValues?: string[]): Promise<BriefAnswer> {
    try {
      const pod = this.#podFor(told);
      pod.tell(told, secretValues);
      if (pod.state.finished && secretValues) return { trouble: 'it has taken the pod for ended' };
      return told.ended ? { logTail: await this.finish(told.id) } : {};
    } catch (error) {
      this.#options.logger.warn({ pod: told.name, reason: messageOf(error) }, 'cannot keep the record of a pod');
      return { trouble: messageOf(error).slice(0, 1024) };
    }
  }

  async finish(id: string): Promise<string | undefined> {
    const pod = this.#live.get(id);
    if (!pod) return this.#finished.get(id)?.logTail;
    await pod.finish().catch((error: unknown) => {
      this.#options.logger.warn({ id, reason: messageOf(error) }, 'cannot record the end of a pod');
    });
    const { logTail } = pod;
    if (this.#live.get(id) !== pod) return logTail;
    this.#live.delete(id);
    // A placeholder makes way for another object of the same pod.
    if (!pod.log.hasBegun) this.#remove(pod.folder);
    else this.#finished.set(id, pod);
    this.#dropOldLogs();
    return logTail;
  }

  async readLog(id: string, offset: number): Promise<LogChunk | null> {
    return (this.#live.get(id) ?? this.#finished.get(id))?.readLog(offset) ?? null;
  }

  guard(command: GuardedCommand, running: boolean): void {
    const key = `${command.containerId} ${command.groupId}`;
    if (running) this.#commands.set(key, command);
    else this.#commands.delete(key);
  }

  killCommands(): void {
    for (const command of this.#commands.values()) killCommand(command);
    this.#commands.clear();
  }

  #podFor(told: PodBrief): FollowedPod {
    const known = this.#live.get(told.id) ?? this.#finished.get(told.id);
    if (known?.state.pod.uid === told.uid) return known;
    const folder = join(this.#folder, told.id);
    if (known) {
      void known.close();
      this.#finished.delete(told.id);
      this.#remove(folder);
    }
    const pod = new FollowedPod(folder, { pod: told, sinceMs: Date.now() }, this.#options);
    this.#live.set(told.id, pod);
    return pod;
  }

  /** For the pods whose end was told while this agent was away. */
  #sweep(): void {
    for (const [id, { state, log }] of this.#live) {
      const mayBeOver = log.hasBegun || Date.now() - state.sinceMs > LONGEST_WAIT_MS;
      if (mayBeOver && this.#options.isGone(state.pod.uid)) void this.finish(id);
    }
  }

  #dropOldLogs(): void {
    let bytes = [...this.#finished.values()].reduce((sum, { log }) => sum + log.keptBytes, 0);
    for (const [id, { folder, log }] of this.#finished) {
      if (this.#finished.size === 1 || (this.#finished.size <= KEPT_LOGS && bytes <= KEPT_BYTES)) return;
      bytes -= log.keptBytes;
      this.#finished.delete(id);
      this.#remove(folder);
    }
  }

  #remove(folder: string): void {
    attempt(this.#options.logger, "remove a pod's log", () => rmSync(folder, { recursive: true, force: true }));
  }

  #repeat(everyMs: number, work: () => void): void {
    const again = (): void => {
      this.#repeat(everyMs, work);
      work();
    };
    this.#timers.set(work, this.#options.clock.after(everyMs, again));
  }
}
