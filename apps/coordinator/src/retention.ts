import { sweepOldRecords } from '@muster/api';
import type { Engine } from '@muster/engine';
import { keptLongEnoughBefore } from '@muster/fleet';
import { type CancelTimer, type Clock, DAY_MS, type Logger, messageOf } from '@muster/model';
import type { SqliteStore } from '@muster/store';
import type { Uploads } from './uploads/uploads.ts';

const SWEEP_EVERY_MS = 60_000;
/** Few enough not to hold up a heartbeat. */
const EVENTS_PER_DELETE = 2000;

export interface Retention {
  /** How long events, finished jobs and expired tokens are kept, in ms. */
  keepHistory?: number | undefined;
  keepAudit?: number | undefined;
  /** How many records of finished jobs are kept, counting their pods and incidents. */
  keepFinished?: number | undefined;
}

/** Deletes what is past its time, so that the database stops growing. Returns how to stop. */
export function enforceRetention(
  { keepHistory = 30 * DAY_MS, keepAudit = 365 * DAY_MS, keepFinished = 100_000 }: Retention,
  parts: { engine: Engine; store: SqliteStore; uploads: Uploads; clock: Clock; log: Logger },
): CancelTimer {
  const { engine, store, uploads, clock, log } = parts;
  const everyMs = Math.min(SWEEP_EVERY_MS, keepHistory, keepAudit);
  const dueBefore = (keepMs: number): number => keptLongEnoughBefore(engine.moment, keepMs);
  let cancel = clock.after(everyMs, sweep);

  function sweep(): void {
    sweepOldRecords(engine, keepHistory, keepFinished).catch((error: unknown) =>
      log.warn({ reason: messageOf(error) }, 'cannot delete old records'),
    );
    try {
      uploads.collect(engine.fleet, dueBefore(Math.min(DAY_MS, keepHistory)));
    } catch (error) {
      log.warn({ reason: messageOf(error) }, 'cannot delete unused uploads');
    }
    trimEvents();
  }

  function trimEvents(): void {
    let deleted = 0;
    try {
      const trim = (audit: boolean, keepMs: number): number =>
        store.events.trim({ audit, before: dueBefore(keepMs), limit: EVENTS_PER_DELETE });
      deleted = trim(false, keepHistory) + trim(true, keepAudit);
      store.usage.trim(dueBefore(keepAudit));
    } catch (error) {
      log.warn({ reason: messageOf(error) }, 'cannot delete old events');
    }
    cancel = deleted >= EVENTS_PER_DELETE ? clock.after(0, trimEvents) : clock.after(everyMs, sweep);
  }

  return () => cancel();
}
