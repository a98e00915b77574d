// What ties pods and groups to the custom resource that they are made for.
import type { V1ObjectMeta, V1OwnerReference, V1Pod } from '@kubernetes/client-node';
import { type FleetView, type PodRecord, type Source, sourceOfPod } from '@muster/fleet';
import { parseJson, type PodIdentity } from '@muster/model';
import * as z from 'zod';
import type { Context } from '../context.ts';
import { ignoring } from '../errors.ts';
import { IDENTITY, idFromUid, isTerminating, keyOf, labelOf, NAME, pathOf, POD_ID, podIdOf, PODS } from '../objects.ts';
import { hasTerminated, nodeNameOf } from '../pod-status.ts';
import type { CustomObject, Dialect } from './dialect.ts';
import { needsOf, OPENSANDBOX, POOL_NAME, POOL_REVISION } from './opensandbox.ts';

/** What a pool's pod needs, besides its identity, to be recovered. */
const POOLED = 'muster.dev/pooled';
const pooledSchema = z.object({ revision: z.string(), namedPorts: z.record(z.string(), z.int()) });

export function sourceOf({ apiVersion, objectKind, kind }: Dialect, { metadata }: CustomObject): Source {
  const annotations = kind === 'Job' || kind === 'InstanceSet' ? { ...metadata.annotations } : {};
  delete annotations['kubectl.kubernetes.io/last-applied-configuration'];
  return { apiVersion, kind: objectKind, name: metadata.name, uid: metadata.uid, annotations };
}

export function referenceTo({ apiVersion, kind, name, uid }: Source): V1OwnerReference {
  return { apiVersion, kind, name, uid };
}

export function controllerReferenceTo(source: Source): V1OwnerReference {
  return { ...referenceTo(source), controller: true, blockOwnerDeletion: true };
}

/** The pod's metadata with its owner, if it has one in Kubernetes. */
export function withOwner(fleet: FleetView, pod: PodRecord, metadata: V1ObjectMeta): V1ObjectMeta {
  const source = sourceOfPod(fleet, pod);
  if (!source) return metadata;
  const owned = { ...metadata, ownerReferences: [controllerReferenceTo(source)] };
  if (pod.kind !== 'pool') return owned;
  const { revision, namedPorts } = pod;
  owned.annotations = { ...metadata.annotations, [POOLED]: JSON.stringify({ revision, namedPorts }) };
  if (source.apiVersion !== OPENSANDBOX) return owned;
  return {
    ...owned,
    generateName: `${source.name}-`,
    finalizers: fleet.pools.get(pod.owner.uid)?.spec.template.podTemplate?.metadata?.finalizers as string[] | undefined,
    labels: { ...metadata.labels, [POOL_NAME]: source.name, [POOL_REVISION]: revision },
  };
}

/** A pod that does not say counts as one of an older template, and is replaced once idle. */
export function pooledFactsOf({ metadata }: V1Pod): z.infer<typeof pooledSchema> {
  return (
    pooledSchema.safeParse(parseJson(metadata?.annotations?.[POOLED] ?? null)).data ?? { revision: '', namedPorts: {} }
  );
}

export function controllerUidOf({ metadata }: V1Pod): string | undefined {
  return metadata?.ownerReferences?.find(({ controller }) => controller)?.uid;
}

/** The pods that a custom resource already has when Muster first meets it. */
export function podsOwnedBy({ pods }: Context, owner: CustomObject | undefined): V1Pod[] {
  return pods
    .where(controllerUidOf, owner?.metadata.uid ?? '')
    .filter(
      (pod) => pod.metadata?.namespace === owner?.metadata.namespace && !isTerminating(pod) && !hasTerminated(pod),
    );
}

/** Why the fleet does not have them all yet; undefined once it does. A pod is found when its host has joined. */
export async function whyPodsAreMissing(
  context: Context,
  owner: CustomObject | undefined,
): Promise<string | undefined> {
  const isOpenSandboxes = (pod: V1Pod): boolean => labelOf(pod, POOL_NAME) !== undefined && !labelOf(pod, POD_ID);
  for (const pod of podsOwnedBy(context, owner).filter(isOpenSandboxes)) {
    if (needsOf(pod.spec?.containers[0]).chips > 0) {
      return `cannot tell which chips pod ${pod.metadata?.name} has, as another controller made it; delete it`;
    }
    if (owner) await takeOver(context, owner, pod);
  }
  const missing = podsOwnedBy(context, owner).find((pod) => {
    const id = podIdOf(pod);
    return id !== undefined && !context.engine.fleet.pods.get(id);
  });
  return missing && `waiting for the agent of node ${nodeNameOf(missing)}, which has pod ${missing.metadata?.name}`;
}

/** Marks a pod of OpenSandbox's own controller as Muster's. One without a node has served nobody, and is deleted. */
async function takeOver(
  { api, pods }: Context,
  { metadata: owner }: CustomObject,
  { metadata = {}, spec }: V1Pod,
): Promise<void> {
  if (!spec?.nodeName) {
    const body = { preconditions: { resourceVersion: metadata.resourceVersion } };
    await api.call('DELETE', pathOf(PODS, metadata), { body }).catch(ignoring(404));
    return;
  }
  const { cpu, memoryMiB } = needsOf(spec?.containers[0]);
  const identity: PodIdentity = {
    id: idFromUid(metadata.uid),
    name: metadata.name ?? '',
    namespace: owner.namespace,
    owner: { kind: 'Pool', name: owner.name, uid: idFromUid(owner.uid) },
    demand: { chipShare: 0, milliCpu: Math.ceil(cpu * 1000), memoryMiB },
    rank: 0,
    attempt: 0,
    chips: [],
    port: 0,
  };
  const annotations = { [NAME]: keyOf(metadata), [IDENTITY]: JSON.stringify(identity) };
  const marks = { uid: metadata.uid, labels: { [POD_ID]: identity.id }, annotations };
  await pods.send('PATCH', metadata, { metadata: marks }, 404);
}
