import type { Context } from './events.ts';

const USUAL_DELAY_MS = 3;

/** What befalls one message. */
export interface Mishap {
  readonly delayMs: number;
  readonly copies: number;
}

const NO_MISHAP: Mishap = { delayMs: 0, copies: 1 };

/** One direction between a host and the coordinator. As with TCP, a cut holds packets back and loses none. */
export class Route {
  #longestDelayMs = USUAL_DELAY_MS;
  readonly #context: Context;
  #cuts = 0;
  #packetsCarried = 0;
  #packetsHeld = 0;
  readonly #traps = new Set<Mishap>();
  #onMended: (() => void)[] = [];

  constructor(context: Context) {
    this.#context = context;
  }

  /** Returns how to mend it, which tells whether it held a packet. Cuts may overlap. */
  cut(): () => boolean {
    const heldBefore = this.#packetsHeld;
    this.#cuts++;
    return () => {
      if (--this.#cuts === 0) for (const resume of this.#onMended.splice(0)) resume();
      return this.#packetsHeld > heldBefore;
    };
  }

  /** Returns how to end the congestion, which tells whether a packet met it. */
  congest(longestDelayMs: number): () => boolean {
    const carriedBefore = this.#packetsCarried;
    this.#longestDelayMs = longestDelayMs;
    return () => {
      this.#longestDelayMs = USUAL_DELAY_MS;
      return this.#packetsCarried > carriedBefore;
    };
  }

  /** Lies in wait for one message that is no heartbeat. Returns how to stop waiting, which tells whether one came. */
  trap(mishap: Mishap): () => boolean {
    this.#traps.add(mishap);
    return () => !this.#traps.delete(mishap);
  }

  springTrap(): Mishap {
    const [mishap = NO_MISHAP] = this.#traps;
    this.#traps.delete(mishap);
    return mishap;
  }

  /** Each packet has its own delay, so they overtake each other. */
  carry(arrive: () => void, extraDelayMs = 0): void {
    const { clock, dice } = this.#context;
    this.#packetsCarried++;
    clock.after(dice.between(1, this.#longestDelayMs) + extraDelayMs, () => {
      if (this.#cuts === 0) return arrive();
      this.#packetsHeld++;
      this.#onMended.push(() => this.carry(arrive));
    });
  }
}

/** One direction of one connection: puts the route's packets back in order. */
export class Stream {
  readonly #route: Route;
  readonly #inFlight: { arrived: boolean; deliver: () => void }[] = [];

  constructor(route: Route) {
    this.#route = route;
  }

  send(deliver: () => void, extraDelayMs = 0): void {
    const packet = { arrived: false, deliver };
    this.#inFlight.push(packet);
    this.#route.carry(() => {
      packet.arrived = true;
      while (this.#inFlight[0]?.arrived) this.#inFlight.shift()?.deliver();
    }, extraDelayMs);
  }

  /** Sends a message that matters, which a fault may delay or repeat. */
  sendNews(deliver: () => void): void {
    const { delayMs, copies } = this.#route.springTrap();
    for (let copy = 0; copy < copies; copy++) this.send(deliver, delayMs);
  }

  dropInFlight(): void {
    this.#inFlight.length = 0;
  }
}
