import {
  type FaultRecord,
  type FleetView,
  type GangPod,
  hasSucceeded,
  type PodRecord,
  subHealthyChipOf,
  whyDraining,
} from '@muster/fleet';
import { type Cause, causeToMove, involvementOf } from '@muster/health';
import { signalOfExitCode } from '@muster/model';
import { describeCrash, subjectOf } from './wording.ts';

export const FAULTS_KEPT = 10;
/** A clean exit, SIGKILL, SIGTERM, and a pod that never started. The job's own signal is one too. */
const CODES_OF_A_STOP = [0, 137, 143, null];

/** What is wrong with a pod that fills a rank, if anything. Causes outside the program come first. */
export function faultOf(fleet: FleetView, pod: GangPod): FaultRecord | undefined {
  if (hasSucceeded(pod)) return undefined;
  const crashed = pod.exit ? pod.exit.cause === 'exited' : crashOf(fleet, pod) !== undefined;
  const cause = causeToMove(fleet, involvementOf(pod, crashed)) ?? podCause(fleet, pod);
  return cause && faultRecord(fleet, pod, cause);
}

export function drainOf(fleet: FleetView, pod: GangPod): FaultRecord | undefined {
  const message = pod.exit ? null : whyDraining(fleet, pod);
  return message === null ? undefined : faultRecord(fleet, pod, { reason: 'Drained', message });
}

/** `otherwise` is what else says that it ails, if its chips do not. */
export function subHealthOf(fleet: FleetView, pod: GangPod, otherwise?: string): FaultRecord | undefined {
  const chip = subHealthyChipOf(fleet, pod);
  const message = chip ? `chip ${chip.id} of ${pod.host}: ${chip.reason}` : otherwise;
  return message === undefined ? undefined : faultRecord(fleet, pod, { reason: 'SubHealthFault', message });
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

/** The exit code of its crash, if it has had one that counts. */
function crashOf(fleet: FleetView, pod: PodRecord): number | null | undefined {
  if (pod.kind !== 'foreign') return pod.exit?.code;
  // They are its owner's business, unless it asks for retries and has not run out.
  const { spec, foreign } = fleet.jobs.get(pod.owner.uid) ?? {};
  if (!spec?.recovery.retries || foreign?.exhausted) return undefined;
  return pod.exit ? pod.exit.code : pod.crashCode || undefined;
}

function podCause(fleet: FleetView, pod: PodRecord): Cause | undefined {
  if (pod.mustReplace !== null) return { reason: 'PodDeleted', message: `pod ${pod.name}: ${pod.mustReplace}` };
  const code = crashOf(fleet, pod);
  const job = fleet.jobs.get(pod.owner.uid);
  if (code !== undefined) return { reason: 'pod-failed', message: describeCrash(job, pod, code) };
  if (pod.kind === 'foreign' && pod.marked === 'Separate') {
    return { reason: 'RelationFaultSeparate', message: `pod ${pod.name} is labelled fault-type: Separate` };
  }
  const stuck = pod.after.map((id) => fleet.pods.get(id)).find((other) => other?.abandoned && other.state !== 'ended');
  if (stuck && pod.state !== 'running') {
    return {
      reason: 'PredecessorStuck',
      message: `${subjectOf(job, [pod])} cannot start on ${pod.host}: ${stuck.namespace === pod.namespace ? stuck.name : 'a pod of another namespace'} will not end`,
    };
  }
  return undefined;
}
