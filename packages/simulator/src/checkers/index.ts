import { checkBreaker } from './breaker.ts';
import type { Checker } from './checker.ts';
import { checkChips } from './chips.ts';
import { checkClaims } from './claims.ts';
import { checkCommitFirst } from './commit-first.ts';
import { checkDurability } from './durability.ts';
import { checkErrors } from './errors.ts';
import { checkGangs } from './gangs.ts';
import { checkHolders } from './holders.ts';
import { checkLeases } from './leases.ts';
import { checkLiveness } from './liveness.ts';
import { checkOrders } from './orders.ts';
import { checkPlacement } from './placement.ts';
import { checkPools } from './pools.ts';
import { checkPreemption } from './preemption.ts';
import { checkReasons } from './reasons.ts';
import { checkRetries } from './retries.ts';

/** Each with the promise that it guards, by its number in docs/simulation.md. */
const PROMISES = new Map<Checker, string>([
  [checkChips, 'promise 1'],
  [checkGangs, 'promise 2'],
  [checkDurability, 'promise 3'],
  [checkCommitFirst, 'promise 3'],
  [checkOrders, 'promise 4'],
  [checkLeases, 'promise 4'],
  [checkLiveness, 'promise 5'],
  [checkBreaker, 'promise 6'],
  [checkRetries, 'promise 7'],
  [checkPreemption, 'preemption'],
  [checkPlacement, 'placement'],
  [checkReasons, 'promise 8'],
  [checkHolders, 'promise 2'],
  [checkClaims, 'claims'],
  [checkPools, 'pools'],
  [checkErrors, 'errors'],
]);

export const CHECKERS: readonly Checker[] = [...PROMISES.keys()];

/** What a checker's failures begin with. */
export function promiseOf(checker: Checker): string {
  const promise = PROMISES.get(checker);
  return promise ? `[${promise}] ` : '';
}
