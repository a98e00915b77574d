import type { Change } from '@muster/fleet';
import type { AgentMessage, CoordinatorMessage, PodIdentity } from '@muster/model';
import type { WorldEvent } from './world/events.ts';

/** The event for someone reading a replay; null for heartbeats and other routine. */
export function describeEvent(event: WorldEvent): string | null {
  if ('process' in event) {
    const { name, host, chips, ending } = event.process;
    const detail = 'signal' in event ? event.signal : (ending?.cause ?? `chips ${chips.join(',')}`);
    return `${event.type} ${name} on ${host}: ${detail}`;
  }
  if (event.type === 'injected') return `fault: ${event.name} on ${event.host ?? 'the fleet'} for ${event.forMs} ms`;
  if (event.type === 'tookEffect') return null;
  if ('request' in event) return `${event.type} ${event.request.summary}`;
  if (event.type === 'committed') return ['committed', ...event.changes.map(describeChange)].join('\n    ');
  if (event.type === 'heard' || event.type === 'sent' || event.type === 'delivered') {
    const message = describeMessage(event.message);
    return message && `${event.type} ${event.host} ${message}`;
  }
  return Object.values(event).join(' ');
}

function describeMessage(message: AgentMessage | CoordinatorMessage): string | null {
  if (message.type === 'heartbeat' || message.type === 'ack') return null;
  if (message.type === 'hello') return `hello with [${message.pods.map(({ name }) => name).join(' ')}]`;
  if (message.type === 'chips') {
    const health = message.chips?.map(({ logicId, reportedHealth }) => `${logicId}:${reportedHealth}`).join(' ');
    return `chips ${health} error=${message.error} askedAt=${message.askedAt}`;
  }
  if (message.type !== 'orders') return JSON.stringify(message);
  const names = (pods: { identity: PodIdentity }[]): string[] => pods.map(({ identity }) => identity.name);
  const { stop, start, assign, forget } = message;
  return `orders ${JSON.stringify({ stop, start: names(start), assign: names(assign), forget })}`;
}

function describeChange({ table, id, ...change }: Change): string {
  const row = change.after ?? change.before;
  const name = row && 'name' in row ? row.name : row && 'jobName' in row ? `${row.jobName} #${row.number}` : id;
  if (!change.after) return `${table} ${name} removed`;
  const before = new Map<string, unknown>(Object.entries(change.before ?? {}));
  const changed = Object.entries(change.after).filter(
    ([field, value]) => JSON.stringify(value) !== JSON.stringify(before.get(field)),
  );
  return `${table} ${name} ${JSON.stringify(Object.fromEntries(changed))}`;
}
