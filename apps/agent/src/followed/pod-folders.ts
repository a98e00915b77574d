// The kubelet's folders are reached through the root of a process of the host. An agent in a pod cannot write to its
// own mount of them.
import { readdirSync } from 'node:fs';
import type { FileHandle } from 'node:fs/promises';
import { join, relative } from 'node:path';
import { type PodBrief, quietly } from '@muster/model';
import { readText } from '../files.ts';
import { findKubelet } from '../kubelet/socket.ts';
import { podUidsIn } from '../kubernetes-pods.ts';
import { openWithin } from './within.ts';

const LOGS_FOLDER = '/var/log/pods';
const USUAL_FOLDER = '/var/lib/kubelet';
const SEARCH_LASTS_MS = 5000;

/** Where the kubelet keeps a pod's files. Each rejects while the folder is not there. */
export interface PodFolders {
  logsOf(pod: PodBrief): Promise<FileHandle>;
  volumesOf(pod: PodBrief): Promise<FileHandle>;
}

interface Place {
  root: string;
  /** The kubelet's own, under that root. */
  folder: string;
}

/** Any user and any pod can give a process that name. */
function isKubelet(pid: string): boolean {
  if (readText(`/proc/${pid}/comm`) !== 'kubelet\n') return false;
  const isRoot = /^Uid:\s+0\s/m.test(readText(`/proc/${pid}/status`) ?? '');
  return isRoot && podUidsIn(readText(`/proc/${pid}/cgroup`) ?? '').length === 0;
}

function hostsPlace(hostRoot: string): Place {
  const folder = quietly(() => join('/', relative(hostRoot, findKubelet(hostRoot).rootDir))) ?? USUAL_FOLDER;
  return { root: '/proc/1/root', folder };
}

/** A kubelet may have mounts of its own, in which it alone has these folders. */
function kubeletsPlaces(): Place[] {
  return readdirSync('/proc')
    .filter((name) => /^\d+$/.test(name) && isKubelet(name))
    .map((pid) => {
      const folder = /\0--root-dir[=\0]([^\0]+)/.exec(readText(`/proc/${pid}/cmdline`) ?? '')?.[1] ?? USUAL_FOLDER;
      return { root: `/proc/${pid}/root`, folder };
    });
}

export function kubeletFolders(hostRoot: string): PodFolders {
  let search = { at: -Infinity, places: [] as Place[] };
  function places(): Place[] {
    if (performance.now() - search.at > SEARCH_LASTS_MS)
      search = { places: [hostsPlace(hostRoot), ...kubeletsPlaces()], at: performance.now() };
    return search.places;
  }
  async function find(pathIn: (folder: string) => string): Promise<FileHandle> {
    for (const { root, folder } of places()) {
      const found = await openWithin(root, pathIn(folder)).catch(() => undefined);
      if (found) return found;
    }
    throw new Error(`the agent finds no ${pathIn(USUAL_FOLDER)}, nor a kubelet with another --root-dir that has it`);
  }
  return {
    logsOf: ({ namespace, name, uid, container }) =>
      find(() => `${LOGS_FOLDER}/${namespace}_${name}_${uid}/${container}`),
    volumesOf: ({ uid }) => find((folder) => `${folder}/pods/${uid}`),
  };
}
