import { spawnSync } from 'node:child_process';

/** The pipes of two ssh at once, and connections to the coordinator. */
const FILES_FOR_A_HOST = 8;
const SPARE_FILES = 64;

/** Works on so many hosts at once, or on as many as this process may have open files for. Keeps their order. */
export async function inTurns<H, R>(
  hosts: readonly H[],
  parallel: number,
  work: (host: H) => Promise<R>,
): Promise<R[]> {
  const mostFiles = Number(spawnSync('/bin/sh', ['-c', 'ulimit -n'], { encoding: 'utf8' }).stdout) || Infinity;
  const room = Math.max(1, Math.floor((mostFiles - SPARE_FILES) / FILES_FOR_A_HOST));
  const results: R[] = [];
  const queue = hosts.entries();
  const takeTurns = async (): Promise<void> => {
    for (const [index, host] of queue) results[index] = await work(host);
  };
  await Promise.all(Array.from({ length: Math.min(parallel, room, hosts.length) }, takeTurns));
  return results;
}
