// How a run is told: event by event, and in counts.
import { type Change, grantOf, isReserving, type Records, type TableName } from '@muster/fleet';
import type { AgentMessage, CoordinatorMessage, PodIdentity } from '@muster/model';
import type { RowChange } from './checkers/checker.ts';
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

/** By table, the states of a row that are counted as it enters them. */
const STATES: { [T in TableName]?: (row: Records[T]) => Record<string, unknown> } = {
  hosts: ({ state, task, chips, condemnations }) => ({
    [`host ${state}`]: true,
    [`${task?.kind} started`]: task,
    'fault withheld': condemnations?.some((each) => each.state === 'Withheld'),
    'burn-in failed': chips.some(({ latch }) => latch?.reason.includes('burn-in')),
  }),
  jobs: (job) => ({
    [`job ${job.phase}`]: true,
    [`foreign job ${job.phase}`]: job.foreign,
    'job reserves hosts': isReserving(job),
    'instance left its endpoints': job.instance?.leavingSince,
    'retries refilled': job.refilledAfter,
    'job ended with its leader': job.reason.endsWith('completion is leader'),
    'job failed on a final exit': job.reason.endsWith('makes final'),
  }),
  pods: (pod) => ({
    'pod abandoned': pod.abandoned,
    'pod inherits chips': pod.after.length > 0,
    'pod granted': grantOf(pod),
    'pod orphaned': grantOf(pod)?.orphaned,
    'pod restarted for its next claim': pod.kind === 'pool' && pod.restartBy !== null,
    'pod adopted': pod.placement.startsWith('adopted'),
    'pod found after a restore': pod.kind === 'unknown',
    'task timed out': pod.owner.kind === 'Host' && pod.stop?.reason.includes('did not end'),
    'spare yielded': pod.stop?.reason.startsWith('it yielded'),
    'spare took a rank': pod.placement === 'took over as a spare',
    'successor took a rank': pod.placement === 'took over from its predecessor',
  }),
  slices: ({ state }) => ({ [`slice ${state}`]: true }),
  pools: ({ failure }) => ({ 'pool backs off': failure }),
  claims: ({ terminating, losses }) => ({ 'claim terminating': terminating, 'claim lost a pod': losses.length > 0 }),
  incidents: ({ stage, charge, faults, blame }) => ({
    'incident opened': true,
    [`blame ${blame}`]: blame,
    [`incident ${stage}`]: true,
    [`charge ${charge}`]: charge,
    ...Object.fromEntries(faults.map(({ reason }) => [`fault ${reason}`, true])),
  }),
};

/** What an event adds to a run's counts, which show that a green run tried something. */
export function talliesOf(event: WorldEvent): string[] {
  if (event.type === 'acted' || event.type === 'tookEffect') return [event.name];
  if (event.type === 'processStarted') return ['process started'];
  if (event.type === 'commitFailed') return ['commit failed'];
  if (event.type === 'processStopped') return [`process stopped: ${event.process.ending?.cause}`];
  return event.type === 'committed' ? ['commit', ...event.changes.flatMap(talliesOfChange<TableName>)] : [];
}

function talliesOfChange<T extends TableName>({ table, before, after }: { table: T } & RowChange<T>): string[] {
  const was = (before && STATES[table]?.(before)) ?? {};
  const is = (after && STATES[table]?.(after)) ?? {};
  return Object.keys(is).filter((state) => is[state] && !was[state]);
}
