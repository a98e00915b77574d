import { isDeepStrictEqual } from 'node:util';
import type { Change, FleetView, PodRecord } from '@muster/fleet';
import {
  type BriefAnswer,
  type CoordinatorMessage,
  type GuardedCommand,
  type LogChunk,
  MusterError,
  type PodBrief,
  PROTOCOL_VERSION as v,
} from '@muster/model';
import { type OpenSecret, openSecretEnv } from './environment/secret-env.ts';
import { type Questions, unreachable } from './questions.ts';

/** The connection to an agent that can follow its node's pods. */
export interface NodeLink {
  readonly questions: Questions;
  send(message: CoordinatorMessage): void;
}

export interface BriefsOptions {
  fleet: FleetView;
  openSecret: OpenSecret | undefined;
  linkTo(host: string): NodeLink | undefined;
}

/** Keeps each Kubernetes node's agent told of Muster's pods there. */
export class Briefs {
  readonly #options: BriefsOptions;
  /** By host and then by pod, the latest word on those that have not ended. */
  readonly #told = new Map<string, Map<string, PodBrief>>();
  /** By host, what waits for its agent's next hello. */
  readonly #awaiting = new Map<string, Set<() => void>>();

  constructor(options: BriefsOptions) {
    this.#options = options;
  }

  reaches(host: string): boolean {
    return this.#options.linkTo(host) !== undefined;
  }

  tell(host: string, pod: PodBrief): void {
    const told = this.#told.get(host) ?? new Map<string, PodBrief>();
    if (isDeepStrictEqual(told.get(pod.id), pod)) return;
    this.#told.set(host, told.set(pod.id, pod));
    this.#options.linkTo(host)?.send({ v, type: 'brief', pod });
  }

  /** Gives the variables of its `secretEnv`, once its agent has stored their values and so can mask them. */
  async shareSecrets(record: PodRecord, pod: PodBrief): Promise<Record<string, string>> {
    const { env, refusal } = openSecretEnv(this.#options.fleet, record, this.#options.openSecret);
    if (refusal !== undefined) throw new MusterError('invalid', refusal);
    const { trouble } = await this.#ask(record.host, pod, Object.values(env));
    if (trouble !== undefined) throw new MusterError('unavailable', `host ${record.host} cannot keep them: ${trouble}`);
    return env;
  }

  /** The last lines of a pod that has ended. Until `signal`, it waits for an agent that is not connected. */
  async logTailOf(host: string, pod: PodBrief, signal: AbortSignal): Promise<string | undefined> {
    if (!this.reaches(host)) await this.#nextHello(host, signal);
    return (await this.#ask(host, pod)).logTail;
  }

  /** Null if the agent has none of it. */
  async readLog({ id: podId, host }: PodRecord, offset: number): Promise<LogChunk | null> {
    const link = this.#options.linkTo(host);
    if (!link) throw unreachable(host, 'log');
    const ask = (requestId: number): void => link.send({ v, type: 'readLog', requestId, podId, offset });
    return (await link.questions.ask('log', ask)).chunk;
  }

  /** Has the agent kill the command if it loses the coordinator, until the function that this returns is called. */
  guard(host: string, command: GuardedCommand): () => void {
    this.#options.linkTo(host)?.send({ v, type: 'guard', command, running: true });
    return () => this.#options.linkTo(host)?.send({ v, type: 'guard', command, running: false });
  }

  greeted(host: string): void {
    const link = this.#options.linkTo(host);
    for (const pod of this.#told.get(host)?.values() ?? []) link?.send({ v, type: 'brief', pod });
    for (const wake of this.#awaiting.get(host) ?? []) wake();
  }

  committed(changes: readonly Change[]): void {
    for (const change of changes) {
      if (change.table !== 'pods' || !change.before || (change.after?.state ?? 'ended') !== 'ended') continue;
      const { host } = change.before;
      const told = this.#told.get(host);
      const pod = told?.get(change.id);
      if (pod && !pod.ended) this.tell(host, { ...pod, runningId: undefined, waitingId: undefined, ended: true });
      told?.delete(change.id);
      if (told?.size === 0) this.#told.delete(host);
    }
  }

  async #ask(host: string, pod: PodBrief, secretValues?: string[]): Promise<BriefAnswer> {
    const link = this.#options.linkTo(host);
    if (!link) throw unreachable(host, 'briefAnswer');
    return link.questions.ask('briefAnswer', (requestId) =>
      link.send({ v, type: 'brief', pod, secretValues, requestId }),
    );
  }

  #nextHello(host: string, signal: AbortSignal): Promise<void> {
    const awaiting = this.#awaiting.get(host) ?? new Set();
    return new Promise((resolve) => {
      const wake = (): void => {
        if (awaiting.delete(wake) && awaiting.size === 0) this.#awaiting.delete(host);
        resolve();
      };
      this.#awaiting.set(host, awaiting.add(wake));
      signal.addEventListener('abort', wake);
    });
  }
}
