// What Muster's pods need in order to pass through Kueue's plain-pod integration.
import type { V1Pod } from '@kubernetes/client-node';
import { gangSizeOf, type JobRecord } from '@muster/fleet';
import type { Template } from '@muster/model';
import type { Context } from '../context.ts';
import { isTerminating, labelOf, podIdOf } from '../objects.ts';
import { hasTerminated } from '../pod-status.ts';

const GROUP = 'kueue.x-k8s.io/pod-group-name';
const QUEUE = 'kueue.x-k8s.io/queue-name';
const FINALIZER = 'kueue.x-k8s.io/managed';

/**
 * Makes each attempt of a gang one Workload, which is admitted whole. Without Kueue these marks mean nothing, and a
 * default LocalQueue takes pods that name no queue, so every gang has them.
 */
export function kueueMarksOf(
  job: JobRecord | undefined,
  { podTemplate }: Template,
): Partial<Record<'labels' | 'annotations', Record<string, string>>> {
  // Kueue would take each node's pods for a role of their own, and allows only a few roles.
  const role = { 'kueue.x-k8s.io/role-hash': 'main' };
  if (podTemplate?.metadata?.labels?.[GROUP] !== undefined) return { annotations: role };
  // A group keeps the quota of a lost pod, which its replacement would then wait for.
  if (!job || gangSizeOf(job) === 1 || job.spec.recovery.restart === 'pod') return {};
  return {
    labels: { [GROUP]: `${job.name.slice(0, 36).replace(/[^a-z0-9]+$/, '')}-${job.id}-${job.attempt}` },
    annotations: {
      ...role,
      'kueue.x-k8s.io/pod-group-total-count': String(gangSizeOf(job)),
      'kueue.x-k8s.io/retriable-in-group': 'false',
    },
  };
}

/** A spare counts towards its job's queue, as a Workload of its own. */
export function kueueMarksOfSpare({ podTemplate }: Template): ReturnType<typeof kueueMarksOf> {
  const queue = podTemplate?.metadata?.labels?.[QUEUE];
  return queue === undefined ? {} : { labels: { [QUEUE]: queue } };
}

/** Kueue keeps a group's deleted pod, and its quota, for a replacement. Muster's next attempt is another group. */
export function isKeptByKueue(object: V1Pod): boolean {
  const isOver = isTerminating(object) && (hasTerminated(object) || !object.spec?.nodeName);
  const isHeld = labelOf(object, GROUP) !== undefined && (object.metadata?.finalizers?.includes(FINALIZER) ?? false);
  return isOver && isHeld;
}

export async function releaseFromKueue({ pods }: Context, id: string): Promise<void> {
  for (const { metadata } of pods.where(podIdOf, id).filter(isKeptByKueue)) {
    const finalizers = metadata?.finalizers?.filter((name) => name !== FINALIZER);
    await pods.send(
      'PATCH',
      { ...metadata },
      { metadata: { resourceVersion: metadata?.resourceVersion, finalizers } },
      404,
    );
  }
}
