import { fork } from 'node:child_process';
import { once } from 'node:events';

const CONNECT_WITHIN_MS = 180_000;

/** Runs `use` while `count` fake hosts are connected and send their heartbeats. */
export async function withCrowd(cluster, count, use) {
  const crowd = fork(new URL('crowd-process.mjs', import.meta.url));
  const signal = AbortSignal.timeout(CONNECT_WITHIN_MS);
  try {
    await once(crowd, 'message', { signal });
    crowd.send({ count, dir: cluster.dir, url: cluster.url, token: cluster.token });
    await once(crowd, 'message', { signal });
    const result = await use();
    const { hosts } = await cluster.api('GET', 'status');
    if (hosts.Ready !== count + cluster.agents.size) throw new Error(`hosts dropped out: ${JSON.stringify(hosts)}`);
    return result;
  } finally {
    await cluster.kill(crowd);
  }
}
