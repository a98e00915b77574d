import type { Automation } from '@muster/model';
import type { FleetView } from '../fleet.ts';
import { timeOf } from '../names.ts';
import type { World } from '../world.ts';

/** The id of the one record in the table of pauses. */
export const PAUSE_ID = 'automation pause';

export function automationOf({ fleet, settings }: Pick<World, 'fleet' | 'settings'>): Automation {
  if (settings.observeOnly) return { state: 'ObserveOnly', reason: 'started with --observe-only', until: null };
  const pause = fleet.pauses.get(PAUSE_ID);
  if (!pause) return { state: 'Running', reason: '', until: null };
  return { state: 'Paused', reason: pause.reason, until: pause.until === null ? null : timeOf(pause.until) };
}

/** The id of the restore hold that waits for the hosts. No host can have this name. */
export const HOSTS_HOLD_ID = '(hosts)';

export function hasRestoreHold(fleet: FleetView, id: string): boolean {
  return fleet.restoreHolds.get(id) !== undefined;
}
