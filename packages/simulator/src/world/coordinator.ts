import type { Command, ControlPlane, EngineOptions, Store } from '@muster/engine';
import type { Settings } from '@muster/fleet';
import { messageOf, MusterError } from '@muster/model';
import type { Context, UserRequest } from './events.ts';
import { Lifetime } from './lifetime.ts';
import { errorLogger } from './logger.ts';

/** One run of the coordinator. */
export interface Serving {
  readonly plane: ControlPlane;
  readonly lifetime: Lifetime;
  readonly sockets: Set<{ reset(): void }>;
}

/** How a world puts its coordinator together. */
export interface Wiring {
  startPlane(options: EngineOptions & { clock: Lifetime }): ControlPlane;
  join(host: string): Command<void>;
}

/** The real control plane as a program that can be started, frozen and killed. */
export class Coordinator {
  /** What its next start opens. */
  store: Store;
  readonly #context: Context & Wiring;
  readonly #settings: Settings;
  #serving: Serving | null = null;
  #clockErrorMs = 0;

  constructor(context: Context & Wiring, store: Store, settings: Settings) {
    this.#context = context;
    this.store = store;
    this.#settings = settings;
  }

  get serving(): Serving | null {
    return this.#serving;
  }

  /** The time by its own clock, which is what the stored records are stamped with. */
  now(): number {
    return this.#context.clock.now() + this.#clockErrorMs;
  }

  /** Not to be called while it is serving. */
  stepClock(byMs: number): void {
    this.#clockErrorMs += byMs;
    this.#context.emit({ type: 'clockStepped', byMs });
  }

  start(): void {
    if (this.#serving) return;
    const { clock, dice } = this.#context;
    const lifetime = new Lifetime(clock, this.#clockErrorMs);
    this.#context.emit({ type: 'coordinatorStarted' });
    const plane = this.#context.startPlane({
      store: { load: () => this.store.load(), commit: (...commit) => lifetime.effect(() => this.#commit(...commit)) },
      clock: lifetime,
      random: dice.random,
      settings: this.#settings,
      log: errorLogger(this.#context),
    });
    this.#serving = { plane, lifetime, sockets: new Set() };
  }

  /** As by `kill -9`: nothing is told to stop, and whatever the dead engine still does goes nowhere. */
  crash(): void {
    const serving = this.#serving;
    if (!serving) return;
    this.#serving = null;
    serving.lifetime.kill();
    for (const socket of serving.sockets) socket.reset();
    this.#context.emit({ type: 'coordinatorCrashed' });
  }

  stall(forMs: number): boolean {
    if (!this.#serving || this.#serving.lifetime.stalled) return false;
    this.#serving.lifetime.stall(forMs);
    this.#context.emit({ type: 'coordinatorStalled', forMs });
    return true;
  }

  /** Returns whether there was a coordinator to ask. */
  request(request: UserRequest, command: Command<unknown>): boolean {
    const serving = this.#serving;
    if (!serving) return false;
    this.#context.emit({ type: 'requested', request });
    serving.lifetime.run(() =>
      this.#execute(serving, command, (refusal) => {
        if (refusal === null) this.#context.emit({ type: 'acknowledged', request });
      }),
    );
    return true;
  }

  resetBreaker(): boolean {
    const serving = this.#serving;
    if (!serving?.plane.hosts.breaker.open) return false;
    serving.lifetime.run(() => {
      this.#context.emit({ type: 'breakerReset' });
      serving.plane.hosts.resetBreaker();
    });
    return true;
  }

  /** Answers a dial. Like a real agent, a host that is not known joins first. */
  admit(host: string, answer: { accept(serving: Serving): void; refuse(reason: string): void }): void {
    const serving = this.#serving;
    if (!serving) return answer.refuse('connection refused');
    serving.lifetime.run(() => {
      if (serving.plane.engine.fleet.hosts.get(host)) return answer.accept(serving);
      this.#execute(serving, this.#context.join(host), (refusal) =>
        refusal === null ? this.admit(host, answer) : answer.refuse(refusal),
      );
    });
  }

  #execute({ plane, lifetime }: Serving, command: Command<unknown>, answer: (refusal: string | null) => void): void {
    plane.engine.request(command).then(
      () => lifetime.alive && answer(null),
      (error: unknown) => {
        if (!(error instanceof MusterError)) this.#context.emit({ type: 'errorLogged', message: messageOf(error) });
        if (lifetime.alive) answer(messageOf(error));
      },
    );
  }

  #commit(...commit: Parameters<Store['commit']>): void {
    try {
      this.store.commit(...commit);
    } catch (error) {
      this.#context.emit({ type: 'commitFailed' });
      throw error;
    }
  }
}
