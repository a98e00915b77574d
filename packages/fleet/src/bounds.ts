// What Kubernetes has shown of where one job's or pool's pods can go, beyond what their template says.
import type { Template } from '@muster/model';
import { matchesNode } from './node-rules.ts';
import type { HostRecord } from './records/hosts.ts';
import type { Bounds } from './records/kubernetes.ts';

export function claimNamesOf({ podTemplate }: Template): string[] {
  return podTemplate?.spec?.volumes?.flatMap((volume) => volume.persistentVolumeClaim?.claimName ?? []) ?? [];
}

/** Worded to follow "3 hosts"; null if the host can mount every volume that the template claims. */
export function whyVolumesAreOutOfReach(host: HostRecord, template: Template, { volumes }: Bounds): string | null {
  for (const claim of claimNamesOf(template)) {
    const found = volumes?.find((each) => each.claim === claim);
    if (!found) return `not yet known to reach the volume of the claim ${claim}`;
    if (!matchesNode(host, undefined, found.terms)) return `out of reach of the volume of the claim ${claim}`;
  }
  return null;
}

/** How many of the owner's pods the scheduler is thought to take on the host. */
export function mostPodsAllowed(host: HostRecord, { exclusions }: Bounds): number {
  if (!exclusions || !host.node) return Infinity;
  if (!matchesNode(host, exclusions.nodeSelector, undefined)) return 0;
  return Math.min(
    exclusions.hosts.find((each) => each.host === host.id)?.most ?? Infinity,
    exclusions.mostPerHost ?? Infinity,
  );
}
