import {
  type AgentHome,
  type ChipEvent,
  type Host,
  HOST_NAME_LABEL,
  type HostCondition,
  type HostFacts,
  type HostState,
  type Labels,
  LENT_BY_LABEL,
  SUPER_POD_LABEL,
} from '@muster/model';
import type { Subject } from '../events.ts';
import { type ChipRecord, isOffered } from './chips.ts';
import type { Condemnation, Cordon, HostTask, Strike } from './health.ts';
import type { NodeRecord, NodeStatus, OtherPod } from './kubernetes.ts';
import { foundChipsOf, type PodRecord } from './pods.ts';
import type { SliceMembership } from './slices.ts';
import type { Term } from './terms.ts';

export interface HostRecord {
  /** The host's name. */
  readonly id: string;
  readonly uid: string;
  readonly createdAt: number;
  readonly credentialHash: string;
  /** It came from a backup, and may have been deleted since. It gets no new work until it is confirmed. */
  readonly unconfirmed?: true | undefined;
  /** Set by the operator; they win over the agent's. */
  readonly labels: Labels;
  readonly facts: HostFacts;
  readonly home?: AgentHome | undefined;
  /** The latest agent from another home to be turned away. */
  readonly refusedCopy?: { readonly at: number; readonly from: string; readonly message: string } | undefined;
  /** When its pods' folders were last found to have been deleted. */
  readonly podsLostAt?: number;
  /** When its agent last told of a new boot. */
  readonly rebootedAt?: number;
  /** The latest of `streak` pods in a row that it could not start. While `paused`, it takes no work. */
  readonly startFailure?:
    { readonly reason: string; readonly streak: number; readonly paused: boolean; readonly until: number } | undefined;
  /** As `[user@]host[:port]`, if it was added over SSH. */
  readonly ssh?: string;
  readonly slice?: SliceMembership | undefined;
  readonly state: HostState;
  readonly reason: string;
  readonly connected: boolean;
  /** An operator has said that it is really down, and it has not been heard since. */
  readonly confirmedDown?: boolean | undefined;
  /** All that its agent may be relying on, oldest first. */
  readonly terms?: readonly Term[];
  /** When it last said that its pods had been frozen. */
  readonly frozenUntil?: number;
  readonly probeError: string | null;
  /** On Kubernetes, once this coordinator has looked at the cluster. */
  readonly node?: NodeRecord | undefined;
  /** Their chips are among those taken on its node, but a restart does not forget them. */
  readonly otherPods?: readonly OtherPod[] | undefined;
  /** It only stands for a Kubernetes node, and takes no work. */
  readonly agentless?: boolean;
  readonly nodeStatus?: NodeStatus;
  /** Why the device plugin's latest report cannot be read. */
  readonly pluginProblem?: string;
  readonly conditions: readonly HostCondition[];
  /** The `releaseId`s of conditions that an operator has released, and that the agent still reported last time. */
  readonly releasedConditions?: readonly string[] | undefined;
  readonly chips: readonly ChipRecord[];
  /** False from a change in the chips' facts until their health has been judged again. */
  readonly judged: boolean;
  /** One-off faults that are yet to be judged, and the ids of all that the agent last reported. */
  readonly newEvents: readonly ChipEvent[];
  readonly seenEventIds: readonly string[];
  readonly cordon: Cordon | null;
  /** As last judged, such as `chip 3`. */
  readonly failedParts: readonly string[];
  readonly condemnations?: readonly Condemnation[];
  readonly strikes: readonly Strike[];
  readonly probation: { readonly since: number; readonly reason: string } | null;
  readonly quarantine: { readonly since: number; readonly reason: string } | null;
  /** One of its chips needs a reset, and the policy has an attempt left for it. */
  readonly repairDue: boolean;
  readonly task: HostTask | null;
  /** The attempts of the last day. */
  readonly repairs: readonly { readonly at: number; readonly chip: number }[];
}

/** A host that has no past. */
export const UNTRIED_HOST = {
  newEvents: [],
  seenEventIds: [],
  cordon: null,
  failedParts: [],
  strikes: [],
  probation: null,
  quarantine: null,
  repairDue: false,
  task: null,
  repairs: [],
} satisfies Partial<HostRecord>;

/** The part of that which will not pass within moments. */
export function whyBarred({ cordon, quarantine, conditions }: HostRecord): string | null {
  if (cordon?.queued === false) return 'cordoned';
  if (quarantine) return 'quarantined';
  return conditions.some(({ severity }) => severity !== 'Note') ? 'failing a check' : null;
}

/** It is in the manual provider's pool, and in no slice. */
export function isAwaitingLoan({ slice, labels, facts }: HostRecord): boolean {
  return !slice && (labels[LENT_BY_LABEL] ?? facts.labels[LENT_BY_LABEL]) === 'manual';
}

/** It takes work only when no other host has room. */
export function isLastChoice(host: HostRecord): boolean {
  return host.probation !== null || host.cordon !== null || isSubHealthy(host) || mayHandOutBadChip(host);
}

/** Its device plugin offers a chip that Muster withholds, and no pod has that chip. */
export function mayHandOutBadChip({ node, chips }: HostRecord): boolean {
  return node?.mayHandOut !== undefined && chips.some((chip) => !isOffered(chip) && node.mayHandOut?.includes(chip.id));
}

export function isSubHealthy({ chips }: HostRecord): boolean {
  return chips.some(({ health }) => health === 'SubHealthy');
}

/** It is withheld only because someone has split it with MIG, which is no fault. */
export function isOnlyPartitioned({ faults, health, latch, foreignHolders = [] }: ChipRecord): boolean {
  const degrading = faults.filter(({ level, clearedAt }) => clearedAt === null && level === 'PreSeparateNPU');
  const isAll = degrading.length > 0 && degrading.every(({ code }) => code === 'MIG_ENABLED');
  return isAll && health === 'Degraded' && !latch && foreignHolders.length === 0;
}

/** The chips that a pod given these ids may be using. Some device plugins hand out chips of their own choice. */
export function chipsInUse(
  { node, chips }: HostRecord,
  ids: readonly number[],
  pod?: PodRecord,
): readonly ChipRecord[] {
  const found = pod && foundChipsOf(pod)?.ids;
  // It ended before its host's chips were known, so it may have had any.
  if (!found && ids.length === 0 && pod?.kind === 'foreign' && pod.exit && pod.demand.chipShare > 0) return chips;
  if (found || !node?.picksChips || ids.length === 0) return chips.filter(({ id }) => (found ?? ids).includes(id));
  if (!pod || ids.length === chips.length || !(node.mayHandOut || node.awaitsListing)) return chips;
  // The kubelet is about to say which, unless the pod has ended first.
  const mayHaveHad = ({ id, faults }: ChipRecord): boolean =>
    (node.mayHandOut?.includes(id) ?? true) || faults.some(({ raisedAt }) => raisedAt >= pod.createdAt);
  return pod.exit ? chips.filter(mayHaveHad) : [];
}

export function hostSubject({ id }: HostRecord): Subject {
  return { kind: 'Host', name: id };
}

export function labelsOf(host: HostRecord): Labels {
  const superPod = host.chips.find((chip) => chip.superPod)?.superPod;
  return {
    ...(superPod && { [SUPER_POD_LABEL]: String(superPod.id) }),
    ...host.node?.labels,
    ...host.facts.labels,
    ...host.labels,
    ...host.slice?.labels,
    [HOST_NAME_LABEL]: host.id,
  };
}

/** For looking hosts up by a label's value. No label's name has an equals sign. */
export function labelKey(name: string, value: string): string {
  return `${name}=${value}`;
}

export function healthOf(host: HostRecord): Host['status']['health'] {
  if (host.state === 'Lost' || host.conditions.some(({ severity }) => severity === 'Failed')) return 'NodeUnhealthy';
  if (host.nodeStatus?.switchFailed) return 'NodeUnhealthy';
  if (host.chips.some(({ health }) => health === 'Unhealthy')) return 'CardUnhealthy';
  return host.chips.some(({ networkHealthy }) => !networkHealthy) ? 'CardNetworkUnhealthy' : 'Healthy';
}

export function chipModelKeys({ chips }: HostRecord): string[] {
  return chips
    .filter(({ vendor, model }, at) => at === 0 || model !== chips[0]?.model || vendor !== chips[0].vendor)
    .map(({ vendor, model }) => `${vendor} ${model}`);
}

/** Whether all its pods are known. Its agent lists none of those that Kubernetes runs. */
export function hasReportedPods({ connected, node, facts }: HostRecord): boolean {
  return connected && (node ? !node.unseen : facts.kubernetesNode === undefined);
}
