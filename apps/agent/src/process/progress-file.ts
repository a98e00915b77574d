import type { Stats } from 'node:fs';
import { stat } from 'node:fs/promises';
import type { ProgressFile } from '@muster/supervisor';

let previousLook: Promise<unknown> = Promise.resolve();

/** Null when the file is not there. Looks take turns, so that a dead network mount ties up only one of Node's threads. */
export function lookAtProgress(
  path: string,
  startedAtMs: number,
  statOf: (path: string) => Promise<Stats> = stat,
): Promise<ProgressFile | null> {
  const look = previousLook
    .then(() => statOf(path))
    .then(
      ({ ino, size, mtimeMs }) => ({
        version: `${ino} ${size} ${mtimeMs}`,
        ageMs: Date.now() - mtimeMs,
        changedSinceStart: mtimeMs >= startedAtMs,
      }),
      () => null,
    );
  previousLook = look;
  return look;
}
