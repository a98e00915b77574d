// Where the kubelet answers questions about its pods' devices.
import { readlinkSync, statSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { quietly } from '@muster/model';
import { readText } from '../files.ts';

const SOCKET = 'pod-resources/kubelet.sock';
/** Those of Kubernetes and k3s, of MicroK8s, of k0s, and of early k3s. */
const USUAL_FOLDERS = [
  '/var/lib/kubelet',
  '/var/snap/microk8s/common/var/lib/kubelet',
  '/var/lib/k0s/kubelet',
  '/var/lib/rancher/k3s/agent/kubelet',
];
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

/** The kernel lists the socket by the numbered name that it was made under, whatever the kubelet's `--root-dir`. */
function foldersInUse(hostRoot: string): string[] {
  const sockets = readText(join(hostRoot, 'proc/1/net/unix')) ?? '';
  return [...sockets.matchAll(/ (\/.*)\/pod-resources\/\d+$/gm)].map(([, folder = '']) => folder);
}

/** Anyone can make a socket of that name. */
function isTrusted(path: string): boolean {
  const stats = quietly(() => statSync(path));
  return stats !== undefined && stats.isSocket() && [0, process.getuid?.()].includes(stats.uid);
}

/** Throws if there is none. */
export function findKubelet(hostRoot: string): { socket: string; rootDir: string } {
  const socket = [...new Set([...foldersInUse(hostRoot), ...USUAL_FOLDERS])]
    .flatMap((folder) => [onHost(hostRoot, join(folder, SOCKET)), join(hostRoot, folder, SOCKET)])
    .find(isTrusted);
  if (socket) return { socket, rootDir: dirname(dirname(socket)) };
  const usual = join(hostRoot, USUAL_FOLDERS[0] ?? '', SOCKET);
  throw new Error(
    `no socket was found at ${usual} or in another kubelet folder; that takes root, and in a pod --host-root`,
  );
}
