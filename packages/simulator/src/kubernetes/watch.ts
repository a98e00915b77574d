import type { Context } from '../world/events.ts';
import type { Lifetime } from '../world/lifetime.ts';
import { type Route, Stream } from '../world/network.ts';
import type { ObjectEvent, Objects } from './objects.ts';
import { type Request, selects } from './verbs.ts';

/** One watch: every change since a version, in order, as late as its route makes it. */
export class Watch implements AsyncIterable<Buffer> {
  readonly request: Request;
  readonly #stream: Stream;
  readonly #reader: Lifetime;
  readonly #stopListening: () => void;
  /** Null ends it, and an error breaks it. */
  readonly #arrived: (Buffer | Error | null)[] = [];
  #wake: (() => void) | undefined;
  #isOpen = true;

  constructor({ clock }: Context, objects: Objects, request: Request, to: { route: Route; reader: Lifetime }) {
    this.request = request;
    this.#stream = new Stream(to.route);
    this.#reader = to.reader;
    const from = Number(request.query.resourceVersion);
    const pass = ({ plural, type, version, object }: ObjectEvent): void => {
      if (version > from && plural === request.plural && selects(request, object)) this.#send(type, object);
    };
    this.#stopListening = objects.listen(pass);
    if (from < objects.compactedAt) {
      this.#send('ERROR', { code: 410, message: `too old resource version: ${from}` });
      this.#close();
      return;
    }
    objects.history.forEach(pass);
    clock.after(Number(request.query.timeoutSeconds) * 1000, () => {
      this.#send('BOOKMARK', { metadata: { resourceVersion: String(objects.version) } });
      this.#close();
    });
  }

  /** Whether its reader still waits for more. */
  get isLive(): boolean {
    return this.#reader.alive && this.#wake !== undefined;
  }

  /** Loses whatever is on its way. */
  reset(): void {
    this.#stream.dropInFlight();
    this.#isOpen = false;
    this.#stopListening();
    this.#deliver(new Error('connection reset'));
  }

  async *[Symbol.asyncIterator](): AsyncIterator<Buffer> {
    for (;;) {
      if (this.#arrived.length === 0) await new Promise<void>((wake) => (this.#wake = wake));
      this.#wake = undefined;
      const next = this.#arrived.shift();
      if (next instanceof Error) throw next;
      if (!next) return;
      yield next;
    }
  }

  #send(type: string, object: object): void {
    if (!this.#isOpen || !this.#reader.alive) return;
    const line = Buffer.from(`${JSON.stringify({ type, object })}\n`);
    this.#stream.send(() => this.#deliver(line));
  }

  #close(): void {
    if (this.#isOpen) this.#stream.send(() => this.#deliver(null));
    this.#isOpen = false;
    this.#stopListening();
  }

  #deliver(piece: Buffer | Error | null): void {
    this.#reader.run(() => {
      this.#arrived.push(piece);
      this.#wake?.();
    });
  }
}
