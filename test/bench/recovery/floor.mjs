// The least that any design with a durable coordinator has to do. This process plays the agent.
import { fork, spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { WebSocket } from 'ws';
import { nextMillisecond } from '../measure.mjs';
import { awaitStamp, QUIET_MS, stampBuiltin, stampCommand } from './stamp.mjs';

/**
 * Gives `use` two functions, each of which times one round: two hops and a commit, and then the wake of a waiting
 * process or the spawn of a new one. The cluster only lends its folder, so that both sides commit to the same disk.
 */
export async function withFloor(cluster, use) {
  const relay = fork(new URL('floor-relay.mjs', import.meta.url), [join(cluster.dir, 'floor.db')]);
  const waiter = spawn('bash', ['-c', `while read -r round; do ${stampBuiltin(cluster, '$round')}; done`]);
  try {
    const [port] = await once(relay, 'message', { signal: AbortSignal.timeout(30_000) });
    const socket = new WebSocket(`ws://127.0.0.1:${port}`).on('error', () => {});
    await once(socket, 'open');
    let rounds = 0;
    const timeRound = async (start) => {
      const round = `floor-${rounds++}`;
      socket.once('message', () => start(round));
      await sleep(QUIET_MS);
      const sentAt = nextMillisecond();
      socket.send(round);
      return (await awaitStamp(cluster, round, 1)) - sentAt;
    };
    return await use({
      wake: () => timeRound((round) => waiter.stdin.write(`${round}\n`)),
      spawn: () => timeRound((round) => spawn('sh', ['-c', stampCommand(cluster, round)], { stdio: 'ignore' })),
    });
  } finally {
    await Promise.all([cluster.kill(relay), cluster.kill(waiter)]);
  }
}
