import { isDeepStrictEqual } from 'node:util';
import { TABLE_NAMES } from '@muster/fleet';
import type { CoordinatorMessageOf } from '@muster/model';
import type { Checker } from './checker.ts';

/** Nothing is sent or shown that is not stored, even after a commit has failed. */
export const checkCommitFirst: Checker = (world, fail) => {
  const { stored } = world;
  /** Rows never change in place, so a pair that matched once needs no second look. */
  const matched = new WeakMap<object, object | undefined>();
  let touched = false;

  function checkSent(host: string, { start, stop, forget }: CoordinatorMessageOf<'orders'>): void {
    for (const { identity } of start) {
      const pod = stored.pods.get(identity.id);
      if (pod?.host !== host || pod.stop) fail(`${host} was told to start ${identity.name} before that was stored`);
    }
    for (const { id, signal } of stop) {
      const order = stored.pods.get(id)?.stop;
      if (!order || (signal === 'SIGKILL' && order.killedAt === null))
        fail(`${signal} for ${id} was sent before it was stored`);
    }
    for (const id of forget) {
      const pod = stored.pods.get(id);
      if (pod?.host === host && pod.state !== 'ended')
        fail(`${host} was told to forget ${id} before its exit was stored`);
    }
  }

  return {
    observe(event) {
      if (event.type === 'sent' && event.message.type === 'orders') checkSent(event.host, event.message);
      touched ||= event.type === 'committed' || event.type === 'commitFailed' || event.type === 'coordinatorStarted';
    },
    afterStep() {
      const engine = world.coordinator.serving?.plane.engine;
      if (!engine) return;
      if (engine.revision !== world.store.revision) fail(`revision ${engine.revision} is shown but not stored`);
      for (const table of touched ? TABLE_NAMES : []) {
        if (engine.fleet[table].size !== stored[table].size) fail(`the ${table} shown are not those stored`);
        for (const row of engine.fleet[table].values()) {
          const storedRow = stored[table].get(row.id);
          if (storedRow && (world.store.sources.get(storedRow) === row || matched.get(row) === storedRow)) continue;
          if (!isDeepStrictEqual(JSON.parse(JSON.stringify(row)), storedRow))
            fail(`${row.id} of ${table} is not shown as stored`);
          matched.set(row, storedRow);
        }
      }
      touched = false;
    },
  };
};
