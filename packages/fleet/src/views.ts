// Stored records as the API shows them.
import {
  API_VERSION,
  type Host,
  type Incident,
  type Job,
  type NamedPod,
  type Pod,
  type PodStatus,
  type Pool,
  signalOfExitCode,
} from '@muster/model';
import { describeExit } from './exits.ts';
import type { FleetView } from './fleet.ts';
import type { ForeignJob } from './foreign.ts';
import { holdsUpName } from './namesakes.ts';
import { hostCareView } from './health-views.ts';
import { healthOf, isSchedulable, labelsOf } from './hosts.ts';
import { currentPods, hasEnded, reasonOf } from './jobs.ts';
import { oldestFirst } from './names.ts';
import { hasSucceeded, isCurrent, latestByRank } from './pods.ts';
import { isWarm, podsStanding } from './pools.ts';
import type { HostRecord, IncidentRecord, JobRecord, PodRecord, PoolRecord } from './records.ts';
import { whyNodeUnschedulable } from './runtimes.ts';
import { timeOf } from './time.ts';

export function metadataOf(
  record: Pick<JobRecord, 'id' | 'name' | 'namespace' | 'labels' | 'createdAt'>,
): Job['metadata'] {
  const { id, name, namespace, labels, createdAt } = record;
  return { name, namespace, labels, uid: id, createdAt: timeOf(createdAt) };
}

export function jobView(fleet: FleetView, job: JobRecord): Job {
  const { spec, phase, attempt } = job;
  const pods = (job.foreign ? currentPods(fleet, job) : [...latestByRank(fleet.podsByOwner.get(job.id)).values()])
    .filter((pod) => isCurrent(pod) || hasEnded(job))
    .sort((a, b) => a.rank - b.rank);
  const [pool] = fleet.poolsByJob.get(job.id);
  const spares = pool ? podsStanding(fleet, pool, 'warm', 'cold').sort(oldestFirst) : [];
  const successors = pool ? podsStanding(fleet, pool, 'successor') : [];
  return {
    apiVersion: API_VERSION,
    kind: 'Job',
    metadata: metadataOf(job),
    spec,
    status: {
      phase,
      reason: withTrouble(fleet, job.id, reasonOf(job)),
      attempt,
      retriesLeft: Math.max(job.retriesLeft, 0),
      ...(job.foreign && { foreign: foreignView(job.foreign) }),
      incidents: job.incidentCount,
      victims: [...(job.victims ?? [])],
      pods: pods.map((pod) => namedPodView(fleet, pod)),
      spares: spares.map((pod) => namedPodView(fleet, pod)),
      successors: { total: successors.length, waiting: successors.filter(isWarm).length },
      sparesReason: pool ? withTrouble(fleet, pool.id, pool.reason) : '',
      lastSpareFailure: pool ? failureView(pool) : null,
    },
  };
}

function foreignView({ owner, annotates, seen, unprotected }: ForeignJob): Job['status']['foreign'] {
  return { owner, annotates, unprotected: unprotected ?? (seen ? null : 'waiting for Kubernetes') };
}

/** An owner's reason, with what keeps its runtime from starting or stopping its pods. */
export function withTrouble(fleet: FleetView, ownerId: string, reason: string): string {
  const [first, ...others] = fleet.troubledByOwner.get(ownerId);
  const more = others.length > 0 ? ` (and ${others.length} more)` : '';
  return [reason, first && `pod ${first.name}${more}: ${first.trouble}`].filter(Boolean).join('; ');
}

export function failureView({ failure }: PoolRecord): Pool['status']['lastFailure'] {
  return failure && { at: timeOf(failure.at), pod: failure.pod, message: failure.message, logTail: failure.logTail };
}

export function namedPodView(fleet: FleetView, pod: PodRecord): NamedPod {
  return { name: pod.name, ...podStatus(fleet, pod) };
}

export function podView(fleet: FleetView, pod: PodRecord): Pod {
  return {
    apiVersion: API_VERSION,
    kind: 'Pod',
    metadata: metadataOf({ labels: {}, ...pod }),
    spec: { owner: pod.owner, claim: pod.holder?.claimName ?? null, instanceSet: pod.instanceSet ?? null },
    status: podStatus(fleet, pod),
  };
}

function podStatus(fleet: FleetView, pod: PodRecord): PodStatus {
  const { rank, attempt, host, address, port, chips } = pod;
  return {
    phase: podPhase(pod),
    reason: pod.trouble ?? podReason(pod),
    ...(pod.abandoned && holdsUpName(pod) && { holdsName: true }),
    ready: pod.ready && pod.stop === null,
    rank,
    attempt,
    host,
    address,
    port,
    ports: { main: port, ...pod.namedPorts },
    chips,
    simulated: fleet.hosts.get(host)?.chips.some(({ id, simulated }) => simulated && chips.includes(id)) ?? false,
    exitCode: pod.exit?.code ?? null,
  };
}

/** Why it was stopped or else placed, with how it ended where its phase and exit code would not tell. */
function podReason({ stop, exit, evicted, placement }: PodRecord): string {
  const reason = stop?.reason ?? evicted ?? placement;
  if (stop?.outOfGrace) return `${reason}; killed before it finished, as its grace ran out`;
  if (exit?.cause !== 'exited' || stop?.interrupted || !signalOfExitCode(exit.code)) return reason;
  return reason.includes(describeExit(exit)) ? reason : `${reason}; it ${describeExit(exit)}`;
}

function podPhase(pod: PodRecord): PodStatus['phase'] {
  if (pod.state === 'ended') {
    if (pod.stop?.interrupted) return 'Stopped';
    return hasSucceeded(pod) ? 'Succeeded' : 'Failed';
  }
  if (pod.stop) return pod.abandoned ? 'Abandoned' : 'Stopping';
  if (pod.state === 'waiting') return 'Waiting';
  return pod.state === 'running' ? 'Running' : 'Pending';
}

export function hostView(fleet: FleetView, host: HostRecord): Host {
  const { state, reason, probeError, facts } = host;
  const usage = fleet.capacity.usage(host.id);
  return {
    apiVersion: API_VERSION,
    kind: 'Host',
    metadata: { name: host.id, labels: host.labels, uid: host.uid, createdAt: timeOf(host.createdAt) },
    status: {
      state,
      reason: [reason, whyNodeUnschedulable(host)].filter(Boolean).join('; '),
      health: healthOf(host),
      schedulable: isSchedulable(host),
      probeError,
      connected: host.connected,
      address: facts.address,
      ssh: host.ssh ?? null,
      bootId: facts.bootId ?? null,
      agentVersion: facts.agentVersion,
      containers: facts.containers ?? null,
      labels: labelsOf(host),
      // A successor waiting for its predecessor's share is not a second use of it.
      milliCpu: { total: facts.milliCpu, allocated: Math.min(usage.milliCpu, facts.milliCpu) },
      memoryMiB: { total: facts.memoryMiB, allocated: Math.min(usage.memoryMiB, facts.memoryMiB) },
      ...hostCareView(fleet, host),
    },
  };
}

export function incidentName({ jobName, number }: IncidentRecord): string {
  return `${jobName}-${number}`;
}

export function incidentView(incident: IncidentRecord): Incident {
  const { namespace, number, attempt, stage, scope, charge, openedAt, recoveredAt, killed, backOffMs = 0 } = incident;
  return {
    apiVersion: API_VERSION,
    kind: 'Incident',
    metadata: { name: incidentName(incident), namespace, labels: {}, uid: incident.id, createdAt: timeOf(openedAt) },
    spec: { job: incident.jobName, jobUid: incident.jobId, number, attempt },
    status: {
      stage,
      scope,
      charge: charge ?? 'Free',
      faults: incident.faults.map(({ podId: _podId, ...fault }) => fault),
      ...(killed && { killed: { at: timeOf(killed.at), ranks: [...killed.ranks], message: killed.message } }),
      ...(stage === 'BackingOff' && { backOffUntil: timeOf(openedAt + backOffMs) }),
      timeline: incident.timeline.map((line) => ({ ...line, at: timeOf(line.at) })),
      recoveryMs: recoveredAt === null ? null : Math.round(recoveredAt - openedAt),
    },
  };
}
