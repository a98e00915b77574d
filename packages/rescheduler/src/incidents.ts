// How an incident's record is made up, and how long it stays open.
import { type FaultRecord, type IncidentRecord, isExternal, type JobRecord, newId, type World } from '@muster/fleet';
import { FAULTS_KEPT } from './faults.ts';
import { withLeaver } from './finished-ranks.ts';

/** How long past its grace period and back-off an incident stays open. */
const EXPIRE_AFTER_MS = 300_000;

export function expiryOf({ spec }: JobRecord, { openedAt, backOffMs = 0 }: IncidentRecord): number {
  return openedAt + spec.recovery.graceSeconds * 1000 + backOffMs + EXPIRE_AFTER_MS;
}
export function newIncident({ now, random }: World, job: JobRecord): IncidentRecord {
  return {
    id: newId(random),
    jobId: job.id,
    jobName: job.name,
    namespace: job.namespace,
    number: job.incidentCount + 1,
    attempt: job.attempt,
    openedAt: now,
    stage: 'Detected',
    stageSince: now,
    scope: job.spec.recovery.restart === 'pod' ? 'pod' : 'job',
    mode: null,
    faults: [],
    faultyPodIds: [],
    external: false,
    charge: null,
    involved: [],
    timeline: [],
    recoveredAt: null,
  };
}

export function withFaults(
  world: World,
  job: JobRecord,
  incident: IncidentRecord,
  faults: FaultRecord[],
): IncidentRecord {
  // The other ranks were started with rank 0's address, so they cannot outlive it.
  const isMaster = ({ podId, rank }: FaultRecord): boolean => {
    const pod = world.fleet.pods.get(podId);
    return pod?.kind === 'foreign' ? pod.master : rank === 0;
  };
  const losesMaster = job.spec.recovery.widen && faults.some(isMaster);
  const onlySubHealth = [...incident.faults, ...faults].every(({ reason }) => reason === 'SubHealthFault');
  const subHealthMode = job.spec.recovery.onSubHealth === 'graceExit' ? 'grace' : 'force';
  return withLeaver(world, job, {
    ...incident,
    scope: losesMaster ? 'job' : incident.scope,
    mode: onlySubHealth ? subHealthMode : null,
    faults: firstFew([...incident.faults, ...faults]),
    faultyPodIds: [...incident.faultyPodIds, ...faults.map(({ podId }) => podId)],
    external: incident.external || faults.some(isExternal),
  });
}

/** A cause outside the program is kept, however many crashes were seen before it. */
function firstFew(faults: FaultRecord[]): FaultRecord[] {
  const late = faults.findIndex(isExternal) >= FAULTS_KEPT ? faults.find(isExternal) : undefined;
  return late ? [...faults.slice(0, FAULTS_KEPT - 1), late] : faults.slice(0, FAULTS_KEPT);
}
