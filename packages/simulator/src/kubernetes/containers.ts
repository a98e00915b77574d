// Between a Kubernetes pod and the simulated process that is its container.
import type { V1ContainerState, V1PodStatus } from '@kubernetes/client-node';
import { type PodIdentity, type PodOrder, VISIBILITY_VARIABLES, WHOLE_CHIP } from '@muster/model';
import type { PodProcess } from '../world/pod-process.ts';
import { commandOf, SERVER } from '../world/program.ts';
import type { Pod } from './objects.ts';

export const CHIP_RESOURCE = 'huawei.com/Ascend910';
export const OWNER = 'muster.dev/owner-uid';
export const GROUP = 'scheduling.k8s.io/group-name';
export const RANK = 'hccl/rankIndex';

const SLEEP = commandOf({ ...SERVER, shutdownMs: 1 });

/** Someone else's pod goes by its UID. */
export function podIdOf({ metadata }: Pod): string {
  return metadata?.labels?.['muster.dev/pod-id'] ?? metadata?.uid ?? '';
}

export function isForeignPod({ metadata }: Pod): boolean {
  return metadata?.labels?.['muster.dev/pod-id'] === undefined;
}

export function chipNamesOf({ metadata }: Pod): string[] {
  return metadata?.annotations?.[CHIP_RESOURCE]?.split(',') ?? [];
}

export function chipIdsOf(pod: Pod): number[] {
  return chipNamesOf(pod).map((name) => Number(name.replace('Ascend910-', '')));
}

/** For someone else's pod: a number that no other pod has, by which its peers know it. */
export function portOf({ metadata }: Pod): number {
  return -Number(metadata?.uid?.slice(-12));
}

function identityOf(pod: Pod): PodIdentity {
  const { name = '', namespace = '', annotations = {}, ownerReferences } = pod.metadata ?? {};
  if (!isForeignPod(pod)) return JSON.parse(annotations['muster.dev/identity'] ?? '') as PodIdentity;
  const owner = { kind: 'Job', name, uid: ownerReferences?.[0]?.uid ?? '' } as const;
  const demand = { chipShare: WHOLE_CHIP, milliCpu: 0, memoryMiB: 0 };
  return { id: podIdOf(pod), name, namespace, owner, rank: 0, attempt: 0, chips: [], demand, port: portOf(pod) };
}

export function isPlaceholder({ metadata }: Pod): boolean {
  return metadata?.labels?.['muster.dev/placeholder'] !== undefined;
}

/** The device plugin mounts the chips that the pod's annotation names. */
export function orderOf(pod: Pod): PodOrder {
  const { annotations = {} } = pod.metadata ?? {};
  const { command = [], startupProbe } = pod.spec?.containers[0] ?? {};
  return {
    identity: identityOf(pod),
    command: isPlaceholder(pod) ? SLEEP : command.slice(-SLEEP.length),
    env: { [VISIBILITY_VARIABLES.ascend]: (annotations[CHIP_RESOURCE] ?? '').replaceAll('Ascend910-', '') },
    setup: startupProbe && 'true',
    stopOnDisconnect: false,
    preload: false,
    deferred: isPlaceholder(pod),
    after: [],
  };
}

/** Without a process, the pod was deleted before the kubelet had started it. */
export function statusOf(pod: Pod, process: PodProcess | undefined): V1PodStatus {
  const state = stateOf(process);
  const { running, terminated } = state;
  const ready = running !== undefined;
  const name = pod.spec?.containers[0]?.name ?? '';
  const ended = terminated?.exitCode === 0 ? 'Succeeded' : 'Failed';
  return {
    phase: terminated ? ended : running ? 'Running' : 'Pending',
    conditions: [{ type: 'Ready', status: ready ? 'True' : 'False' }],
    containerStatuses: [{ name, image: '', imageID: '', restartCount: 0, ready, started: ready, state }],
  };
}

function stateOf(process: PodProcess | undefined): V1ContainerState {
  if (!process) return { terminated: { exitCode: 137, reason: 'ContainerStatusUnknown' } };
  const { state, exit } = process.status;
  if (state === 'starting') return { waiting: { reason: 'ContainerCreating' } };
  if (state !== 'ended') return { running: {} };
  // What containerd says of a container whose task it no longer finds, as after a reboot.
  if (!exit || exit.code === null) return { terminated: { exitCode: 255, reason: 'Unknown' } };
  return {
    terminated: { exitCode: exit.code, reason: exit.code === 0 ? 'Completed' : 'Error', message: exit.logTail },
  };
}
