import type { AgentSession } from '@muster/engine';
import {
  type AgentMessage,
  agentMessageSchema,
  type CoordinatorMessage,
  coordinatorMessageSchema,
} from '@muster/model';
import type { Link, LinkEvents } from '@muster/supervisor';
import type { Coordinator, Serving } from './coordinator.ts';
import type { Context } from './events.ts';
import type { Lifetime } from './lifetime.ts';
import { type Route, Stream } from './network.ts';

export interface Dialer {
  readonly host: string;
  readonly address: string;
  readonly uplink: Route;
  readonly downlink: Route;
  readonly agent: Lifetime;
  readonly events: LinkEvents;
}

/** One connection from an agent. Each end learns that the other has closed only when the news reaches it. */
export class Socket implements Link {
  readonly #context: Context;
  readonly #dialer: Dialer;
  readonly #up: Stream;
  readonly #down: Stream;
  #agentEndOpen = true;
  #server: { serving: Serving; session: AgentSession } | null = null;
  #greeted = false;
  #broken = false;

  constructor(context: Context, dialer: Dialer, coordinator: Coordinator) {
    this.#context = context;
    this.#dialer = dialer;
    this.#up = new Stream(dialer.uplink);
    this.#down = new Stream(dialer.downlink);
    this.#up.send(() =>
      coordinator.admit(dialer.host, {
        accept: (serving) => this.#accept(serving),
        refuse: (reason) => this.#tellAgentClosed(reason),
      }),
    );
  }

  /** Whether the coordinator has taken its hello, and neither end has closed it. */
  get open(): boolean {
    return this.#greeted && this.#server !== null && this.#agentEndOpen && !this.#broken;
  }

  send(message: AgentMessage): void {
    const { agent, host } = this.#dialer;
    if (this.#broken || !agent.alive) return;
    const frame = JSON.stringify(message);
    const deliver = (): void =>
      this.#atServer((session) => {
        const parsed = agentMessageSchema.parse(JSON.parse(frame));
        const heard = { type: 'heard', host, message: parsed } as const;
        if (parsed.type !== 'hello') this.#context.emit(heard);
        session.receive(parsed);
        // A hello that is refused is no sign of life.
        if (parsed.type !== 'hello' || !this.#server) return;
        this.#greeted = true;
        this.#context.emit(heard);
      });
    if (message.type === 'heartbeat') this.#up.send(deliver);
    else agent.effect(() => this.#up.sendNews(deliver));
  }

  close(): void {
    this.#agentEndOpen = false;
    this.#up.send(() => this.#atServer(() => this.#closeServerEnd()));
  }

  /** Tells both ends that it is over. What is on its way is lost, or half the time arrives first. */
  reset(): void {
    this.#broken = true;
    for (const stream of [this.#up, this.#down]) if (this.#context.dice.chance(0.5)) stream.dropInFlight();
    this.#up.send(() => this.#atServer(() => this.#closeServerEnd()));
    this.#tellAgentClosed('connection reset');
  }

  #accept(serving: Serving): void {
    if (this.#broken) return;
    const session = serving.plane.agents.connect(this.#dialer.host, {
      send: (message) => this.#sendToAgent(serving, message),
      close: (reason) => {
        this.#closeServerEnd();
        this.#tellAgentClosed(reason);
      },
    });
    this.#server = { serving, session };
    serving.sockets.add(this);
    this.#toAgent((events) => events.opened(this.#dialer.address));
  }

  #sendToAgent({ lifetime }: Serving, message: CoordinatorMessage): void {
    if (!lifetime.alive) return;
    const { host } = this.#dialer;
    const frame = JSON.stringify(message);
    const deliver = this.#atAgent((events) => {
      const parsed = coordinatorMessageSchema.parse(JSON.parse(frame));
      this.#context.emit({ type: 'delivered', host, message: parsed });
      events.received(parsed);
    });
    const send = (): void => {
      this.#context.emit({ type: 'sent', host, message });
      if (this.#broken) return;
      if (message.type === 'ack') this.#down.send(deliver);
      else this.#down.sendNews(deliver);
    };
    if (message.type === 'orders') lifetime.effect(send);
    else send();
  }

  #closeServerEnd(): void {
    const server = this.#server;
    this.#server = null;
    server?.serving.sockets.delete(this);
    server?.session.closed();
  }

  #tellAgentClosed(reason: string): void {
    this.#toAgent((events) => events.closed(reason));
  }

  #atServer(handle: (session: AgentSession) => void): void {
    this.#server?.serving.lifetime.run(() => {
      if (this.#server) handle(this.#server.session);
    });
  }

  #toAgent(handle: (events: LinkEvents) => void): void {
    this.#down.send(this.#atAgent(handle));
  }

  #atAgent(handle: (events: LinkEvents) => void): () => void {
    const { agent, events } = this.#dialer;
    return () =>
      agent.run(() => {
        if (this.#agentEndOpen) handle(events);
      });
  }
}
