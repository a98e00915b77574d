import type { WorldEvent } from '../world/events.ts';
import type { World } from '../world/world.ts';
import { changesTo } from './checker.ts';

/** How long a host has to connect to a coordinator that has just started. */
export const RECONNECT_WITHIN_MS = 60_000;

/** A point in the time that the coordinator has been awake, which it can know only within these bounds. */
export interface Moment {
  readonly leastMs: number;
  readonly mostMs: number;
}

export interface Hearing {
  readonly host: string;
  /** Its last message, or else when the coordinator started or the host joined. */
  readonly at: Moment;
  readonly connected: boolean;
}

/** How long the coordinator has really gone without hearing each host, leaving out its own stalls. */
export class Silence {
  /** How far a verdict may be off: the coordinator looks at its clocks, and notices a stall, only so often. */
  readonly slackMs: number;
  readonly hosts = new Map<string, Hearing>();
  readonly #world: World;
  #stalls = 0;
  #stalledMs = 0;
  #stallEndsAt = 0;

  constructor(world: World) {
    this.#world = world;
    this.slackMs = world.settings.suspectAfterMs / 6;
  }

  now(): Moment {
    const leastMs = Math.max(this.#world.clock.now(), this.#stallEndsAt) - this.#stalledMs;
    return { leastMs, mostMs: leastMs + this.#stalls * this.slackMs };
  }

  atLeastMsSince({ leastMs }: Moment): number {
    return this.now().leastMs - leastMs;
  }

  atMostMsSince({ mostMs }: Moment): number {
    return this.now().mostMs - mostMs;
  }

  observe(event: WorldEvent): void {
    if (event.type === 'coordinatorStalled') {
      this.#stalls++;
      this.#stalledMs += event.forMs;
      this.#stallEndsAt = this.#world.clock.now() + event.forMs;
    }
    if (event.type === 'restored') this.hosts.clear();
    if (event.type === 'coordinatorStarted') {
      this.#stallEndsAt = 0;
      for (const { id: host, agentless } of this.#world.stored.hosts.values())
        if (!agentless) this.hosts.set(host, { host, at: this.now(), connected: false });
    }
    if (event.type === 'heard' && this.hosts.has(event.host))
      this.hosts.set(event.host, { host: event.host, at: this.now(), connected: true });
    for (const { id, before, after } of changesTo('hosts', event)) {
      if (!after || after.agentless) this.hosts.delete(id);
      else if (before?.uid !== after.uid || before.agentless)
        this.hosts.set(id, { host: id, at: this.now(), connected: false });
    }
  }
}
