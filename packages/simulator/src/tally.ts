import { type Change, isReserving, type PodRecord } from '@muster/fleet';
import type { WorldEvent } from './world/events.ts';

const POD_STATES = Object.entries<(pod: PodRecord) => boolean | undefined>({
  'pod abandoned': ({ abandoned }) => abandoned,
  'pod inherits chips': ({ after }) => after.length > 0,
  'pod granted': ({ holder }) => holder !== null,
  'pod orphaned': ({ holder }) => holder?.orphaned,
  'pod restarted for its next claim': ({ restartBy }) => restartBy !== null,
  'spare yielded': ({ stop }) => stop?.reason.startsWith('it yielded'),
  'spare took a rank': ({ placement }) => placement === 'took over as a spare',
  'successor took a rank': ({ placement }) => placement === 'took over from its predecessor',
});

/** What an event adds to a run's counts, which show that a green run tried something. */
export function talliesOf(event: WorldEvent): string[] {
  if (event.type === 'acted' || event.type === 'tookEffect') return [event.name];
  if (event.type === 'processStarted') return ['process started'];
  if (event.type === 'commitFailed') return ['commit failed'];
  if (event.type === 'processStopped') return [`process stopped: ${event.process.ending?.cause}`];
  return event.type === 'committed' ? ['commit', ...event.changes.flatMap(talliesOfChange)] : [];
}

function talliesOfChange(change: Change): string[] {
  const before = statesOf({ table: change.table, after: change.before } as Change);
  return statesOf(change).filter((state) => !before.includes(state));
}

function statesOf({ table, after }: Change): string[] {
  if (!after) return [];
  switch (table) {
    case 'hosts':
      return [`host ${after.state}`];
    case 'jobs':
      return [
        `job ${after.phase}`,
        ...(isReserving(after) ? ['job reserves hosts'] : []),
        ...(after.refilledAfter ? ['retries refilled'] : []),
        ...(after.reason.endsWith('completion is leader') ? ['job ended with its leader'] : []),
        ...(after.reason.endsWith('makes final') ? ['job failed on a final exit'] : []),
      ];
    case 'pods':
      return POD_STATES.filter(([, holds]) => holds(after)).map(([state]) => state);
    case 'slices':
      return [`slice ${after.state}`];
    case 'pools':
      return after.failure ? ['pool backs off'] : [];
    case 'claims':
      return [
        ...(after.terminating ? ['claim terminating'] : []),
        ...(after.losses.length > 0 ? ['claim lost a pod'] : []),
      ];
    case 'restoreHolds':
    case 'quotas':
    case 'instanceSets':
    case 'tokens':
    case 'secrets':
    case 'scaleGroups':
    case 'loans':
    case 'policies':
    case 'pauses':
      return [];
    case 'incidents':
      return [
        'incident opened',
        `incident ${after.stage}`,
        ...(after.charge ? [`charge ${after.charge}`] : []),
        ...after.faults.map(({ reason }) => `fault ${reason}`),
      ];
  }
}
