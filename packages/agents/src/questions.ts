import { type AgentMessageOf, type Clock, MusterError } from '@muster/model';

const ANSWER_WITHIN_MS = 5000;

export type Answer = AgentMessageOf<'log' | 'readings' | 'podTrace' | 'briefAnswer'>;

const SUBJECTS: Record<Answer['type'], string> = {
  log: 'the log is',
  readings: 'the readings are',
  briefAnswer: 'the pod is',
  podTrace: 'any trace of an earlier create is',
};

/** What one agent has been asked and has yet to answer. */
export class Questions {
  readonly #host: string;
  readonly #clock: Clock;
  readonly #waiting = new Map<number, (answer: Answer | undefined) => void>();
  #nextId = 0;

  constructor(host: string, clock: Clock) {
    this.#host = host;
    this.#clock = clock;
  }

  ask<T extends Answer['type']>(type: T, send: (requestId: number) => void): Promise<AgentMessageOf<T>> {
    return new Promise((resolve, reject) => {
      const requestId = this.#nextId++;
      const settle = (answer: Answer | undefined): void => {
        cancelTimeout();
        this.#waiting.delete(requestId);
        if (answer?.type === type) resolve(answer as AgentMessageOf<T>);
        else reject(unreachable(this.#host, type));
      };
      const cancelTimeout = this.#clock.after(ANSWER_WITHIN_MS, () => settle(undefined));
      this.#waiting.set(requestId, settle);
      send(requestId);
    });
  }

  answer(answer: Answer): void {
    this.#waiting.get(answer.requestId)?.(answer);
  }

  failAll(): void {
    for (const settle of this.#waiting.values()) settle(undefined);
  }
}

export function unreachable(host: string, wanted: Answer['type']): MusterError {
  return new MusterError('unavailable', `${SUBJECTS[wanted]} on host ${host}, whose agent cannot be reached`);
}
