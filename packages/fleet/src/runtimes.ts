// How the two runtimes differ for the planners, and which hosts can take work.
import {
  allowsMount,
  BRIEFED_LEVEL,
  type ContainerSupport,
  isContainer,
  type Recovery,
  type Template,
} from '@muster/model';
import { whyNodeRefuses } from './node-rules.ts';
import type { ChipRecord } from './records/chips.ts';
import { type HostRecord, isAwaitingLoan, whyBarred } from './records/hosts.ts';
import type { PodRecord, RuntimeName } from './records/pods.ts';

/** Whose a workload is, as far as that limits where it runs. */
export interface Origin {
  readonly namespace: string;
  /** Its author's rights are those that Kubernetes gives, and they do not reach a process host. */
  readonly fromKubernetes: boolean;
}

/** A pod's template, with those of its job's settings that a runtime has a part in. */
export interface Workload {
  readonly template: Template;
  readonly recovery?: Partial<Pick<Recovery, 'onDisconnect' | 'signal'>> | undefined;
  readonly inGang?: boolean | undefined;
  readonly origin?: Origin | undefined;
}

/** Reasons are worded to follow "3 hosts", and are null when there is none. */
interface RuntimeRules {
  /** Why the host takes no work at all. */
  whyClosed(host: HostRecord): string | null;
  /** Why the host cannot run this, however much room it has. */
  whyCannotRun(host: HostRecord, workload: Workload): string | null;
  /** When the pod's grace began; undefined until its host can have heard of the stop. */
  stopHeardAt(pod: PodRecord): number | undefined;
  /** Whether the pod's end may be told after a later reading of its chips, or without its exit code. */
  mayReportLate(pod: PodRecord): boolean;
}

export const RUNTIMES: Record<RuntimeName, RuntimeRules> = {
  process: {
    whyClosed: () => null,
    whyCannotRun: whyProcessHostCannotRun,
    stopHeardAt: ({ stop }) => stop?.since,
    mayReportLate: () => false,
  },
  kubernetes: {
    whyClosed: ({ node }) =>
      node ? node.problem : 'on Kubernetes, which the coordinator has not reached (see serve --kubeconfig)',
    whyCannotRun: (host, workload) => whyNamespaceIsClosed(host, workload) ?? whyKubernetesCannotRun(host, workload),
    // A kubelet hears of a stop only once the API server has taken the deletion.
    stopHeardAt: ({ kubernetes }) => kubernetes?.deletedAt ?? undefined,
    mayReportLate: ({ kubernetes }) => kubernetes !== undefined,
  },
};

const LEVELS_FOR_ALL_WORK: Record<RuntimeName, number> = { process: 3, kubernetes: BRIEFED_LEVEL };

/** An agent drops the parts of an order that it does not know, so it is given only work that it can do right. */
export function agentLevelFor({ template, recovery }: Workload, runtime: RuntimeName): number {
  if (runtime === 'kubernetes') return featureOfAgentIn(template) ? BRIEFED_LEVEL : 1;
  return template.processes === 'perChip' || (recovery?.signal ?? 'SIGTERM') !== 'SIGTERM' ? 2 : 1;
}

/** The first of those that need the agent although a kubelet runs the pod. */
function featureOfAgentIn({ upload, secretEnv = {}, progress }: Template): string | undefined {
  return Object.entries({ upload, secretEnv: Object.keys(secretEnv).length, progress }).find(([, value]) => value)?.[0];
}

export function canFreeze({ facts: { agentLevel = 1, cannotFreeze = false } }: HostRecord): boolean {
  return agentLevel >= 3 && !cannotFreeze;
}

/** For that work, or without one, for some. */
export function isAgentTooOld(host: HostRecord, workload?: Workload): boolean {
  const { agentLevel = 1, agentVersion } = host.facts;
  const runtime = runtimeOf(host);
  const needed = workload ? agentLevelFor(workload, runtime) : LEVELS_FOR_ALL_WORK[runtime];
  return agentLevel < needed && agentVersion !== '';
}

/** Why a second container could not open one of these chips; Ascend's driver refuses it. Plain processes share freely. */
export function whyOneContainerEach(chips: readonly ChipRecord[], { image }: Template): string | null {
  const isExclusive = (chip: ChipRecord): boolean => chip.vendor === 'ascend' && !chip.simulated && !chip.deviceShare;
  return image !== undefined && chips.some((chip) => chip.present && isExclusive(chip))
    ? "Ascend's driver gives a chip to one container at a time, as its device-share mode is off"
    : null;
}

function whyCannotShare({ chips }: HostRecord, template: Template): string | null {
  const why = Number.isInteger(template.chips) ? null : whyOneContainerEach(chips, template);
  return why && `where ${why} (ask for a whole chip, or leave out the image)`;
}

function whyProcessHostCannotRun(host: HostRecord, workload: Workload): string | null {
  if (workload.origin?.fromKubernetes) return 'not on Kubernetes, as a custom resource must be';
  if (isAgentTooOld(host, workload)) return 'with an agent too old for it';
  return whyAgentCannotRun(host.facts, workload.template) ?? whyCannotShare(host, workload.template);
}

/** Admission often spares these, so Muster starts pods there only if it is told to by name. */
const SYSTEM_NAMESPACES = ['kube-system', 'kube-public', 'kube-node-lease'];

function whyNamespaceIsClosed({ node }: HostRecord, { origin }: Workload): string | null {
  if (!origin || (node?.namespaces?.includes(origin.namespace) ?? !SYSTEM_NAMESPACES.includes(origin.namespace)))
    return null;
  return `on Kubernetes, where Muster may not use namespace ${origin.namespace} (see serve --kubernetes-namespaces)`;
}

function whyKubernetesCannotRun(host: HostRecord, { template, recovery, inGang }: Workload): string | null {
  if (!isContainer(template)) return 'on Kubernetes, which needs an image';
  const { preload, user, mounts } = template;
  const features = { preload, user, mounts: mounts?.length };
  const [unsupported] =
    Object.entries({ ...features, 'onDisconnect: stop': recovery?.onDisconnect === 'stop' }).find(
      ([, value]) => value,
    ) ?? [];
  if (unsupported) return `on Kubernetes, which does not support ${unsupported}`;
  const feature = featureOfAgentIn(template);
  if (feature && isAgentTooOld(host, { template })) return `with an agent too old for ${feature} on Kubernetes`;
  if (feature && host.facts.cannotFreeze) return `with an agent that is not root, which ${feature} needs on Kubernetes`;
  if (!Number.isInteger(template.chips)) return 'on Kubernetes, which cannot share a chip';
  return host.node ? whyNodeRefuses(host, host.node, template, inGang) : null;
}

export function runtimeOf(host: HostRecord | undefined): RuntimeName {
  return host?.facts.kubernetesNode === undefined ? 'process' : 'kubernetes';
}

export function whyAgentCannotRun(
  { containers }: { readonly containers?: ContainerSupport | undefined },
  { image, podTemplate, mounts }: Template,
): string | null {
  if (podTemplate) return 'not on Kubernetes';
  if (image === undefined) return null;
  if (!containers) return 'without Podman, Docker or Kubernetes';
  if (containers.problem !== undefined) return `whose ${containers.engine} does not work`;
  const forbidden = mounts?.find((mount) => !allowsMount(containers, mount));
  return forbidden ? `that do not allow mounting ${forbidden.hostPath}` : null;
}

export const AWAITING_LOAN = 'kept for scale groups of the manual provider';

/** Why the host takes no new work, worded to follow "3 hosts"; null when it does. */
export function whyUnschedulable(host: HostRecord): string | null {
  if (host.agentless) return 'without an agent';
  if (host.state !== 'Ready') return host.state.toLowerCase();
  if (host.unconfirmed) return 'not confirmed since the restore';
  if (host.slice?.closed) return host.slice.closed;
  const barred = whyBarred(host);
  if (barred) return barred;
  if (host.startFailure?.paused) return 'failing to start pods';
  // The repair holds the chips that were known, but its reset may bring others to light.
  if (host.task?.spec.needsIdle === 'host') return 'being repaired';
  if (!host.connected) return 'disconnected';
  if (host.probeError !== null || !host.judged) return 'without a chip reading';
  return isAwaitingLoan(host) ? AWAITING_LOAN : RUNTIMES[runtimeOf(host)].whyClosed(host);
}

export function isSchedulable(host: HostRecord): boolean {
  return whyUnschedulable(host) === null;
}
