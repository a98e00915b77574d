// Where the kubelet may keep its files. Only signs that no pod can give count: a pod could answer in its place.
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { quietly } from '@muster/model';
import { readText } from '../files.ts';

export const USUAL_FOLDER = '/var/lib/kubelet';
/** Those of MicroK8s, of k0s, and of early k3s. */
const OTHER_FOLDERS = [
  '/var/snap/microk8s/common/var/lib/kubelet',
  '/var/lib/k0s/kubelet',
  '/var/lib/rancher/k3s/agent/kubelet',
];
const POD_VOLUME = /^(?:\S+ ){4}(\S+?)\/pods\/[-0-9a-f]{36}\/volumes\/kubernetes\.io~.* - tmpfs /gm;
const SEARCH_LASTS_MS = 5000;

export interface Place {
  /** That of a process. A kubelet may have mounts of its own, and an agent in a pod cannot write to its `--host-root`. */
  root: string;
  /** The kubelet's own, under that root. */
  folder: string;
  /** It runs in a container with processes of its own, and so may be another node's. */
  isNested?: boolean;
}

let search: { hostRoot: string; at: number; places: Place[] } | undefined;

/** The likeliest first. */
export function kubeletPlaces(hostRoot: string): Place[] {
  if (search?.hostRoot !== hostRoot || performance.now() - search.at > SEARCH_LASTS_MS) {
    const proc = join(hostRoot, 'proc');
    const folders = new Set([...foldersWithMounts(proc), USUAL_FOLDER, ...OTHER_FOLDERS]);
    const onHost = [...folders].map((folder) => ({ root: join(proc, '1/root'), folder }));
    search = { hostRoot, places: [...runningKubelets(proc), ...onHost], at: performance.now() };
  }
  return search.places;
}

/** The systemd cgroup driver writes a UID with `_` in place of `-`. */
export function podUidsIn(cgroups: string): string[] {
  return [...cgroups.matchAll(/pod([0-9a-f]{8}(?:[-_][0-9a-f]+){4})/g)].map(([, uid = '']) => uid.replaceAll('_', '-'));
}

export function pidsIn(proc: string): string[] {
  return readdirSync(proc).filter((name) => /^\d+$/.test(name));
}

function runningKubelets(proc: string): Place[] {
  return (quietly(() => pidsIn(proc)) ?? []).flatMap((pid) => {
    const read = (file: string): string => readText(join(proc, pid, file)) ?? '';
    // Any user and any pod can give a process that name.
    if (read('comm') !== 'kubelet\n' || !/^Uid:\s+0\s/m.test(read('status'))) return [];
    const folder = /\0--root-dir[=\0]([^\0]+)/.exec(read('cmdline'))?.[1] ?? USUAL_FOLDER;
    const cgroups = read('cgroup');
    if (cgroups === '' || podUidsIn(cgroups).length > 0) return [];
    return [{ root: join(proc, pid, 'root'), folder, isNested: /^NSpid:\t\d+\t/m.test(read('status')) }];
  });
}

/** For a kubelet that is part of another program, as in k3s. */
function foldersWithMounts(proc: string): string[] {
  const mounts = readText(join(proc, '1/mountinfo')) ?? '';
  return [...mounts.matchAll(POD_VOLUME)].map(([, folder = '']) => folder.replaceAll(String.raw`\040`, ' '));
}
