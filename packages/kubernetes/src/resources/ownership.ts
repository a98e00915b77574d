// What ties pods and groups to the custom resource that they are made for.
import type { V1ObjectMeta, V1OwnerReference, V1Pod } from '@kubernetes/client-node';
import { type FleetView, type PodRecord, type Source, sourceOfPod } from '@muster/fleet';
import { parseJson } from '@muster/model';
import * as z from 'zod';
import type { CustomObject, Dialect } from './dialect.ts';
import { OPENSANDBOX, POOL_NAME, POOL_REVISION } from './opensandbox.ts';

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

/** The pod's metadata with its owner, if it has one in Kubernetes. */
export function withOwner(fleet: FleetView, pod: PodRecord, metadata: V1ObjectMeta): V1ObjectMeta {
  const source = sourceOfPod(fleet, pod);
  if (!source) return metadata;
  const owned = {
    ...metadata,
    ownerReferences: [{ ...referenceTo(source), controller: true, blockOwnerDeletion: true }],
  };
  if (pod.owner.kind !== 'Pool') return owned;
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
