import type { V1PodSpec } from '@kubernetes/client-node';
import { IDENTITY_VOLUME } from '@muster/model';
import { IDENTITY } from './objects.ts';

const FIELDS = {
  identity: `metadata.annotations['${IDENTITY}']`,
  namespace: 'metadata.namespace',
  name: 'metadata.name',
};

/** Lets the node's agent tell whose pod it is, even once the API server has lost it. The kubelet fills only what is mounted. */
export function withIdentityVolume(spec: V1PodSpec): V1PodSpec {
  const items = Object.entries(FIELDS).map(([path, fieldPath]) => ({ path, fieldRef: { fieldPath } }));
  const mount = { name: IDENTITY_VOLUME, mountPath: '/run/muster/identity' };
  return {
    ...spec,
    containers: spec.containers.map((container, index) =>
      index === 0 ? { ...container, volumeMounts: [...(container.volumeMounts ?? []), mount] } : container,
    ),
    volumes: [...(spec.volumes ?? []), { name: IDENTITY_VOLUME, downwardAPI: { items } }],
  };
}
