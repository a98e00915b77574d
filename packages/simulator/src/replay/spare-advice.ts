import { DAY_MS } from '@muster/model';
import type { Outage, Scenario } from './scenario.ts';

export const COVERAGE = 0.99;

export interface SpareAdvice {
  readonly faults: number;
  readonly days: number;
  readonly meanHostsDown: number;
  readonly mostHostsDown: number;
  /** Enough to stand in for all that are down, for `COVERAGE` of the time. */
  readonly spareHosts: number;
  /** For the largest gang: enough that `COVERAGE` of its faults find one warm. Null if there is no gang. */
  readonly gang: { readonly replicas: number; readonly spares: number } | null;
}

/** From all the faults seen, whether or not the jobs last that long. Null if there were none. */
export function adviseSpares({ hosts, jobs, faults }: Scenario, refillMs: number): SpareAdvice | null {
  if (faults.outages.length === 0 || faults.spanMs === 0) return null;
  const outages = withoutOverlaps(faults.outages);
  const msByHostsDown = timeByHostsDown(outages, faults.spanMs);
  let coveredMs = 0;
  const replicas = jobs.reduce((most, job) => Math.max(most, job.replicas), 0);
  const share = Math.min((replicas - 1) / (hosts.length - 1), 1);
  return {
    faults: faults.outages.length,
    days: faults.spanMs / DAY_MS,
    meanHostsDown: msByHostsDown.reduce((sum, ms, down) => sum + ms * down, 0) / faults.spanMs,
    mostHostsDown: msByHostsDown.findLastIndex((ms) => ms > 0),
    spareHosts: msByHostsDown.findIndex((ms) => (coveredMs += ms) >= COVERAGE * faults.spanMs),
    gang: replicas > 1 ? { replicas, spares: sparesFor(outages, refillMs, share) } : null,
  };
}

/** In order of their start. */
function withoutOverlaps(outages: readonly Outage[]): Outage[] {
  const latest = new Map<string, { endMs: number }>();
  const copies = outages.map((outage) => ({ ...outage })).sort((a, b) => a.startMs - b.startMs);
  return copies.filter((outage) => {
    const last = latest.get(outage.host);
    const overlaps = last !== undefined && outage.startMs < last.endMs;
    if (overlaps) last.endMs = Math.max(last.endMs, outage.endMs);
    else latest.set(outage.host, outage);
    return !overlaps;
  });
}

function timeByHostsDown(outages: readonly Outage[], spanMs: number): number[] {
  const steps = [
    ...outages.map(({ startMs }) => ({ at: startMs, by: 1 })),
    ...outages.map(({ endMs }) => ({ at: endMs, by: -1 })),
    { at: spanMs, by: 0 },
  ].sort((a, b) => a.at - b.at);
  const times: number[] = [];
  let [down, since] = [0, 0];
  for (const { at, by } of steps) {
    times[down] = (times[down] ?? 0) + at - since;
    [down, since] = [down + by, at];
  }
  return times;
}

/**
 * A spare that is used is warm again after `refillMs`, so only bursts need more than one. Each other fault of a burst
 * is taken to have hit the same gang with the chance `share`.
 */
function sparesFor(outages: readonly Outage[], refillMs: number, share: number): number {
  const faultsBySparesInUse: number[] = [];
  // The binomial chances, by how many faults came just before.
  const chances = [[1]];
  let first = 0;
  outages.forEach(({ startMs }, index) => {
    while ((outages[first]?.startMs ?? Infinity) < startMs - refillMs) first++;
    const last = chances.at(-1) ?? [];
    if (index - first === chances.length)
      chances.push([...last, 0].map((chance, hits) => chance * (1 - share) + (last[hits - 1] ?? 0) * share));
    chances[index - first]?.forEach((chance, hits) => {
      faultsBySparesInUse[hits] = (faultsBySparesInUse[hits] ?? 0) + chance;
    });
  });
  let covered = 0;
  return 1 + faultsBySparesInUse.findIndex((faults) => (covered += faults) >= COVERAGE * outages.length);
}
