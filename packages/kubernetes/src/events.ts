import type { V1ObjectReference } from '@kubernetes/client-node';
import { type EventRecord, type Source, timeOf } from '@muster/fleet';
import type { Context } from './context.ts';
import { ignoring } from './errors.ts';
import { EVENTS, pathOf, sha256 } from './objects.ts';
import { referenceTo } from './resources/ownership.ts';
import { WorkQueue } from './work-queue.ts';

export const MESSAGE_CHARACTERS = 1000;
const EVENTS_AT_ONCE = 4;
/** Through an outage. Muster's own log has them all. */
const EVENTS_KEPT = 1000;

type Happening = Pick<EventRecord, 'type' | 'warning' | 'message' | 'at'>;

/** A Kubernetes Event. It is named after `identity`, so a second try makes no second one. */
export function eventObject(
  involvedObject: V1ObjectReference,
  { type, warning, message, at }: Happening,
  identity: string,
): { metadata: { name: string } } & Record<string, unknown> {
  return {
    metadata: { name: `muster.${sha256(identity).slice(0, 24)}` },
    involvedObject,
    type: warning ? 'Warning' : 'Normal',
    reason: type,
    message: message.slice(0, MESSAGE_CHARACTERS),
    source: { component: 'muster' },
    firstTimestamp: timeOf(at),
    lastTimestamp: timeOf(at),
    count: 1,
  };
}

/** Shows events on custom resources, for `kubectl describe`. */
export class EventPoster {
  readonly #context: Context;
  readonly #queue: WorkQueue;
  readonly #unsent = new Map<string, { namespace: string; body: object }>();

  constructor(context: Context) {
    this.#context = context;
    this.#queue = new WorkQueue(context, EVENTS_AT_ONCE, (name) => this.#send(name));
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

  async #send(name: string): Promise<void> {
    const event = this.#unsent.get(name);
    if (!event) return;
    // A namespace that is being deleted takes none.
    await this.#context.api.call('POST', pathOf(EVENTS, event), { body: event.body }).catch(ignoring(403, 404, 409));
    this.#unsent.delete(name);
  }
}
