import type { Engine } from '@muster/engine';
import { datesOf } from '@muster/fleet';
import type { Clock } from '@muster/model';

/** The date may be set while a timer runs. */
const LONGEST_WAIT_MS = 5000;

/** Tells the latest date that it may be, for what must not outlive its end. Its timers may fire early. */
export function dateClock(engine: Engine, clock: Clock): Clock {
  return {
    now: () => datesOf(engine.moment).latest,
    after: (delayMs, callback) => clock.after(Math.min(delayMs, LONGEST_WAIT_MS), callback),
  };
}
