// What `kubectl delete --cascade=orphan` leaves, and how a later object of the same name gets it back.
import type { V1Pod } from '@kubernetes/client-node';
import { adopt, jobsWithOwnOrphans } from '@muster/api';
import { instancesOf, type SourcedRecord, sourceOfPod } from '@muster/fleet';
import type { Context } from '../context.ts';
import { INSTANCE_SET, isTerminating, JOB, keyOf, labelOf, podIdOf } from '../objects.ts';
import { hasTerminated, isPlaceholder } from '../pod-status.ts';
import type { CustomObject, Watched } from './dialect.ts';
import { controllerReferenceTo, controllerUidOf } from './ownership.ts';

/** After an ordinary deletion the pods go one by one, and it would take long to find that none is left. */
const PODS_ASKED = 3;

function isLive(pod: V1Pod | undefined): pod is V1Pod {
  return pod !== undefined && !isTerminating(pod) && !hasTerminated(pod) && !isPlaceholder(pod);
}

/** The ids of the pods that must outlive the record of a deleted object. `object` is undefined once it has gone. */
export async function orphansOf(
  { engine: { fleet }, pods }: Context,
  record: SourcedRecord,
  object: CustomObject | undefined,
): Promise<Set<string>> {
  const live = [record, ...instancesOf(fleet, record.id)]
    .flatMap(({ id }) => fleet.podsByOwner.get(id))
    .flatMap(({ id }) => pods.where(podIdOf, id))
    .filter(isLive);
  const isDisowned = (pod: V1Pod): boolean => controllerUidOf(pod) !== record.source?.uid;
  const wasOrphaned = async (): Promise<boolean> => {
    if (object?.metadata.finalizers?.includes('orphan') || live.some(isDisowned)) return true;
    // Kubernetes disowns the pods before it lifts that finalizer, but their watch may be behind.
    for (const { metadata } of live.slice(0, PODS_ASKED)) {
      const pod = await pods.fetch({ ...metadata });
      if (isLive(pod)) return isDisowned(pod);
    }
    return false;
  };
  return new Set((await wasOrphaned()) ? live.flatMap((pod) => podIdOf(pod) ?? []) : []);
}

function lostOwnerOf(pod: V1Pod): string | undefined {
  const name = controllerUidOf(pod) === undefined && (labelOf(pod, INSTANCE_SET) ?? labelOf(pod, JOB));
  return name ? keyOf({ namespace: pod.metadata?.namespace, name }) : undefined;
}

/** Takes back the orphans that run what the object asks for, and makes it the owner of whatever has been adopted. */
export async function adoptOrphans(
  { engine, pods }: Context,
  { cache }: Watched,
  { metadata }: CustomObject,
  record: SourcedRecord,
): Promise<void> {
  const { fleet } = engine;
  const { source } = record;
  const ownerless = pods.where(lostOwnerOf, keyOf(metadata)).filter(isLive);
  if (!source || ownerless.length === 0) return;
  for (const { namespace, name } of jobsWithOwnOrphans(fleet, record))
    await engine.request(adopt({ kind: 'Job', namespace, name }));
  const adopted = ownerless.filter((object) => {
    const pod = fleet.pods.get(podIdOf(object) ?? '');
    return pod && sourceOfPod(fleet, pod)?.uid === source.uid;
  });
  if (adopted.length === 0) return;
  // They may have no owner because this very object is being deleted.
  const current = await cache.fetch(metadata);
  if (current?.metadata.uid !== source.uid || isTerminating(current)) return;
  for (const { metadata: { namespace, name, resourceVersion, ownerReferences = [] } = {} } of adopted) {
    const patch = { resourceVersion, ownerReferences: [...ownerReferences, controllerReferenceTo(source)] };
    await pods.send('PATCH', { namespace, name }, { metadata: patch }, 404);
  }
}
