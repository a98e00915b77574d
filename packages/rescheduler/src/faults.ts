import {
  type ChipFault,
  chipsInUse,
  describeExit,
  type FaultRecord,
  type FleetView,
  hasSucceeded,
  type HostRecord,
  type PodRecord,
  type Witness,
} from '@muster/fleet';
import { type ChipHealth, type FaultReason, LEVELS, signalOfExitCode } from '@muster/model';
import { LINK_DOWN } from './health/ascend-codes.ts';
import { describeCrash, subjectOf } from './wording.ts';

export const FAULTS_KEPT = 10;
/** A clean exit, SIGKILL, SIGTERM, and a pod that never started. The job's own signal is one too. */
const CODES_OF_A_STOP = [0, 137, 143, null];
const CRASHES_WORK: readonly ChipHealth[] = ['Degraded', 'Unhealthy'];

export interface Cause {
  reason: FaultReason;
  message: string;
}

/** What is wrong with a pod that fills a rank, if anything. Causes outside the program come first. */
export function faultOf(fleet: FleetView, pod: PodRecord): FaultRecord | undefined {
  if (hasSucceeded(pod)) return undefined;
  const crashed = pod.exit?.cause === 'exited' || restartedCrashOf(fleet, pod) !== undefined;
  const cause =
    externalCause(fleet, { podId: pod.id, host: pod.host, chips: pod.chips, crashed }) ?? podCause(fleet, pod);
  return cause && faultRecord(fleet, pod, cause);
}

export function faultRecord(
  fleet: FleetView,
  { id, name, rank, host, exit, owner }: PodRecord,
  cause: Cause,
): FaultRecord {
  const template = fleet.jobs.get(owner.uid)?.spec.template;
  return {
    ...cause,
    podId: id,
    pod: name,
    rank,
    ...(template?.processes === 'perChip' && { processes: template.chips }),
    ...(exit?.processRank !== undefined && { processRank: exit.processRank }),
    host,
    exitCode: exit?.code ?? null,
    logTail: exit?.logTail ?? null,
  };
}

/** A peer's crash can be reported before the crash that caused it, whose pod is then only told to stop. */
export function crashedBeforeItsStop(fleet: FleetView, pod: PodRecord | undefined): boolean {
  if (pod?.exit?.cause !== 'exited' || CODES_OF_A_STOP.includes(pod.exit.code)) return false;
  return signalOfExitCode(pod.exit.code) !== fleet.jobs.get(pod.owner.uid)?.spec.recovery.signal;
}

/** A fault in the host, the chips or the connection that the pod had. */
export function externalCause(fleet: FleetView, { podId, host: name, chips, crashed }: Witness): Cause | undefined {
  const host = fleet.hosts.get(name);
  const exit = fleet.pods.get(podId)?.exit;
  // A foreign pod needs no host of Muster's, but does need its node.
  const isForeign = fleet.pods.get(podId)?.foreign !== undefined;
  if (!host) return isForeign ? undefined : { reason: 'NodeUnhealthy', message: `host ${name} was removed` };
  const nodeFault = isForeign || crashed ? nodeFaultOf(host, crashed) : undefined;
  if (nodeFault) return { reason: 'NodeUnhealthy', message: nodeFault };
  // A foreign pod runs as well without the agent, so only its node's state counts.
  if (host.state === 'Lost' && !isForeign)
    return { reason: 'NodeUnhealthy', message: `host ${name} is lost: ${host.reason}` };
  if (host.slice?.fault) return { reason: 'NodeUnhealthy', message: host.slice.fault };
  if (exit?.cause === 'vanished') {
    const what =
      exit.code === null ? 'restarted or lost the pod' : `was shutting down when the pod ${describeExit(exit)}`;
    return { reason: 'NodeUnhealthy', message: `host ${name} ${what}` };
  }

  // A degraded host or chip keeps its work, but takes the blame if that work crashes.
  const check = host.conditions.find(
    ({ severity, blameless }) => severity === 'Failed' || (crashed && severity === 'Degraded' && !blameless),
  );
  if (check)
    return { reason: 'NodeUnhealthy', message: `host ${name} fails its ${check.name} check: ${check.message}` };
  const chip = chipsInUse(host, chips).find(
    ({ health }) => health === 'Unhealthy' || (crashed && health === 'Degraded'),
  );
  if (chip && host.judged) {
    return {
      reason: 'CardUnhealthy',
      message: `${chip.simulated ? 'simulated ' : ''}chip ${chip.id} of ${name}: ${chip.reason}`,
    };
  }
  if (exit?.cause === 'disconnected') {
    return { reason: 'Disconnected', message: `host ${name} stopped the pod on losing the coordinator` };
  }
  return undefined;
}

/** A fault that had come and gone in a chip of the pod, at `since` or later, by the time that its crash was known. */
export function passedCause(fleet: FleetView, { podId, host: name, chips }: Witness, since: number): Cause | undefined {
  const host = fleet.hosts.get(name);
  const earliest = Math.max(since, (fleet.pods.get(podId)?.createdAt ?? since) + 1);
  const explains = ({ code, level, clearedAt }: ChipFault): boolean =>
    clearedAt !== null && clearedAt >= earliest && code !== LINK_DOWN && CRASHES_WORK.includes(LEVELS[level].health);
  for (const { id, faults } of host ? chipsInUse(host, chips) : []) {
    const fault = faults.find(explains);
    if (fault) return { reason: 'CardUnhealthy', message: `chip ${id} of ${name} had ${fault.code} at the time` };
  }
  return undefined;
}

/** A link that is down moves nothing by itself, but any rank of the gang may be the one to crash or hang from it. */
export function linkCause(fleet: FleetView, witnesses: readonly Witness[]): Cause | undefined {
  if (witnesses.length < 2) return undefined;
  for (const { host: name, chips } of witnesses) {
    const host = fleet.hosts.get(name);
    const chip = host && chipsInUse(host, chips).find(({ networkHealthy }) => !networkHealthy);
    if (chip) return { reason: 'CardUnhealthy', message: `chip ${chip.id} of ${name} has lost its link` };
  }
  return undefined;
}

function nodeFaultOf({ nodeWord }: HostRecord, crashed: boolean): string | undefined {
  if (!nodeWord) return undefined;
  const { name, state, switchFailed } = nodeWord;
  if (state === 'Suspect' ? crashed : state !== 'Ready')
    return `node ${name} is ${state === 'Gone' ? 'gone' : 'not ready'}`;
  return switchFailed ? `the switch of node ${name} is unhealthy` : undefined;
}

/** A foreign job's crashes are its owner's business, unless it asks for retries and has not run out. */
function countsCrashes(fleet: FleetView, { owner }: PodRecord): boolean {
  const job = fleet.jobs.get(owner.uid);
  return !job?.foreign || (job.spec.recovery.retries > 0 && !job.foreign.exhausted);
}

function restartedCrashOf(fleet: FleetView, pod: PodRecord): number | undefined {
  const code = pod.foreign?.crashCode;
  return code && countsCrashes(fleet, pod) ? code : undefined;
}

function podCause(fleet: FleetView, pod: PodRecord): Cause | undefined {
  if (pod.doomed !== null) return { reason: 'PodDeleted', message: `pod ${pod.name}: ${pod.doomed}` };
  const code = pod.exit && countsCrashes(fleet, pod) ? pod.exit.code : restartedCrashOf(fleet, pod);
  const job = fleet.jobs.get(pod.owner.uid);
  if (code !== undefined) return { reason: 'pod-failed', message: describeCrash(job, pod, code) };
  if (pod.foreign?.marked === 'Separate') {
    return { reason: 'RelationFaultSeparate', message: `pod ${pod.name} is labelled fault-type: Separate` };
  }
  const stuck = pod.after.map((id) => fleet.pods.get(id)).find((other) => other?.abandoned && other.state !== 'ended');
  if (stuck && pod.state !== 'running') {
    return {
      reason: 'PredecessorStuck',
      message: `${subjectOf(job, [pod])} cannot start on ${pod.host}: ${stuck.namespace === pod.namespace ? stuck.name : `a pod of namespace ${stuck.namespace}`} will not end`,
    };
  }
  return undefined;
}
