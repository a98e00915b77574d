// How a started process says when it began.
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { until } from '../../support/cluster.mjs';

/** A pause before each round, so that it starts on processes that are asleep, as a real fault finds them. */
export const QUIET_MS = 50;

export function stampCommand(cluster, round) {
  return `date +%s%6N >>"${cluster.dir}/stamps-${round}"`;
}

/** For a bash that is already running, and reads the clock without starting a process. */
export function stampBuiltin(cluster, round) {
  return `now=$EPOCHREALTIME; echo "\${now/[.,]/}" >>"${cluster.dir}/stamps-${round}"`;
}

/** The wall-clock time, in ms, at which the last of a round's processes began. */
export function awaitStamp(cluster, round, processes) {
  return until(`the processes of round ${round}`, () => {
    const microseconds = cluster.read(`stamps-${round}`).split('\n').slice(0, -1).map(Number);
    return microseconds.length === processes && Math.max(...microseconds) / 1000;
  });
}

/** Lets a round's name be used again. */
export function forgetStamps(cluster, round) {
  rmSync(join(cluster.dir, `stamps-${round}`));
}
