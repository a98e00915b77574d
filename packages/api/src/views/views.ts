// Stored records as the API shows them.
import {
  currentPods,
  describeExit,
  type FleetView,
  type ForeignJob,
  gangOf,
  grantOf,
  hasEnded,
  hasSucceeded,
  holdsUpName,
  isCurrent,
  isEarlyPod,
  isWarm,
  type JobRecord,
  type Launch,
  needsReplacing,
  NO_LAUNCH,
  oldestFirst,
  type PodRecord,
  type PolicyRecord,
  type QuotaRecord,
  reasonOf,
  timeOf,
} from '@muster/fleet';
import {
  type HealthPolicy,
  type Job,
  type NamedPod,
  type Pod,
  type PodStatus,
  type Pool,
  type Quota,
  signalOfExitCode,
  WHOLE_CHIP,
} from '@muster/model';
import { envelope } from './envelope.ts';

export function jobView(fleet: FleetView, job: JobRecord): Job {
  const { spec, phase, attempt } = job;
  const latest = job.foreign ? currentPods(fleet, job) : gangOf(fleet, job).latest();
  const pods = latest.filter((pod) => isCurrent(pod) || hasEnded(job));
  const spares = fleet.sparesByJob
    .get(job.id)
    .filter((pod) => !needsReplacing(pod))
    .sort(oldestFirst);
  const successors = fleet.successorsByJob.get(job.id);
  const launch = job.spareLaunch ?? NO_LAUNCH;
  return {
    ...envelope('Job', job),
    spec,
    status: {
      phase,
      reason: withTrouble(fleet, 'Job', job.id, reasonOf(fleet, job)),
      attempt,
      retriesLeft: Math.max(job.retriesLeft, 0),
      ...(job.foreign && { foreign: foreignView(job.foreign) }),
      incidents: job.incidentCount,
      victims: [...(job.victims ?? [])],
      pods: pods.map((pod) => namedPodView(fleet, pod)),
      spares: spares.map((pod) => namedPodView(fleet, pod)),
      successors: { total: successors.length, waiting: successors.filter(isWarm).length },
      sparesReason: withTrouble(fleet, 'Spares', job.id, launch.reason),
      lastSpareFailure: failureView(launch),
    },
  };
}

function foreignView({ owner, annotates, seen, unprotected, chips, controlled }: ForeignJob): Job['status']['foreign'] {
  return { owner, annotates, unprotected: unprotected ?? (seen ? null : 'waiting for Kubernetes'), chips, controlled };
}

/** An owner's reason, with what keeps its runtime from starting or stopping its pods. */
export function withTrouble(
  fleet: FleetView,
  kind: PodRecord['owner']['kind'],
  ownerId: string,
  reason: string,
): string {
  const [first, ...others] = fleet.troubledByOwner.get(ownerId).filter(({ owner }) => owner.kind === kind);
  const more = others.length > 0 ? ` (and ${others.length} more)` : '';
  return [reason, first && `pod ${first.name}${more}: ${first.trouble}`].filter(Boolean).join('; ');
}

export function failureView({ failure }: Launch): Pool['status']['lastFailure'] {
  return failure && { at: timeOf(failure.at), pod: failure.pod, message: failure.message, logTail: failure.logTail };
}

export function namedPodView(fleet: FleetView, pod: PodRecord): NamedPod {
  return { name: pod.name, ...podStatus(fleet, pod) };
}

export function podView(fleet: FleetView, pod: PodRecord): Pod {
  return {
    ...envelope('Pod', pod),
    spec: {
      owner: pod.owner,
      claim: grantOf(pod)?.claimName ?? null,
      instanceSet: (pod.kind === 'rank' && pod.instanceSet) || null,
    },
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
function podReason(pod: PodRecord): string {
  const { stop, exit } = pod;
  const reason = stop?.reason ?? (isEarlyPod(pod) ? pod.evicted : undefined) ?? pod.placement;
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

export function quotaView(fleet: FleetView, quota: QuotaRecord): Quota {
  const { id, spec } = quota;
  const used = fleet.chipsByNamespace.of(id);
  return {
    ...envelope('Quota', quota),
    spec,
    status: { used: used / WHOLE_CHIP, borrowed: Math.max(used - spec.chips * WHOLE_CHIP, 0) / WHOLE_CHIP },
  };
}

export function policyView(policy: PolicyRecord): HealthPolicy {
  return { ...envelope('HealthPolicy', policy), spec: policy.spec };
}
