// What benchmarks share.
import { readFileSync } from 'node:fs';
import { Cluster } from '../support/cluster.mjs';

/** Runs `use` on a real cluster, which is stopped even on Ctrl-C: its pods would otherwise live on. */
export async function withCluster(options, use) {
  const starting = Cluster.start(options);
  const stop = () => starting.then((cluster) => cluster.stop());
  let stopping;
  const interrupt = () => (stopping ??= stop().finally(() => process.exit(130)));
  process.on('SIGINT', interrupt).on('SIGTERM', interrupt);
  try {
    return await use(await starting);
  } finally {
    await (stopping ??= stop());
    process.off('SIGINT', interrupt).off('SIGTERM', interrupt);
  }
}

/** For rounds that fail the same chips again and again, which would otherwise be quarantined. */
export function forgiveRepeatedFaults(cluster) {
  const spec = { quarantine: { faults: 0 }, suspectJobs: false };
  return cluster.apply({ apiVersion: 'muster.dev/v1', kind: 'HealthPolicy', metadata: { name: 'default' }, spec });
}

/** The breaker withholds `Lost` when overload silences many hosts at once, but nothing withholds `Suspect`. */
export function countSuspicions(cluster) {
  return cluster.log('coordinator').match(/"type":"Suspect".*"msg":"silent for/g)?.length ?? 0;
}

/** Waits for the wall clock's next millisecond, so that the time returned is exact beside another process's. */
export function nextMillisecond() {
  const before = Date.now();
  for (;;) {
    const now = Date.now();
    if (now !== before) return now;
  }
}

/** Linux shows CPU time to programs in hundredths of a second, whatever its own tick. */
const MS_PER_TICK = 10;

/** The CPU time that a process has used so far, and that of the children it has waited for. */
export function cpuMs(pid) {
  const fromState = readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ').at(-1).split(' ');
  const [user, system, childrenUser, childrenSystem] = fromState.slice(11).map((ticks) => ticks * MS_PER_TICK);
  return { own: user + system, children: childrenUser + childrenSystem };
}

/** By nearest rank. */
export function percentiles(samplesMs) {
  const sorted = samplesMs.toSorted((a, b) => a - b);
  const [p50, p99] = [50, 99].map((percent) => sorted[Math.ceil((sorted.length * percent) / 100) - 1]);
  return { p50, p99, text: `p50 ${p50.toFixed(1)} ms, p99 ${p99.toFixed(1)} ms, ${sorted.length} rounds` };
}
