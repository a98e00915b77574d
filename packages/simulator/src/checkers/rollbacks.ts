import { changesTo, type Checker } from './checker.ts';

/** A database that was put back is found out before any host gets an order, and no other is taken for one. */
export const checkRollbacks: Checker = (world, fail) => {
  /** While a rollback is unnoticed, the hosts that can tell of it. */
  let witnesses: Set<string> | undefined;

  return {
    observe(event) {
      if (event.type === 'rolledBack') witnesses = new Set(world.machines.map(({ name }) => name));
      for (const { before, after } of changesTo('lineages', event)) {
        if ((before?.generation ?? 0) === after?.generation) continue;
        if (!witnesses) fail('work was held for a rollback, and there has been none');
        witnesses = undefined;
      }
      if (event.type === 'sent' && event.message.type === 'orders' && witnesses?.has(event.host))
        fail(`${event.host} was given orders from a database that had been rolled back`);
    },
  };
};
