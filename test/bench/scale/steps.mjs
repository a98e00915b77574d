// What the scale benchmark times, the same for a coordinator and for the floor.
import { readFileSync, rmSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { job, until } from '../../support/cluster.mjs';
import { memoryOf } from '../../support/memory.mjs';
import { cpuMs } from '../measure.mjs';

const SETTLE_MS = 3000;
const WATCH_MS = 15_000;
const GIVE_UP_MS = 180_000;
export const JOBS_PER_APPLY = 500;
const APPLIES_AT_ONCE = 2;

/** Nothing but heartbeats. */
export async function atRest({ process: server, delayFile }) {
  await sleep(SETTLE_MS);
  rmSync(delayFile, { force: true });
  server.kill('SIGUSR2');
  const [startedAt, before] = [performance.now(), cpuMs(server.pid).own];
  await sleep(WATCH_MS);
  const cpuPercent = (100 * (cpuMs(server.pid).own - before)) / (performance.now() - startedAt);
  server.kill('SIGUSR2');
  const delay = await until('the delays to be written', () => JSON.parse(readFileSync(delayFile, 'utf8')));
  return { cpuPercent, ...memoryOf(server), ...delay };
}

/** From the first request until the agents have started `pods` pods, and the server shows the last as running. */
async function timeStarts(server, agents, pods, submit) {
  let awaited = pods;
  const lastStarted = new Promise((resolve, reject) => {
    setTimeout(() => reject(new Error(`${awaited} of ${pods} pods were never ordered`)), GIVE_UP_MS).unref();
    const count = ({ start }) => (awaited -= start.length) === 0 && resolve(start.at(-1)?.identity.owner?.name);
    for (const agent of agents) agent.onOrders = count;
  });
  const startedAt = performance.now();
  const [name] = await Promise.all([lastStarted, submit()]);
  await until(`${name} to run`, () => server.isRunning(name), GIVE_UP_MS);
  return performance.now() - startedAt;
}

export async function startGang(server, agents, replicas) {
  const ms = await timeStarts(server, agents, replicas, () => server.apply([job('gang', { replicas, chips: 8 })]));
  await server.remove('gang', agents);
  return ms;
}

/** From here on a gang's ranks are also sent HCCL's rank table, which names each of its chips. */
export async function giveChipsAddresses(agents) {
  for (const [at, agent] of agents.entries()) {
    for (const chip of agent.chips) chip.deviceIp = `10.${chip.card}.${at >> 8}.${at & 255}`;
    agent.reportChips();
    await sleep(1);
  }
  await sleep(SETTLE_MS);
}

export async function jobsPerSecond(server, agents, count) {
  let next = 0;
  const applyInTurn = async () => {
    while (next < count) {
      const length = Math.min(JOBS_PER_APPLY, count - next);
      await server.apply(Array.from({ length }, () => job(`job-${next++}`, { chips: 1 })));
    }
  };
  const submit = () => Promise.all(Array.from({ length: APPLIES_AT_ONCE }, applyInTurn));
  return (1000 * count) / (await timeStarts(server, agents, count, submit));
}

/** After `kill -9`, from the start of the new process. */
export async function restart(server, agents) {
  let disturbed = 0;
  for (const agent of agents) agent.onOrders = ({ start, stop }) => (disturbed += start.length + stop.length);
  await server.kill();
  const welcomed = agents.map((agent) => new Promise((resolve) => (agent.onWelcome = resolve)));
  const startedAt = performance.now();
  await server.start();
  const servingMs = performance.now() - startedAt;
  await Promise.race([Promise.all(welcomed), sleep(GIVE_UP_MS, null, { ref: false })]);
  await until('every host to be ready', () => server.hasEveryHost(agents.length), GIVE_UP_MS);
  return { servingMs, backMs: performance.now() - startedAt, disturbed: () => disturbed };
}
