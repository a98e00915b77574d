import type { Exec } from '@muster/engine';
import {
  type AgentMessageOf,
  type Clock,
  type CoordinatorMessage,
  ExecFlow,
  type ExecResult,
  limits,
  MusterError,
  PROTOCOL_VERSION as v,
} from '@muster/model';

/** The commands that are running in pods over one agent's connection. */
export class ExecSessions {
  readonly #host: string;
  readonly #clock: Clock;
  readonly #send: (message: CoordinatorMessage) => void;
  readonly #flow: ExecFlow;
  readonly #running = new Map<number, (result: ExecResult | MusterError) => void>();
  #nextId = 0;

  constructor(host: string, clock: Clock, send: (message: CoordinatorMessage) => void) {
    this.#host = host;
    this.#clock = clock;
    this.#send = send;
    this.#flow = new ExecFlow(send);
  }

  start(podId: string, { command, timeoutSeconds, users, stdin, stdout, stderr, signal }: Exec): Promise<ExecResult> {
    return new Promise((resolve, reject) => {
      if (signal.aborted) throw abandoned();
      if (this.#running.size >= limits.execsPerHost) {
        throw new MusterError('unavailable', `host ${this.#host} is at its limit of ${limits.execsPerHost} commands`);
      }
      const execId = this.#nextId++;
      const settle = (result: ExecResult | MusterError): void => {
        this.#running.delete(execId);
        signal.removeEventListener('abort', abandon);
        cancelTimeout?.();
        detach();
        if (result instanceof MusterError) reject(result);
        else resolve(result);
      };
      const stop = (result: ExecResult | MusterError): void => {
        this.#send({ v, type: 'execStop', execId });
        settle(result);
      };
      const abandon = (): void => stop(abandoned());
      const timeOut = (): void => stop({ exitCode: null, timedOut: true });
      const cancelTimeout = timeoutSeconds === undefined ? null : this.#clock.after(timeoutSeconds * 1000, timeOut);
      signal.addEventListener('abort', abandon);
      this.#running.set(execId, settle);
      this.#send({ v, type: 'exec', execId, podId, command, users });
      const detach = this.#flow.attach(execId, { sources: { stdin }, sinks: { stdout, stderr } });
    });
  }

  receive(message: AgentMessageOf<'execData' | 'execCredit' | 'execEnd'>): void {
    if (message.type !== 'execEnd') return this.#flow.receive(message);
    const { execId, outcome } = message;
    this.#running.get(execId)?.(
      typeof outcome === 'number'
        ? { exitCode: outcome, timedOut: false }
        : new MusterError(outcome.code, outcome.message),
    );
  }

  failAll(): void {
    const error = new MusterError('unavailable', `the connection to host ${this.#host} broke, which ends the command`);
    for (const settle of this.#running.values()) settle(error);
  }
}

function abandoned(): MusterError {
  return new MusterError('unavailable', 'the command was ended, as its caller has gone or is no longer let in');
}
