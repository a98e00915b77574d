// What a Kubernetes pod says of the pod that it stands for.
import type { V1ContainerStatus, V1Pod } from '@kubernetes/client-node';
import { failedProcessOf, isContainerId, limits, type PodExit, type PodIdentity, type PodReport } from '@muster/model';
import { verdictOf } from './binding/verdict.ts';
import { hasReadyCondition, isTerminating, labelOf, PLACEHOLDER } from './objects.ts';
import { isOwnSecret } from './pod-inputs.ts';

const USUAL_WAITS = ['ContainerCreating', 'PodInitializing'];
const TAIL_WITHHELD =
  'muster: no output is stored, as the pod uses a Kubernetes Secret, whose values Muster cannot mask';
/** The fields that hand a Secret to a container: in `env`, in `envFrom`, and in plain, projected and CSI volumes. */
const SECRET_FIELDS = ['secretKeyRef', 'secretRef', 'secret', 'nodePublishSecretRef', 'secretProviderClass'];

export function isPlaceholder(object: V1Pod): boolean {
  return labelOf(object, PLACEHOLDER) !== undefined;
}

/** A spare's placeholder no longer stands for it once it has been given a rank. */
export function standsFor(object: V1Pod, { owner }: Pick<PodIdentity, 'owner'>): boolean {
  return isPlaceholder(object) === (owner.kind === 'Spares');
}

function disruptionOf({ status }: V1Pod): { reason?: string; message?: string } | undefined {
  return status?.conditions?.find(({ type, status }) => type === 'DisruptionTarget' && status === 'True');
}

/** The kubelet's report that every container has ended. The controller manager also fails pods, without knowing. */
export function hasTerminated(object: V1Pod): boolean {
  const phase = object.status?.phase;
  return (phase === 'Succeeded' || phase === 'Failed') && disruptionOf(object)?.reason !== 'DeletionByPodGC';
}

export function mainStatusOf({ spec, status }: V1Pod): V1ContainerStatus | undefined {
  return status?.containerStatuses?.find(({ name }) => name === spec?.containers[0]?.name);
}

/** The runtime's id of a container, while it runs. */
export function runningIdOf(status: V1ContainerStatus | undefined): string | undefined {
  const id = status?.containerID?.split('://')[1] ?? '';
  return status?.state?.running && isContainerId(id) ? id : undefined;
}

/** The program has exited, and only the containers beside it keep the pod going. */
export function isLeftover(object: V1Pod): boolean {
  const others = object.status?.containerStatuses?.some(({ state }) => !state?.terminated) ?? false;
  return others && mainStatusOf(object)?.state?.terminated !== undefined;
}

/** The kubelet turned it away before it started. */
export function wasRejected(object: V1Pod): boolean {
  return object.status?.phase === 'Failed' && object.status.message?.startsWith('Pod was rejected') === true;
}

/** Of one that has gone: it went from its node without the kubelet's word, which Muster never asks for. */
export function wasForced(object: V1Pod): boolean {
  return object.metadata?.deletionGracePeriodSeconds === 0 && !!object.spec?.nodeName && !hasTerminated(object);
}

export interface ObjectReport extends Pick<PodReport, 'state' | 'ready' | 'exit'> {
  /** What Kubernetes did to it, which is not its program's fault. */
  interference: string | undefined;
  /** Why it has not started. */
  trouble: string | undefined;
}

/**
 * `gone`: it is no longer listed, and this was its last state. That is no proof that it ended, if it had a node.
 * `logTail` is its agent's, and replaces the kubelet's.
 */
export function reportOf(object: V1Pod, gone: boolean, logTail?: string): ObjectReport {
  // Once it is being deleted it cannot be given a node, though a finalizer may keep it listed.
  const ended = hasTerminated(object) || (isTerminating(object) && !object.spec?.nodeName);
  const main = mainStatusOf(object);
  const started = main
    ? main.state?.waiting === undefined && main.started !== false
    : object.status?.phase === 'Running';
  const running = isPlaceholder(object) ? 'waiting' : 'running';
  const interference = interferenceWith(object, gone);
  const exit = ended || isLeftover(object) ? exitOf(object, interference !== undefined, logTail) : null;
  const state = ended ? 'ended' : started || exit ? running : 'starting';
  return {
    state,
    ready: state === 'running' && hasReadyCondition(object) && !gone && !exit,
    exit,
    interference,
    trouble: state === 'starting' ? troubleOf(object) : undefined,
  };
}

function exitOf(object: V1Pod, isInterfered: boolean, logTail: string | undefined): PodExit {
  const { status } = object;
  const failedInit = status?.initContainerStatuses?.find(({ state }) => state?.terminated?.exitCode);
  const end = mainStatusOf(object)?.state?.terminated ?? failedInit?.state?.terminated;
  const lastLines = logTail || end?.message;
  const output = lastLines && refersToSecret(object.spec) ? TAIL_WITHHELD : lastLines;
  const notes = [output ?? status?.message, end?.reason === 'OOMKilled' && 'the container ran out of memory'];
  // The words of containerd and of the kubelet for a container that they no longer find, as after a reboot.
  // The kubelet says the same of one that was deleted or evicted before it had started.
  const isLost = end?.reason === 'Unknown' || (end?.reason === 'ContainerStatusUnknown' && !isInterfered);
  const code = end?.exitCode ?? (status?.phase === 'Succeeded' ? 0 : null);
  const isOverdue = code === 0 && status?.reason === 'DeadlineExceeded';
  const processRank = failedProcessOf(lastLines ?? '');
  return {
    cause: isLost ? 'vanished' : 'exited',
    // The code of a lost container is made up, and a program that was stopped at its deadline has not finished.
    code: isLost || isOverdue ? null : code,
    logTail: notes.filter(Boolean).join('\n').slice(-limits.logTailBytes),
    ...(processRank !== undefined && { processRank }),
  };
}

/** Other than the one for its `secretEnv`, whose values its agent masks. */
export function refersToSecret(part: unknown): boolean {
  if (typeof part !== 'object' || part === null) return false;
  return Object.entries(part).some(([field, value]) =>
    SECRET_FIELDS.includes(field) ? !isOwnSecret(value) : refersToSecret(value),
  );
}

function interferenceWith(object: V1Pod, gone: boolean): string | undefined {
  const { phase, reason, message } = object.status ?? {};
  if (phase === 'Failed' && reason && reason !== 'DeadlineExceeded')
    return `the kubelet ended it: ${reason}: ${message}`;
  const disruption = disruptionOf(object);
  // If its program exits 0 on a shutdown, an eviction or a preemption, the pod has Succeeded, and only this tells.
  if (disruption?.reason === 'TerminationByKubelet') return `the kubelet ended it: ${disruption.message}`;
  if (!gone && !isTerminating(object)) return undefined;
  return `it was deleted in Kubernetes${disruption ? `: ${disruption.message ?? disruption.reason}` : ''}`;
}

function troubleOf(object: V1Pod): string | undefined {
  const { spec, status } = object;
  const { kind, words } = verdictOf(object);
  if (words) return words;
  // The default one is always there, and quick.
  if (kind === 'silent' && (spec?.schedulerName ?? 'default-scheduler') !== 'default-scheduler')
    return `waiting for the scheduler ${spec?.schedulerName}`;
  const stuck = [...(status?.initContainerStatuses ?? []), ...(status?.containerStatuses ?? [])]
    .map(({ state }) => state?.waiting)
    .find((waiting) => waiting?.reason && !USUAL_WAITS.includes(waiting.reason));
  return stuck && [stuck.reason, stuck.message].filter(Boolean).join(': ');
}

/** Its node, or the one that it is pinned to while it waits for its scheduler. */
export function nodeNameOf({ spec }: V1Pod): string | undefined {
  const required = spec?.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution;
  return spec?.nodeName ?? required?.nodeSelectorTerms[0]?.matchFields?.[0]?.values?.[0];
}

export function boundNodeOf({ spec }: V1Pod): string | undefined {
  return spec?.nodeName;
}
