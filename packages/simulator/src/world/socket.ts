import type { AgentSession } from '@muster/agents';
import {
  type AgentMessage,
  agentMessageSchema,
  type CoordinatorMessage,
  coordinatorMessageSchema,
} from '@muster/model';
import type { Link, LinkEvents } from '@muster/supervisor';
import type { Serving } from './coordinator.ts';
import type { Lifetime } from './lifetime.ts';
import type { Machine } from './machine.ts';
import { Stream } from './network.ts';
import type { World } from './world.ts';

export interface Socket extends Link {
  /** Whether the coordinator has taken its hello, and neither end has closed it. */
  isOpen(): boolean;
  /** Tells both ends that it is over. What is on its way is lost, or half the time arrives first. */
  reset(): void;
}

/** One connection from an agent. Each end learns that the other has closed only when the news reaches it. */
export function dial(world: World, machine: Machine, agent: Lifetime, events: LinkEvents): Socket {
  const { name: host } = machine;
  const [up, down] = [new Stream(machine.uplink), new Stream(machine.downlink)];
  let server: { serving: Serving; session: AgentSession } | null = null;
  let agentEndOpen = true;
  let greeted = false;
  let broken = false;

  const atAgent = (handle: () => void) => (): void => agent.run(() => agentEndOpen && handle());
  const atServer = (handle: (session: AgentSession) => void) => (): void =>
    server?.serving.lifetime.run(() => server && handle(server.session));
  const tellAgentClosed = (reason: string): void => down.send(atAgent(() => events.closed(reason)));

  function accept(serving: Serving): void {
    if (broken) return;
    const session = serving.plane.agents.connect(host, {
      send: (message) => sendToAgent(serving, message),
      close(reason) {
        closeServerEnd();
        tellAgentClosed(reason);
      },
    });
    server = { serving, session };
    serving.sockets.add(socket);
    down.send(atAgent(() => events.opened(machine.facts.address)));
  }

  function closeServerEnd(): void {
    const closed = server;
    server = null;
    closed?.serving.sockets.delete(socket);
    closed?.session.closed();
  }

  function sendToServer(message: AgentMessage): void {
    if (broken || !agent.alive) return;
    const frame = JSON.stringify(message);
    const deliver = atServer((session) => {
      const parsed = agentMessageSchema.parse(JSON.parse(frame));
      const heard = { type: 'heard', host, message: parsed } as const;
      if (parsed.type !== 'hello') world.emit(heard);
      session.receive(parsed);
      // A hello that is refused is no sign of life.
      if (parsed.type !== 'hello' || !server) return;
      greeted = true;
      world.emit(heard);
    });
    if (message.type === 'heartbeat') up.send(deliver);
    else agent.effect(() => up.sendNews(deliver));
  }

  function sendToAgent({ lifetime }: Serving, message: CoordinatorMessage): void {
    if (!lifetime.alive) return;
    const frame = JSON.stringify(message);
    const deliver = atAgent(() => {
      const parsed = coordinatorMessageSchema.parse(JSON.parse(frame));
      world.emit({ type: 'delivered', host, message: parsed });
      events.received(parsed);
    });
    const send = (): void => {
      world.emit({ type: 'sent', host, message });
      if (broken) return;
      if (message.type === 'ack') down.send(deliver);
      else down.sendNews(deliver);
    };
    if (message.type === 'orders') lifetime.effect(send);
    else send();
  }

  const socket: Socket = {
    isOpen: () => greeted && server !== null && agentEndOpen && !broken,
    send: sendToServer,
    close() {
      agentEndOpen = false;
      up.send(atServer(closeServerEnd));
    },
    reset() {
      broken = true;
      for (const stream of [up, down]) if (world.dice.chance(0.5)) stream.dropInFlight();
      up.send(atServer(closeServerEnd));
      tellAgentClosed('connection reset');
    },
  };
  up.send(() => world.coordinator.admit(host, { accept, refuse: tellAgentClosed }));
  return socket;
}
