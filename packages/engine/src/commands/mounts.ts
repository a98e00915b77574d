import type { FleetView } from '@muster/fleet';
import { allowsMount, type Manifest, type Problem } from '@muster/model';
import { templateIn } from '../manifest-template.ts';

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
