import type { ControlPlane } from '@muster/api';
import type { Command, Store } from '@muster/engine';
import { messageOf, MusterError } from '@muster/model';
import type { UserRequest } from './events.ts';
import { Lifetime } from './lifetime.ts';
import type { Socket } from './socket.ts';
import type { World } from './world.ts';

/** One run of the coordinator. */
export interface Serving {
  readonly plane: ControlPlane;
  readonly lifetime: Lifetime;
  readonly sockets: Set<Socket>;
}

/** The real control plane as a program that can be started, frozen and killed. */
export class Coordinator {
  /** What its next start opens. */
  store: Store;
  /** Null while it is down. */
  serving: Serving | null = null;
  /** How far its wall clock is off now. */
  clockErrorMs = 0;
  readonly #world: World;
  /** The same as of its last start, from which its steady clock counts. */
  #steadyErrorMs = 0;

  constructor(world: World) {
    this.#world = world;
    this.store = world.tampering.store?.(world.store) ?? world.store;
  }

  /** The time by its steady clock, which is what the stored records are stamped with. */
  now(): number {
    return this.#world.clock.now() + this.#steadyErrorMs;
  }

  stepClock(byMs: number): void {
    this.clockErrorMs += byMs;
    this.#world.emit({ type: 'noted', text: `the coordinator's wall clock is ${this.clockErrorMs} ms off` });
  }

  start(): void {
    if (this.serving) return;
    const { clock, dice, settings, log } = this.#world;
    const byMs = this.clockErrorMs - this.#steadyErrorMs;
    this.#steadyErrorMs = this.clockErrorMs;
    if (byMs !== 0 || this.clockErrorMs !== 0) this.#world.emit({ type: 'clockStepped', byMs });
    const wallNow = (): number => clock.now() + this.clockErrorMs;
    const lifetime = Object.assign(new Lifetime(clock, this.#steadyErrorMs), { wallNow });
    this.#world.emit({ type: 'coordinatorStarted' });
    const commit: Store['commit'] = (...args) =>
      lifetime.effect(() => {
        try {
          this.store.commit(...args);
        } catch (error) {
          this.#world.emit({ type: 'commitFailed' });
          throw error;
        }
      });
    const store = { load: () => this.store.load(), commit };
    const plane = this.#world.startPlane({ store, clock: lifetime, random: dice.random, settings, log });
    this.serving = { plane, lifetime, sockets: new Set() };
  }

  /** As by `kill -9`: nothing is told to stop, and whatever the dead engine still does goes nowhere. */
  crash(): void {
    const serving = this.serving;
    if (!serving) return;
    this.serving = null;
    serving.lifetime.kill();
    for (const socket of serving.sockets) socket.reset();
    this.#world.emit({ type: 'coordinatorCrashed' });
  }

  /** Returns whether there was a coordinator to ask. */
  request(command: Command<unknown>, request: UserRequest): boolean {
    const serving = this.serving;
    if (!serving) return false;
    this.#world.requested.add(request.subject);
    if (request.summary.startsWith('delete')) this.#world.deleted.add(request.subject);
    this.#world.emit({ type: 'requested', request });
    serving.lifetime.run(() =>
      this.#execute(serving, command, (refusal) => {
        if (refusal === null) this.#world.emit({ type: 'acknowledged', request });
      }),
    );
    return true;
  }

  resetBreaker(): boolean {
    const serving = this.serving;
    if (!serving?.plane.hosts.breaker.open) return false;
    serving.lifetime.run(() => {
      this.#world.emit({ type: 'breakerReset' });
      serving.plane.hosts.resetBreaker();
    });
    return true;
  }

  /** Answers a dial. Like a real agent, a host that is not known joins first. */
  admit(host: string, answer: { accept(serving: Serving): void; refuse(reason: string): void }): void {
    const serving = this.serving;
    if (!serving) return answer.refuse('connection refused');
    serving.lifetime.run(() => {
      const known = serving.plane.engine.fleet.hosts.get(host);
      if (known?.unconfirmed) this.#execute(serving, this.#world.join(host), () => {});
      if (known && !known.agentless) return answer.accept(serving);
      this.#execute(serving, this.#world.join(host), (refusal) =>
        refusal === null ? this.admit(host, answer) : answer.refuse(refusal),
      );
    });
  }

  #execute({ plane, lifetime }: Serving, command: Command<unknown>, answer: (refusal: string | null) => void): void {
    plane.engine.request(command).then(
      () => lifetime.alive && answer(null),
      (error: unknown) => {
        if (!(error instanceof MusterError)) this.#world.emit({ type: 'errorLogged', message: messageOf(error) });
        if (lifetime.alive) answer(messageOf(error));
      },
    );
  }
}
