// The kubelet names a pod's folder and cgroup after its UID, so the host can tell that it came, and when nothing is left.
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import {
  IDENTITY_VOLUME,
  kubernetesNameOf,
  MusterError,
  type PodIdentity,
  podIdentitySchema,
  quietly,
} from '@muster/model';
import type { NodeTraces } from '@muster/supervisor';
import { readText } from './files.ts';
import { pidsIn, podUidsIn } from './kubelet/places.ts';
import { findKubelet } from './kubelet/socket.ts';

/** Pods that are deleted together share one pass over /proc. */
const LISTING_LASTS_MS = 100;
const UID = /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/;

function cgroupsOf(pid: string): string | null {
  return readText(`/proc/${pid}/cgroup`);
}

/** Every process of the host that is in a Kubernetes pod. */
export function readPodProcesses(): { pid: string; uids: string[] }[] {
  return pidsIn('/proc')
    .map((pid) => ({ pid, uids: podUidsIn(cgroupsOf(pid) ?? '') }))
    .filter(({ uids }) => uids.length > 0);
}

/** Throws if this agent could not see the pods' processes. */
export function nodeTraces(hostRoot: string): NodeTraces {
  return { ...podFolders(() => findKubelet(hostRoot).rootDir), hasProcess: processFinder() };
}

/** `findRoot` throws until the kubelet has started. */
export function podFolders(findRoot: () => string): Omit<NodeTraces, 'hasProcess'> {
  let pods: string | undefined;
  const pathOf = (...parts: string[]): string => join((pods ??= join(findRoot(), 'pods')), ...parts);
  const list = (...parts: string[]): string[] | undefined => quietly(() => readdirSync(pathOf(...parts)));
  return {
    // A static pod's folder is named by a hash.
    folders: () => list()?.filter((name) => UID.test(name)) ?? null,
    hasStarted: (uid) => (list(uid, 'containers')?.length ?? 0) > 0,
    identityOf: (uid) => identityIn(pathOf(uid, 'volumes/kubernetes.io~downward-api', IDENTITY_VOLUME)),
  };
}

function identityIn(volume: string): PodIdentity | undefined {
  const read = (file: string): string | null => readText(join(volume, file));
  const identity = quietly(() => podIdentitySchema.parse(JSON.parse(read('identity') ?? '')));
  // Someone's copy of a pod has its annotations, but another name.
  if (identity?.namespace !== read('namespace') || kubernetesNameOf(identity) !== read('name')) return undefined;
  // Any pod can have this volume, and that field has no bound. A hello that is too large would lock the agent out.
  const { others: _others, ...demand } = identity.demand;
  return { ...identity, demand };
}

function processFinder(): NodeTraces['hasProcess'] {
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
    return listing.uids.has(uid);
  };
}
