// Starts episodes at a steady pace, and keeps count of how they end.
import { randomInt } from 'node:crypto';
import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';

export const pick = (choices) => choices[randomInt(choices.length)];

export class Churn {
  completed = 0;
  /** Each names its episode and its error. */
  failures = [];
  #names = 0;
  #timers = [];
  #running = new Set();
  #stopping = new AbortController();

  constructor() {
    setMaxListeners(0, this.#stopping.signal);
  }

  /** An episode is given a name that nothing has had before, and undoes whatever it does. */
  every(seconds, kind, episode) {
    const start = () => {
      const name = `${kind}-${this.#names++}`;
      const running = episode(name)
        .then(() => this.completed++)
        .catch((error) => this.failures.push(`${name}: ${error.message}`))
        .finally(() => this.#running.delete(running));
      this.#running.add(running);
    };
    this.#timers.push(setInterval(start, seconds * 1000));
  }

  /** Waits for up to this long, or until the churn stops. */
  async linger(seconds) {
    await sleep(Math.random() * seconds * 1000, undefined, { signal: this.#stopping.signal }).catch(() => {});
  }

  async stop() {
    for (const timer of this.#timers) clearInterval(timer);
    this.#stopping.abort();
    await Promise.all(this.#running);
  }
}

/** Calls the API about something that may have ended, moved or gone a moment ago. */
export async function attempt(cluster, method, path, body) {
  const response = await cluster.request(method, `/api/v1/${path}`, { body });
  if (response.status === 200) return response.body;
  if ([404, 409, 503].includes(response.status)) return undefined;
  throw new Error(`${method} ${path}: ${response.status} ${response.body.message}`);
}

export function manifest(kind, name, spec) {
  return { apiVersion: 'muster.dev/v1', kind, metadata: { name }, spec };
}
