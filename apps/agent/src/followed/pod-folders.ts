import type { FileHandle } from 'node:fs/promises';
import type { PodBrief } from '@muster/model';
import { kubeletPlaces, USUAL_FOLDER } from '../kubelet/places.ts';
import { openWithin } from './within.ts';

const LOGS_FOLDER = '/var/log/pods';

/** Where the kubelet keeps a pod's files. Each rejects while the folder is not there. */
export interface PodFolders {
  logsOf(pod: PodBrief): Promise<FileHandle>;
  volumesOf(pod: PodBrief): Promise<FileHandle>;
}

export function kubeletFolders(hostRoot: string): PodFolders {
  async function find(pathIn: (folder: string) => string): Promise<FileHandle> {
    const tried = new Set<string>();
    for (const { root, folder } of kubeletPlaces(hostRoot)) {
      const path = pathIn(folder);
      const found = !tried.has(root + path) && (await openWithin(root, path).catch(() => undefined));
      if (found) return found;
      tried.add(root + path);
    }
    throw new Error(`the agent finds no ${pathIn(USUAL_FOLDER)}, nor a kubelet with another --root-dir that has it`);
  }
  return {
    logsOf: ({ namespace, name, uid, container }) =>
      find(() => `${LOGS_FOLDER}/${namespace}_${name}_${uid}/${container}`),
    volumesOf: ({ uid }) => find((folder) => `${folder}/pods/${uid}`),
  };
}
