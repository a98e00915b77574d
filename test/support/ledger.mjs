// What really ran, as the pods themselves wrote it down, so that tests need not take the API's word for it.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { isAlive, job, until } from './cluster.mjs';

export class Ledger {
  #cluster;
  #file;
  #isAlive;

  /** `isPodAlive` is for pods in a pid namespace of their own. */
  constructor(cluster, isPodAlive = isAlive) {
    this.#isAlive = isPodAlive;
    this.#cluster = cluster;
    this.#file = join(cluster.dir, 'ledger');
    writeFileSync(this.#file, '');
  }

  /** Like `job`, but each pod first signs the ledger. `onTerm` is its trap for SIGTERM; '' ignores the signal. */
  job(name, { script = 'exec sleep 600', onTerm, ...options } = {}) {
    const thousandths = Math.min(options.chips ?? 0, 1) * 1000;
    const lines = [
      onTerm === undefined ? '' : `trap '${onTerm}' TERM`,
      'while read -r pid _; do',
      '  read -r _ _ state _ 2>/dev/null <"/proc/$pid/stat" && [ "$state" != Z ] && alive="$alive,$pid"',
      `done <"${this.#file}"`,
      `echo "$$ $MUSTER_JOB $MUSTER_ATTEMPT $MUSTER_RANK $MUSTER_HOST $MUSTER_CHIPS ${thousandths} $alive" >>"${this.#file}"`,
      script,
    ];
    return job(name, { ...options, script: lines.join('\n') });
  }

  /** Applies such a job, and returns its starts by rank once it is running. */
  async run(name, options) {
    await this.#cluster.apply(this.job(name, options));
    return this.running(name, 1);
  }

  /** Waits until the job is running this attempt, and returns the newest start of each rank. */
  async running(name, attempt) {
    const { pods } = await this.#cluster.jobReaches(name, { phase: 'Running', attempt });
    return until(`the pods of ${name} to sign the ledger`, () => {
      const starts = this.starts(name);
      const byRank = pods.map((pod) =>
        starts.find(({ rank, attempt }) => rank === pod.rank && attempt === pod.attempt),
      );
      return byRank.every(Boolean) && byRank;
    });
  }

  /** In the order started. `beside` has the pids of the ledger's pods that were alive at that moment. */
  starts(name) {
    const numbers = (list) => list.split(',').filter(Boolean).map(Number);
    return this.#cluster
      .read('ledger')
      .split('\n')
      .slice(0, -1)
      .map((line) => line.split(' '))
      .map(([pid, job, attempt, rank, host, chips, thousandths, beside]) => ({
        pid: Number(pid),
        job,
        attempt: Number(attempt),
        rank: Number(rank),
        host,
        chips: numbers(chips),
        thousandths: Number(thousandths),
        beside: numbers(beside),
      }))
      .filter((start) => name === undefined || start.job === name);
  }

  /** The starts whose process still runs. */
  alive(name) {
    return this.starts(name).filter(({ pid }) => this.#isAlive(pid));
  }

  /** The starts of a job that found an earlier copy of their rank still running. */
  overlaps(name) {
    const starts = this.starts(name);
    return starts.filter(({ rank, beside }) =>
      starts.some((other) => other.rank === rank && beside.includes(other.pid)),
    );
  }

  /** Each pod that started twice, or on a chip that had no room for it. */
  violations() {
    const starts = this.starts();
    const nameOf = ({ job, attempt, rank }) => `rank ${rank} of attempt ${attempt} of ${job}`;
    const names = starts.map(nameOf);
    const repeated = names.filter((name, at) => names.indexOf(name) !== at).map((name) => `${name} started twice`);
    const overCommitted = starts.flatMap((start) => {
      const neighbours = starts.filter(({ pid, host }) => host === start.host && start.beside.includes(pid));
      const load = (chip) =>
        neighbours.filter(({ chips }) => chips.includes(chip)).reduce((sum, other) => sum + other.thousandths, 0);
      return start.chips
        .filter((chip) => load(chip) + start.thousandths > 1000)
        .map((chip) => `${nameOf(start)} over-committed chip ${chip} of ${start.host}`);
    });
    return [...repeated, ...overCommitted];
  }
}
