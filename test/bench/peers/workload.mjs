// The one workload that every system runs, and the one clock that times it. Its files are in the working folder.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { until } from '../../support/cluster.mjs';
import { nextMillisecond } from '../measure.mjs';
import { QUIET_MS } from '../recovery/stamp.mjs';

export const HOSTS = ['n1', 'n2', 'n3'];
export const LOAD = { seconds: 15, loopsPerCore: 16 };

let workloads = 0;

export class Workload {
  name = `job-${++workloads}`;
  #file = resolve(`${this.name}.stamps`);

  /** `host` is how the system tells a process where it runs, such as `$MUSTER_HOST`. */
  constructor(host) {
    this.script = `date +"%s%6N ${host}" >>${this.#file}; exec sleep 600`;
  }

  /** Waits until this many processes have begun, and returns when and where the last did. */
  started(processes) {
    return until(`process ${processes} of ${this.name}`, () => {
      const stamps = this.#stamps();
      return stamps.length >= processes && stamps[processes - 1];
    });
  }

  /** The time from just before `act` until this many more processes have begun, each on a host of its own. */
  async time(act, { processes = 1, notOn } = {}) {
    await sleep(QUIET_MS);
    const before = this.#stamps().length;
    const actedAt = nextMillisecond();
    await act();
    const { at } = await this.started(before + processes);
    const hosts = this.#stamps()
      .slice(before)
      .map(({ host }) => host);
    const proper = new Set(hosts.filter((host) => HOSTS.includes(host) && host !== notOn));
    if (hosts.length !== processes || proper.size !== processes) throw new Error(`${this.name} ran on ${hosts.join()}`);
    return at - actedAt;
  }

  /** Like `time`, from the spawn of a command. `finish` removes the job, after which the command has to end. */
  async timeCommand([file, ...args], finish, env = {}) {
    let child;
    const options = { env: { ...process.env, ...env }, stdio: 'ignore', timeout: 30_000, killSignal: 'SIGKILL' };
    const ms = await this.time(() => (child = spawn(file, args, options)), { processes: 2 });
    await finish();
    await until(`${file} to end`, () => child.exitCode !== null);
    return ms;
  }

  /** Has `fail` take the host of a one-process job in each round, and `mend` give it back. */
  async timeMoves(rounds, { settle, fail, mend }) {
    return repeat(rounds, async (round) => {
      const { host } = await this.started(round);
      await settle(round);
      const ms = await this.time(() => fail(host), { notOn: host });
      await mend(host);
      return ms;
    });
  }

  #stamps() {
    const lines = readFileSync(this.#file, { encoding: 'utf8', flag: 'a+' }).split('\n').slice(0, -1);
    return lines
      .map((line) => line.split(' '))
      .map(([microseconds, host]) => ({ at: microseconds / 1000, host }))
      .sort((a, b) => a.at - b.at);
  }
}

/** Rounds count from 1. */
export async function repeat(rounds, measure) {
  const samples = [];
  for (let round = 1; round <= rounds; round++) samples.push(await measure(round));
  return samples;
}

/** Keeps rounds from falling in step with a system's own timers. */
export function jitter(periodMs) {
  return sleep(Math.random() * periodMs);
}

/** Crowds every core with busy loops for a while. */
export async function loadEveryCore() {
  const loop = ['--signal=KILL', '--foreground', LOAD.seconds, 'sh', '-c', 'while :; do :; done'];
  const length = LOAD.loopsPerCore * availableParallelism();
  await Promise.all(Array.from({ length }, () => once(spawn('timeout', loop, { stdio: 'ignore' }), 'exit')));
}
