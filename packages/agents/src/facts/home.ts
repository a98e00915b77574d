// What an agent's hello and reports say of its machine and its data folder.
import { isDeepStrictEqual } from 'node:util';
import {
  factType,
  type HostRecord,
  hostSubject,
  type Plan,
  type PodRecord,
  put,
  vanished,
  warn,
  type World,
} from '@muster/fleet';
import type { AgentHome } from '@muster/model';

/** A refused agent tries again every few seconds, and a lost folder has many pods. */
const NOTED_EVERY_MS = 60_000;

export const copyRefused = factType('copy refused', ({ fleet, now }, name: string, from: string, why: string) => {
  const host = fleet.hosts.get(name);
  const sinceMs = now - (host?.refusedCopy?.at ?? -Infinity);
  if (!host || sinceMs < NOTED_EVERY_MS) return [];
  const message = `an agent at ${from} has this host's credential, and is refused: ${why}`;
  const isNews = message !== host.refusedCopy?.message || sinceMs > 2 * NOTED_EVERY_MS;
  return [
    put('hosts', { ...host, refusedCopy: { at: now, from, message } }),
    ...(isNews ? [warn(hostSubject(host), 'CopyRefused', message)] : []),
  ];
});

export function describeHome(address: string, home: AgentHome | undefined): string {
  return `${address}:${home?.path}`;
}

/** `listed` are the ids of the pods that the agent has. */
export const homeFound = factType('home', (world, name: string, home: AgentHome | undefined, listed: string[]) => {
  const host = world.fleet.hosts.get(name);
  if (!host || isDeepStrictEqual(host.home, home)) return [];
  const wasRefused = host.refusedCopy?.from === describeHome(host.facts.address, home);
  const settled = { ...host, home, ...(wasRefused && { refusedCopy: undefined }) };
  if (!host.home || home?.lossId === undefined || home.lossId === host.home.lossId) return [put('hosts', settled)];
  // One may have run and ended with no word of it heard, and the agent would no longer know not to start it again.
  const ids = new Set(listed);
  const inDoubt = world.fleet.holdersByHost
    .get(name)
    .filter(({ id, state, runtime }) => runtime === 'process' && state === 'pending' && !ids.has(id));
  return [put('hosts', settled), ...podsLost(world, settled), ...inDoubt.map((pod) => put('pods', vanished(pod)))];
});

/** For a pod that is newly known to have lost its folder. */
export function folderLost(world: World, pod: PodRecord): Plan {
  const host = world.fleet.hosts.get(pod.host);
  return host ? podsLost(world, host) : [];
}

function podsLost({ now }: World, host: HostRecord): Plan {
  if (now - (host.podsLostAt ?? -Infinity) < NOTED_EVERY_MS) return [];
  const message = "its pods' folders were deleted or moved away; the pods that still run keep their chips";
  return [put('hosts', { ...host, podsLostAt: now }), warn(hostSubject(host), 'PodFoldersLost', message)];
}
