import type { Engine } from '@muster/engine';
import { eventHappened, FLEET, warn } from '@muster/fleet';
import { type CancelTimer, type Clock, every } from '@muster/model';
import type { FolderStore } from '@muster/store';

const LOOK_EVERY_MS = 1000;

/** Has an idle coordinator try a write once its database is gone. The refusal shows in the log, `status` and `/readyz`. */
export function watchDatabase(store: FolderStore, engine: Engine, clock: Clock): CancelTimer {
  return every(clock, LOOK_EVERY_MS, () => {
    const loss = store.loss();
    if (loss !== undefined) engine.report('database lost', eventHappened(warn(FLEET, 'DatabaseLost', loss)));
  });
}
