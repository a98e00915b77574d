import { count } from '@muster/model';
import type { FleetView } from '../fleet.ts';
import { Gang } from '../indexes/gangs.ts';
import { qualifiedName } from '../names.ts';
import type { IncidentRecord } from '../records/incidents.ts';
import type { InstanceJob, JobRecord } from '../records/jobs.ts';
import type { GangPod, PodRecord, UnknownPod } from '../records/pods.ts';
import { agentLevelFor, isAgentTooOld, runtimeOf, type Workload } from '../runtimes.ts';

export function gangOf(fleet: FleetView, job: JobRecord): Gang {
  return new Gang(fleet.gangs, job);
}

/** The pods that fill the job's ranks, by rank. */
export function currentPods(fleet: FleetView, job: JobRecord): GangPod[] {
  return fleet.gangs.current.get(job.id).sort((a, b) => a.rank - b.rank);
}

/** The job in which the pod has or had a rank. */
export function jobOfRank(fleet: FleetView, pod: PodRecord): JobRecord | undefined {
  return pod.owner.kind === 'Job' ? fleet.jobs.get(pod.owner.uid) : undefined;
}

/** The job's kept incidents, newest first. */
export function historyOf(fleet: FleetView, jobId: string): IncidentRecord[] {
  return fleet.incidentsByJob.get(jobId).sort((a, b) => b.number - a.number);
}

/** A job has at most one. */
export function openIncident(fleet: FleetView, jobId: string): IncidentRecord | undefined {
  return fleet.openIncidentsByJob.first(jobId);
}

/** By index. */
export function instancesOf(fleet: FleetView, setId: string): InstanceJob[] {
  return (fleet.jobsBySet.get(setId) as InstanceJob[]).sort((a, b) => a.instance.index - b.instance.index);
}

export function isServing(fleet: FleetView, job: InstanceJob): boolean {
  const gang = gangOf(fleet, job);
  return job.phase === 'Running' && job.instance.leavingSince === null && gang.count('ready') === gang.count('current');
}

/** The pods of earlier jobs of its name that have to end before it starts. */
export function podsHoldingName(fleet: FleetView, job: JobRecord): PodRecord[] {
  return job.attempt > 0
    ? []
    : fleet.endingByJobName.get(qualifiedName(job)).filter(({ owner }) => owner.uid !== job.id);
}

/** By name, since a job that was applied again has a new UID. */
export function unknownPodsOf(fleet: FleetView, job: JobRecord): UnknownPod[] {
  return fleet.unknownByJobName.get(qualifiedName(job));
}

/** Worded to follow "upgrade"; undefined if no host's agent is too old. */
export function oldAgentsOf(fleet: FleetView, workload?: Workload): string | undefined {
  const lacks = [
    ['process', 'processes: perChip and recovery.signal'],
    ['kubernetes', 'upload, secretEnv and progress on Kubernetes'],
  ] as const;
  const parts = lacks.flatMap(([runtime, what]) => {
    if (workload && agentLevelFor(workload, runtime) === 1) return [];
    const { length } = [...fleet.hosts.values()].filter(
      (host) => runtimeOf(host) === runtime && isAgentTooOld(host, workload),
    );
    return length > 0 ? `${count(length, 'agent')} too old for ${what}` : [];
  });
  return parts.join(', and ') || undefined;
}
