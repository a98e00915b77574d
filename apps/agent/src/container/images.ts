import { setTimeout as sleep } from 'node:timers/promises';
import { backOffMs, formatDuration, messageOf } from '@muster/model';
import type { SlowStart } from '../process/process-pod.ts';
import type { ContainerEngine, ImageDefaults } from './engine.ts';
import { pull, type RegistryLogins } from './pull.ts';

const FIRST_PAUSE_MS = 2000;
const LONGEST_PAUSE_MS = 300_000;

type Explain = SlowStart['explain'];

interface Fetch {
  result: Promise<ImageDefaults>;
  waiters: Set<Explain>;
  abandon: AbortController;
  trouble: string | null;
}

/** Pulls the images that the host lacks: each once for all the pods that wait for it, and for as long as one does. */
export class Images {
  readonly #engine: ContainerEngine;
  readonly #cwd: string;
  readonly #logins: RegistryLogins | undefined;
  readonly #requireEngine: (() => Promise<void>) | undefined;
  readonly #fetches = new Map<string, Fetch>();

  /** `emptyFolder` is where the engine runs, as Podman would take a name such as dir:x for a file there. */
  constructor(
    engine: ContainerEngine,
    emptyFolder: string,
    logins?: RegistryLogins,
    requireEngine?: () => Promise<void>,
  ) {
    this.#engine = engine;
    this.#cwd = emptyFolder;
    this.#logins = logins;
    this.#requireEngine = requireEngine;
  }

  async ensure(image: string, { signal, explain }: SlowStart): Promise<ImageDefaults> {
    signal.throwIfAborted();
    const fetch = this.#fetches.get(image) ?? this.#start(image);
    const leave = (): void => {
      if (!fetch.waiters.delete(explain) || fetch.waiters.size > 0) return;
      this.#fetches.delete(image);
      fetch.abandon.abort();
    };
    fetch.waiters.add(explain);
    if (fetch.trouble !== null) setImmediate(explain, fetch.trouble);
    signal.addEventListener('abort', leave);
    return fetch.result.finally(leave);
  }

  #start(image: string): Fetch {
    const abandon = new AbortController();
    const result = this.#obtain(image, abandon.signal, (trouble) => {
      fetch.trouble = trouble;
      for (const explain of fetch.waiters) explain(trouble);
    });
    const fetch: Fetch = { result, abandon, waiters: new Set(), trouble: null };
    this.#fetches.set(image, fetch);
    return fetch;
  }

  async #obtain(image: string, signal: AbortSignal, explain: Explain): Promise<ImageDefaults> {
    const options = { cwd: this.#cwd, signal };
    for (let failures = 0; ; failures++) {
      const present = await this.#engine.inspect(image, options).catch(() => null);
      if (present) return present;
      signal.throwIfAborted();
      // A pull has no time limit, so it must not be left to an engine that hangs.
      await this.#requireEngine?.();
      if (failures === 0) explain(`pulling image ${image}`);
      try {
        await pull(this.#engine, image, { ...options, logins: this.#logins });
        return await this.#engine.inspect(image, options);
      } catch (error) {
        signal.throwIfAborted();
        await this.#requireEngine?.();
        const pauseMs = backOffMs(failures, FIRST_PAUSE_MS, LONGEST_PAUSE_MS);
        explain(`cannot pull image ${image}, trying again after ${formatDuration(pauseMs)}: ${messageOf(error)}`);
        await sleep(pauseMs, undefined, { signal });
      }
    }
  }
}
