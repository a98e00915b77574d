import {
  type ChipFault,
  chipsInUse,
  describeExit,
  ENDED_SINCE_BACKUP,
  type FleetView,
  type ForeignPod,
  type HostRecord,
  type InvolvedPod,
  isOnlyPartitioned,
  type PodRecord,
  withoutSparedParts,
} from '@muster/fleet';
import { checkNameOf, type ChipHealth, type FaultReason, LEVELS } from '@muster/model';
import { LINK_DOWN } from './ascend-codes.ts';

const CRASHES_WORK: readonly ChipHealth[] = ['Degraded', 'Unhealthy'];

/** A program that is thawed finds its timeouts over and its connections gone. */
const THAW_SHOWS_WITHIN_MS = 30_000;

export interface Cause {
  reason: FaultReason;
  message: string;
}

export function involvementOf({ id, host, chips }: PodRecord, crashed: boolean): InvolvedPod {
  return { podId: id, host, chips, crashed };
}

/** A fault in the host, the chips or the connection that the pod had. */
export function externalCause(fleet: FleetView, involved: InvolvedPod): Cause | undefined {
  return causeOn(fleet, fleet.hosts.get(involved.host), involved);
}

/** The same, but what the breaker holds back only explains a crash, and ends no pod that still runs. */
export function causeToMove(fleet: FleetView, involved: InvolvedPod): Cause | undefined {
  const host = fleet.hosts.get(involved.host);
  return causeOn(fleet, host && !involved.crashed ? withoutSparedParts(host) : host, involved);
}

function causeOn(
  fleet: FleetView,
  host: HostRecord | undefined,
  { podId, host: name, chips, crashed }: InvolvedPod,
): Cause | undefined {
  const pod = fleet.pods.get(podId);
  const exit = pod?.exit;
  const hostFault = pod?.kind === 'foreign' ? nodeFaultUnder(pod, host, crashed) : hostFaultOf(name, host, crashed);
  if (hostFault) return { reason: 'NodeUnhealthy', message: hostFault };
  if (!host) return undefined;
  if (host.slice?.fault) return { reason: 'NodeUnhealthy', message: host.slice.fault };
  if (exit?.hostFault !== undefined)
    return { reason: 'NodeUnhealthy', message: `host ${name} could not start the pod: ${exit.hostFault}` };
  if (crashed && pod?.folderLost) return { reason: 'NodeUnhealthy', message: `host ${name} lost the pod's folder` };
  if (exit?.cause === 'vanished' && pod?.mustReplace !== ENDED_SINCE_BACKUP) {
    const what =
      exit.code === null ? 'restarted or lost the pod' : `was shutting down when the pod ${describeExit(exit)}`;
    return { reason: 'NodeUnhealthy', message: `host ${name} ${what}` };
  }

  // A degraded host or chip keeps its work, but takes the blame if that work crashes.
  const check = host.conditions.find(
    ({ severity, blameless }) => severity === 'Failed' || (crashed && severity === 'Degraded' && !blameless),
  );
  if (check)
    return { reason: 'NodeUnhealthy', message: `host ${name} fails its ${checkNameOf(check)} check: ${check.message}` };
  const chip = chipsInUse(host, chips, pod).find(
    (each) => each.health === 'Unhealthy' || (crashed && each.health === 'Degraded' && !isOnlyPartitioned(each)),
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
export function passedCause(
  fleet: FleetView,
  { podId, host: name, chips }: InvolvedPod,
  since: number,
): Cause | undefined {
  const host = fleet.hosts.get(name);
  const pod = fleet.pods.get(podId);
  // A foreign pod may be much older than its record.
  const earliest = pod?.kind === 'foreign' ? since : Math.max(since, (pod?.createdAt ?? since) + 1);
  const explains = ({ code, level, clearedAt }: ChipFault): boolean =>
    clearedAt !== null && clearedAt >= earliest && code !== LINK_DOWN && CRASHES_WORK.includes(LEVELS[level].health);
  for (const { id, faults } of host ? chipsInUse(host, chips, pod) : []) {
    const fault = faults.find(explains);
    if (fault) return { reason: 'CardUnhealthy', message: `chip ${id} of ${name} had ${fault.code} at the time` };
  }
  return undefined;
}

/** A freeze, or a link that is down, moves nothing by itself, but any rank of the gang may crash or hang from it `at` that time. */
export function linkCause(fleet: FleetView, involved: readonly InvolvedPod[], at: number): Cause | undefined {
  for (const { podId, host: name } of involved) {
    const { frozenUntil = -Infinity } = fleet.hosts.get(name) ?? {};
    const pod = fleet.pods.get(podId);
    const ranThen = pod !== undefined && frozenUntil > pod.createdAt && frozenUntil <= (pod.exitedAt ?? Infinity);
    if (pod?.freezes && ranThen && at - frozenUntil <= THAW_SHOWS_WITHIN_MS)
      return { reason: 'Disconnected', message: `host ${name} had frozen its pods for lack of a lease` };
  }
  if (involved.length < 2) return undefined;
  for (const { podId, host: name, chips } of involved) {
    const host = fleet.hosts.get(name);
    const chip = host && chipsInUse(host, chips, fleet.pods.get(podId)).find(({ networkHealthy }) => !networkHealthy);
    if (chip) return { reason: 'CardUnhealthy', message: `chip ${chip.id} of ${name} has lost its link` };
  }
  return undefined;
}

function hostFaultOf(name: string, host: HostRecord | undefined, crashed: boolean): string | undefined {
  if (!host) return `host ${name} was removed`;
  const nodeFault = crashed ? nodeFaultOf(host, crashed) : undefined;
  return nodeFault ?? (host.state === 'Lost' ? `host ${name} is lost: ${host.reason}` : undefined);
}

/** A foreign pod runs as well without a host of Muster's or its agent, so only its node's state counts. */
function nodeFaultUnder(pod: ForeignPod, host: HostRecord | undefined, crashed: boolean): string | undefined {
  if (host) return nodeFaultOf(host, crashed);
  return pod.exit?.cause === 'vanished' ? `node ${pod.host} restarted or lost the pod` : undefined;
}

function nodeFaultOf({ nodeStatus }: HostRecord, crashed: boolean): string | undefined {
  if (!nodeStatus) return undefined;
  const { name, state, switchFailed } = nodeStatus;
  if (state === 'Suspect' ? crashed : state !== 'Ready')
    return `node ${name} is ${state === 'Gone' ? 'gone' : 'not ready'}`;
  return switchFailed ? `the switch of node ${name} is unhealthy` : undefined;
}
