// What a manifest may not ask for, however well it is written.
import { type FleetView, qualifiedName } from '@muster/fleet';
import { allowsMount, type Manifest, type Problem, type Template } from '@muster/model';
import { templateIn } from '../templates-in-use.ts';

/** The mounts that no host allows. A fleet that has no host with a container engine yet refuses none. */
export function forbiddenMounts(fleet: FleetView, manifest: Manifest): Problem[] {
  const { mounts = [] } = templateIn(manifest)?.template ?? {};
  if (mounts.length === 0) return [];
  const hosts = [...fleet.hosts.values()].flatMap(({ facts }) => facts.containers ?? []);
  return mounts.flatMap((mount, index) => {
    if (hosts.length === 0 || hosts.some((host) => allowsMount(host, mount))) return [];
    const allowed = [...new Set(hosts.flatMap(({ allowedMounts }) => allowedMounts))].slice(0, 10).join(', ');
    const message = `no host allows mounting ${mount.hostPath}; their agents' --allow-mount names ${allowed || 'no folder'}`;
    return [{ path: ['spec', 'template', 'mounts', index, 'hostPath'], message }];
  });
}

/** Kubernetes does not say who made an object, so one gets nothing that Muster grants by token. */
const INSTEAD = {
  user: 'use securityContext.runAsUser in podTemplate',
  mounts: 'use volumes in podTemplate',
  secretEnv: 'use a secretKeyRef in podTemplate',
  upload: 'put the files in the image',
} as const;

export function privilegedFields(template: Template | undefined): (keyof typeof INSTEAD)[] {
  return (Object.keys(INSTEAD) as (keyof typeof INSTEAD)[]).filter((field) => template?.[field] !== undefined);
}

/** A claim has the use of its pool's pods, so it is checked whichever of the two comes first. */
export function privilegeProblems(fleet: FleetView, manifest: Manifest, fromKubernetes: boolean): Problem[] {
  if (manifest.kind === 'Claim') {
    const [pool] = fleet.poolsByName.get(qualifiedName({ ...manifest.metadata, name: manifest.spec.pool }));
    return privilegedFields(fromKubernetes ? pool?.spec.template : undefined).map((field) => ({
      path: ['spec', 'pool'],
      message: `names a pool with template.${field}, which a custom resource may not use`,
    }));
  }
  if (manifest.kind !== 'Job' && manifest.kind !== 'InstanceSet' && manifest.kind !== 'Pool') return [];
  return privilegedFields(manifest.spec.template).flatMap((field) => {
    const path = ['spec', 'template', field];
    if (fromKubernetes) return [{ path, message: `is not allowed in a custom resource; ${INSTEAD[field]}` }];
    const claims = manifest.kind === 'Pool' ? fleet.claimsByPool.get(qualifiedName(manifest.metadata)) : [];
    const claim = claims.find(({ source }) => source);
    return claim
      ? [{ path, message: `is not allowed while claim ${claim.name}, from Kubernetes, names this pool` }]
      : [];
  });
}
