import type { Source } from '@muster/fleet';
import type { Context } from '../context.ts';
import { ignoring } from '../errors.ts';
import { eventObject, type Happening } from '../event-object.ts';
import { EVENTS, pathOf } from '../kinds.ts';
import { WorkQueue } from '../work-queue.ts';
import { referenceTo } from './ownership.ts';

const EVENTS_AT_ONCE = 4;
/** Through an outage. Muster's own log has them all. */
const EVENTS_KEPT = 1000;

/** Shows events on custom resources, for `kubectl describe`. */
export class EventPoster {
  readonly #context: Context;
  readonly #queue: WorkQueue;
  readonly #unsent = new Map<string, { namespace: string; body: object }>();

  constructor(context: Context) {
    this.#context = context;
    this.#queue = new WorkQueue({ ...context, concurrency: EVENTS_AT_ONCE, work: (name) => this.#send(name) });
  }

  /** Events are named after their content and `occasion`, so a repeat makes no second one. */
  post(namespace: string, source: Source, happening: Happening, occasion: unknown = happening.at): void {
    if (this.#unsent.size >= EVENTS_KEPT) return;
    const identity = JSON.stringify([source.uid, occasion, happening.type, happening.message]);
    const body = eventObject({ ...referenceTo(source), namespace }, happening, identity);
    const { name } = body.metadata;
    this.#unsent.set(name, { namespace, body });
    this.#queue.add(name);
  }

  lookAtEverything(): void {
    for (const name of this.#unsent.keys()) this.#queue.add(name);
  }

  stop(): void {
    this.#queue.clear();
  }

  async #send(name: string): Promise<void> {
    const event = this.#unsent.get(name);
    if (!event) return;
    // A namespace that is being deleted takes none.
    await this.#context.api.call('POST', pathOf(EVENTS, event), { body: event.body }).catch(ignoring(403, 404, 409));
    this.#unsent.delete(name);
  }
}
