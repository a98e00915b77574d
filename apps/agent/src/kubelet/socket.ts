// Where the kubelet answers questions about its pods' devices.
import { readlinkSync, statSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { quietly } from '@muster/model';
import { kubeletPlaces, USUAL_FOLDER } from './places.ts';

const SOCKET = 'pod-resources/kubelet.sock';
const MOST_LINKS = 40;

/** Where the agent finds a path of the host's. A link's target is the host's too, so it must not lead out of `hostRoot`. */
export function onHost(hostRoot: string, path: string, links = 0): string {
  let reached = '/';
  const parts = path.split('/');
  for (const [at, part] of parts.entries()) {
    const target = links < MOST_LINKS && quietly(() => readlinkSync(join(hostRoot, reached, part)));
    if (target) return onHost(hostRoot, resolve(reached, target, ...parts.slice(at + 1)), links + 1);
    reached = join(reached, part);
  }
  return join(hostRoot, reached);
}

/** Anyone can make a socket of that name. */
function isTrusted(path: string): boolean {
  const stats = quietly(() => statSync(path));
  return stats !== undefined && stats.isSocket() && [0, process.getuid?.()].includes(stats.uid);
}

/** Throws if there is none. */
export function findKubelet(hostRoot: string): { socket: string; rootDir: string } {
  const socket = kubeletPlaces(hostRoot)
    .filter(({ isNested }) => !isNested)
    .flatMap(({ folder }) => [onHost(hostRoot, join(folder, SOCKET)), join(hostRoot, folder, SOCKET)])
    .find(isTrusted);
  if (socket) return { socket, rootDir: dirname(dirname(socket)) };
  const usual = join(hostRoot, USUAL_FOLDER, SOCKET);
  throw new Error(
    `no socket was found at ${usual} or in another kubelet folder; that takes root, and in a pod --host-root`,
  );
}
