// The kubelet puts every process of a pod in a cgroup named after the pod's UID, so the host can tell when none is left.
import { readdirSync } from 'node:fs';
import { MusterError } from '@muster/model';
import { readText } from './files.ts';

/** Pods that are deleted together share one pass over /proc. */
const LISTING_LASTS_MS = 100;

function cgroupsOf(pid: string): string | null {
  return readText(`/proc/${pid}/cgroup`);
}

/** The systemd cgroup driver writes a UID with `_` in place of `-`. */
export function podUidsIn(cgroups: string): string[] {
  return [...cgroups.matchAll(/pod([0-9a-f]{8}(?:[-_][0-9a-f]+){4})/g)].map(([, uid = '']) => uid.replaceAll('_', '-'));
}

/** Every process of the host that is in a Kubernetes pod. */
export function readPodProcesses(): { pid: string; uids: string[] }[] {
  return readdirSync('/proc')
    .filter((name) => /^\d+$/.test(name))
    .map((pid) => ({ pid, uids: podUidsIn(cgroupsOf(pid) ?? '') }))
    .filter(({ uids }) => uids.length > 0);
}

/** Returns a test of whether a pod has no process left. Throws if this agent could not see them. */
export function kubernetesPodFinder(): (uid: string) => boolean {
  const first = cgroupsOf('1');
  if (first === null || (process.env.KUBERNETES_SERVICE_HOST && first === cgroupsOf('self'))) {
    throw new MusterError(
      'invalid',
      "--kubernetes-node needs to see all of the host's processes: in a pod, set hostPID: true; elsewhere, do not hide /proc",
    );
  }
  let listing = { at: -Infinity, uids: new Set<string>() };
  return (uid) => {
    if (performance.now() - listing.at > LISTING_LASTS_MS) {
      listing = { uids: new Set(readPodProcesses().flatMap(({ uids }) => uids)), at: performance.now() };
    }
    return !listing.uids.has(uid);
  };
}
