// The stages of a recovery that differ when the pods are made again by their owner, and not by Muster.
import {
  awaitsRemoval,
  currentPods,
  type ForeignJobRecord,
  foreignPodsOf,
  hasSucceeded,
  type IncidentRecord,
  isForeign,
  type JobRecord,
  noted,
  openIncident,
  type Plan,
  put,
  warn,
  type World,
} from '@muster/fleet';
import { count } from '@muster/model';
import { earlierRounds } from './back-off.ts';
import { faultOf } from './faults.ts';
import { describeIncident } from './wording.ts';

const RESTARTS_KEPT = 10;

/** A recovery takes the group out of `Running`, and a fault during one still counts. */
export function isJudged({ fleet }: World, { id, foreign }: JobRecord): boolean {
  if (!foreign) return true;
  return foreign.seen && foreign.unprotected === null && (foreign.running || openIncident(fleet, id) !== undefined);
}

/** Stands in for placement. Empty while the owner has not done its part. */
export function followOwner(world: World, job: ForeignJobRecord, incident: IncidentRecord | undefined): Plan {
  const { fleet, now } = world;
  const old = foreignPodsOf(fleet, job).filter(awaitsRemoval);
  if (!incident) {
    // An order lapses with its incident, and the pod is judged afresh.
    return old
      .filter(({ kubernetes }) => kubernetes?.deletedAt === null)
      .map((pod) =>
        put('pods', { ...pod, stop: null, trouble: undefined, foreign: { ...pod.foreign, removal: null } }),
      );
  }
  const moveTo = (stage: IncidentRecord['stage'], message: string): Plan => [
    put('incidents', noted(incident, now, message, stage)),
  ];
  const { unprotected, owner } = job.foreign;
  if (unprotected !== null) return moveTo('Interrupted', `no longer protected: ${unprotected}`);
  if (incident.stage === 'AwaitingVerdict') {
    if (job.retriesLeft >= 0) return moveTo('Detected', 'the restart can go ahead');
    return fleet.incidentsByJob.get(job.id).some(({ charge }) => charge === 'Provisional')
      ? []
      : refuse(world, job, incident);
  }
  if (old.length > 0) return [];
  if (incident.stage === 'Stopping')
    return moveTo('Placing', `the old pods are gone; waiting for ${owner.kind} ${owner.name} to replace them`);
  const placed = currentPods(fleet, job).length;
  if (incident.stage !== 'Placing' || placed < job.spec.replicas) return [];
  const attempt = job.attempt + 1;
  return [
    ...moveTo('Starting', `attempt ${attempt}: nodes found for ${count(placed, 'pod')}`),
    put('jobs', { ...job, attempt }),
  ];
}

/** To delete its pods would be to restart it, so they stay. If the kubelet has restarted the container, it runs on. */
function refuse({ fleet, now }: World, job: ForeignJobRecord, incident: IncidentRecord): Plan {
  const reason = `${describeIncident(incident)}; no retries are left`;
  const hasFailed = currentPods(fleet, job).some((pod) => pod.exit && !hasSucceeded(pod));
  const foreign = { ...job.foreign, exhausted: true };
  return [
    put('incidents', noted(incident, now, `${reason}, so its pods are left to their owner`, 'JobFailed')),
    put('jobs', { ...job, phase: hasFailed ? 'Failed' : 'Running', reason, retriesLeft: 0, foreign }),
  ];
}

/** Gives each pod that this pass stopped its reason, and adds the round to the history that is published. */
export function recordRemovals({ fleet, now }: World, job: JobRecord): Plan {
  const incident = isForeign(job) ? openIncident(fleet, job.id) : undefined;
  const [first] = incident?.faults ?? [];
  if (!isForeign(job) || !incident || !first) return [];
  const pods = foreignPodsOf(fleet, job);
  const removed = pods.filter(({ stop, foreign }) => stop !== null && !foreign.left && foreign.removal === null);
  if (removed.length === 0) return [];

  const { total, restarts } = job.foreign.history;
  const faults = incident.faults.map(({ reason, pod, podId, host }) => {
    const known = fleet.pods.get(podId)?.foreign ?? restarts[0]?.faults.find((each) => each.pod === pod);
    return { reason, pod, node: known?.node ?? host, rankIndex: known?.rankIndex ?? '' };
  });
  const history = { total: total + 1, restarts: [{ at: now, faults }, ...restarts].slice(0, RESTARTS_KEPT) };
  const repeat = incident.faults.findLast((fault) => earlierRounds(fleet, job, fault).length > 0);
  const subject = { kind: 'Job', namespace: job.namespace, name: job.name };
  const advice = 'has failed this job before; if its scheduler keeps choosing it, cordon the node with kubectl';
  return [
    ...(repeat ? [warn(subject, 'RepeatedFault', `host ${repeat.host} ${advice}`)] : []),
    ...removed.map((pod) => {
      const { reason } = incident.faults.find(({ podId }) => podId === pod.id) ?? faultOf(fleet, pod) ?? first;
      return put('pods', { ...pod, foreign: { ...pod.foreign, removal: reason } });
    }),
    put('jobs', { ...job, foreign: { ...job.foreign, history } }),
  ];
}
