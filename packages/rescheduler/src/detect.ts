import {
  currentPods,
  type FaultRecord,
  hasLeft,
  type IncidentRecord,
  type JobRecord,
  lookAgain,
  newId,
  noted,
  openIncident,
  type Plan,
  put,
  type World,
  isExternal,
} from '@muster/fleet';
import { backOffUntil } from './back-off.ts';
import { faultOf, FAULTS_KEPT } from './faults.ts';
import { withLeaver } from './finished-ranks.ts';
import { isJudged } from './foreign.ts';
import { leaderAwaitedUntil } from './leader.ts';
import { hungRanks, plannedMoves } from './moves.ts';
import { describeFaults, describeIncident } from './wording.ts';

/** Records the job's faulty pods in an incident. Stopping them is the next step's work. */
export function detect(world: World, job: JobRecord): Plan {
  if (!isJudged(world, job)) return [];
  const { fleet, now } = world;
  const open = openIncident(fleet, job.id);
  const pods = currentPods(fleet, job);
  const hung = hungRanks(world, job, pods);
  const known = new Set(open?.faultyPodIds);
  // A crash may have waited, for its leader or for the end of a pause, and still comes before those that it caused.
  const seenAt = ({ podId }: FaultRecord): number => fleet.pods.get(podId)?.exitedAt ?? now;
  // A pod's first reason is its only one.
  const faults = [
    ...pods.flatMap((pod) => faultOf(fleet, pod) ?? []).sort((a, b) => seenAt(a) - seenAt(b)),
    ...(hasLeft(job, now) ? plannedMoves(world, job, pods) : []),
    ...hung.faults,
  ].filter(({ podId }) => !known.has(podId) && known.add(podId));
  if (faults.length === 0) return hung.dueAt === undefined ? [] : [lookAgain(job.id, hung.dueAt)];
  const notBefore = Math.max(backOffUntil(fleet, job, faults), leaderAwaitedUntil(fleet, job, faults));
  if (now < notBefore) return [lookAgain(job.id, notBefore)];

  // A fault in a replacement is a new incident, or a program that crashes at start would restart for free for ever.
  const survivedOpen = ({ podId }: FaultRecord): boolean =>
    (fleet.pods.get(podId)?.attempt ?? 0) <= (open?.attempt ?? 0);
  if (open && (open.stage !== 'Starting' || faults.every(survivedOpen))) {
    return [put('incidents', withFaults(world, open, job, faults)), put('jobs', { ...job, queued: false })];
  }
  const incident = withFaults(world, newIncident(world, job), job, faults);
  return [
    ...(open
      ? [put('incidents', noted(open, now, 'another fault came before every rank was ready', 'Interrupted'))]
      : []),
    put('incidents', incident),
    put('jobs', { ...job, queued: false, incidentCount: incident.number }),
  ];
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
    witnesses: [],
    timeline: [],
    recoveredAt: null,
  };
}

function withFaults(world: World, incident: IncidentRecord, job: JobRecord, faults: FaultRecord[]): IncidentRecord {
  const { fleet, now } = world;
  // The other ranks were started with rank 0's address, so they cannot outlive it.
  const isMaster = ({ podId, rank }: FaultRecord): boolean => fleet.pods.get(podId)?.foreign?.master ?? rank === 0;
  const losesMaster = job.spec.recovery.widen && faults.some(isMaster);
  const onlySubHealth = [...incident.faults, ...faults].every(({ reason }) => reason === 'SubHealthFault');
  const subHealthMode = job.spec.recovery.onSubHealth === 'graceExit' ? 'grace' : 'force';
  const found = withLeaver(world, job, {
    ...incident,
    scope: losesMaster ? 'job' : incident.scope,
    mode: onlySubHealth ? subHealthMode : null,
    faults: firstFew([...incident.faults, ...faults]),
    faultyPodIds: [...incident.faultyPodIds, ...faults.map(({ podId }) => podId)],
    external: incident.external || faults.some(isExternal),
  });
  return noted(found, now, incident.faults.length === 0 ? describeIncident(found) : describeFaults(faults), 'Detected');
}

/** A cause outside the program is kept, however many crashes were seen before it. */
function firstFew(faults: FaultRecord[]): FaultRecord[] {
  const late = faults.findIndex(isExternal) >= FAULTS_KEPT ? faults.find(isExternal) : undefined;
  return late ? [...faults.slice(0, FAULTS_KEPT - 1), late] : faults.slice(0, FAULTS_KEPT);
}
