import { datesOf } from '@muster/fleet';
import { LARGEST_SMALL_ERROR_MS } from '../operations/clocks.ts';
import { changesTo, type Checker } from './checker.ts';

/** Clocks that differ by less count as one. */
const NOISE_MS = 1000;

/** A token that has had its time does not work again, whatever the coordinator's clock then does. */
export const checkDates: Checker = ({ clock, coordinator, stored }, fail) => {
  /** By hash, when each really ends. */
  const ends = new Map<string, number>();
  /** Those that were over when the coordinator last wrote by a clock that was right. */
  const over = new Set<string>();
  let hasCommitted = false;

  return {
    ofStore: [over],
    observe(event) {
      if (event.type === 'coordinatorStarted') hasCommitted = false;
      if (event.type !== 'committed') return;
      hasCommitted = true;
      for (const { before, after } of changesTo('tokens', event))
        if (!before && after?.expiresAt) ends.set(after.hash, clock.now() + after.expiresAt - after.createdAt);
      if (coordinator.clockErrorMs !== 0) return;
      for (const { hash, expiresAt } of stored.tokens.values()) {
        const end = ends.get(hash) ?? Infinity;
        // A small error that an outage made up for cannot be seen, so a token that it made may last as much longer.
        const storedEnd = Math.min(Math.max(end, expiresAt ?? Infinity), end + LARGEST_SMALL_ERROR_MS);
        if (clock.now() > storedEnd + NOISE_MS) over.add(hash);
      }
    },
    afterStep() {
      const engine = hasCommitted && over.size > 0 ? coordinator.serving?.plane.engine : undefined;
      if (!engine) return;
      const { latest } = datesOf(engine.moment);
      for (const { id, hash, expiresAt } of engine.fleet.tokens.values())
        if (over.has(hash) && latest < (expiresAt ?? Infinity)) fail(`token ${id} works again after its end`);
    },
  };
};
