import type { Context } from './events.ts';

const USUAL_DELAY_MS = 3;

/** What befalls one message. */
interface MessageFault {
  readonly delayMs: number;
  readonly copies: number;
}

/** One direction between a host and the coordinator. As with TCP, a cut holds packets back and loses none. */
export class Route {
  #longestDelayMs = USUAL_DELAY_MS;
  readonly #context: Context;
  #cuts = 0;
  #packetsCarried = 0;
  #packetsBlocked = 0;
  readonly #messageFaults = new Set<MessageFault>();
  #onMended: (() => void)[] = [];

  constructor(context: Context) {
    this.#context = context;
  }

  /** Returns how to mend it, which tells whether it blocked a packet. Cuts may overlap. */
  cut(): () => boolean {
    const blockedBefore = this.#packetsBlocked;
    this.#cuts++;
    return () => {
      if (--this.#cuts === 0) for (const resume of this.#onMended.splice(0)) resume();
      return this.#packetsBlocked > blockedBefore;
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

  /** Waits for one message that is no heartbeat. Returns how to stop waiting, which tells whether one came. */
  disturbNextMessage(fault: MessageFault): () => boolean {
    this.#messageFaults.add(fault);
    return () => !this.#messageFaults.delete(fault);
  }

  takeMessageFault(): MessageFault {
    const [fault = { delayMs: 0, copies: 1 }] = this.#messageFaults;
    this.#messageFaults.delete(fault);
    return fault;
  }

  /** Each packet has its own delay, so they overtake each other. */
  carry(arrive: () => void, extraDelayMs = 0): void {
    const { clock, dice } = this.#context;
    this.#packetsCarried++;
    clock.after(dice.between(1, this.#longestDelayMs) + extraDelayMs, () => {
      if (this.#cuts === 0) return arrive();
      this.#packetsBlocked++;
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
    const { delayMs, copies } = this.#route.takeMessageFault();
    for (let copy = 0; copy < copies; copy++) this.send(deliver, delayMs);
  }

  dropInFlight(): void {
    this.#inFlight.length = 0;
  }
}
