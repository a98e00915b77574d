// How ranks are named to people. With a process for each chip, a pod has several, and those are the ones in its log.
import type { Fault } from './incident.ts';

const RUNS_NAMED = 4;

/** The ranks of the pods that have these places in their job, such as `rank 1` or `ranks 0-3, 8 and 9`. */
export function nameRanks(podRanks: readonly number[], processesPerPod = 1): string {
  const runs: { first: number; size: number }[] = [];
  for (const podRank of podRanks.toSorted((a, b) => a - b)) {
    const [first, run] = [podRank * processesPerPod, runs.at(-1)];
    if (run && run.first + run.size === first) run.size += processesPerPod;
    else runs.push({ first, size: processesPerPod });
  }
  const names = runs
    .slice(0, RUNS_NAMED)
    .flatMap(({ first, size }) =>
      size === 1 ? first : size === 2 ? [first, first + 1] : `${first}-${first + size - 1}`,
    );
  const more = runs.slice(RUNS_NAMED).reduce((sum, { size }) => sum + size, 0);
  const last = more > 0 ? `${more} more` : names.pop();
  return names.length === 0 && runs[0]?.size === 1
    ? `rank ${last}`
    : `ranks ${[names.join(', '), last].filter(Boolean).join(' and ')}`;
}

export function ranksOfFault({ rank, processRank, processes }: Fault): string {
  return processRank === undefined ? nameRanks([rank], processes) : `rank ${processRank}`;
}
