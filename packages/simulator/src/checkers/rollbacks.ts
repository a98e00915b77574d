import { changesTo, type Checker } from './checker.ts';

/** A database that was put back is found out before any host gets an order, and no other is taken for one. */
export const checkRollbacks: Checker = (world, fail) => {
  let isUnnoticed = false;

  return {
    observe(event) {
      if (event.type === 'rolledBack') isUnnoticed = true;
      for (const { before, after } of changesTo('lineages', event)) {
        if ((before?.generation ?? 0) === after?.generation) continue;
        if (!isUnnoticed) fail('work was held for a rollback, and there has been none');
        isUnnoticed = false;
      }
      if (isUnnoticed && event.type === 'sent' && event.message.type === 'orders' && world.machine(event.host)?.mark)
        fail(`${event.host} was given orders from a database that had been rolled back`);
    },
  };
};
