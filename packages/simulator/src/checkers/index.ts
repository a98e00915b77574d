import type { World } from '../world/world.ts';
import { checkBreaker } from './breaker.ts';
import type { Checker } from './checker.ts';
import { checkChips } from './chips.ts';
import { checkClaims } from './claims.ts';
import { checkCommitFirst } from './commit-first.ts';
import { checkCopies } from './copies.ts';
import { checkDates } from './dates.ts';
import { checkDrains } from './drains.ts';
import { checkDurability } from './durability.ts';
import { checkErrors } from './errors.ts';
import { checkFreezes } from './freezes.ts';
import { checkGangs } from './gangs.ts';
import { checkHolders } from './holders.ts';
import { checkInstanceSets } from './instance-sets.ts';
import { checkLeases } from './leases.ts';
import { checkLiveness } from './liveness.ts';
import { checkOrders } from './orders.ts';
import { checkPlacement } from './placement.ts';
import { checkPools } from './pools.ts';
import { checkPreemption } from './preemption.ts';
import { checkReasons } from './reasons.ts';
import { checkRepairs } from './repairs.ts';
import { checkRestores } from './restores.ts';
import { checkRetries } from './retries.ts';
import { checkSharedCauses } from './shared-causes.ts';
import { checkTrails } from './trails.ts';
import { checkRollbacks } from './rollbacks.ts';

/** Each with the promise that it guards, by its number in docs/simulation.md. */
const PROMISES = new Map<Checker, string>([
  [checkChips, 'promise 1'],
  [checkGangs, 'promise 2'],
  [checkDurability, 'promise 3'],
  [checkCommitFirst, 'promise 3'],
  [checkRollbacks, 'promise 3'],
  [checkDates, 'promise 3'],
  [checkOrders, 'promise 4'],
  [checkLeases, 'promise 4'],
  [checkFreezes, 'promise 4'],
  [checkCopies, 'promise 5'],
  [checkLiveness, 'promise 6'],
  [checkBreaker, 'promise 6'],
  [checkSharedCauses, 'promise 6'],
  [checkRetries, 'promise 7'],
  [checkTrails, 'promise 7'],
  [checkPreemption, 'preemption'],
  [checkPlacement, 'placement'],
  [checkReasons, 'promise 9'],
  [checkHolders, 'promise 2'],
  [checkClaims, 'claims'],
  [checkPools, 'pools'],
  [checkDrains, 'drains'],
  [checkRepairs, 'repairs'],
  [checkInstanceSets, 'instance sets'],
  [checkRestores, 'restores'],
  [checkErrors, 'errors'],
]);

export const CHECKERS: readonly Checker[] = [...PROMISES.keys()];

/** Returns what to call after each step, which throws the first violation. */
export function startCheckers(world: World, checkers: readonly Checker[]): () => void {
  // Not thrown where it is found, since the real code in between would catch it.
  let first: string | undefined;
  const running = checkers.map((checker) => {
    const prefix = PROMISES.has(checker) ? `[${PROMISES.get(checker)}] ` : '';
    return checker(world, (violation) => (first ??= prefix + violation));
  });
  const ofStore = running.flatMap((checks) => checks.ofStore ?? []);
  let backup: typeof ofStore = [];
  world.listen((event) => {
    if (event.type === 'backedUp') backup = structuredClone(ofStore);
    for (const checks of running) checks.observe?.(event);
    for (const [index, known] of event.type === 'restored' ? ofStore.entries() : []) {
      known.clear();
      backup[index]?.forEach((value, key) => (known instanceof Map ? known.set(key, value) : known.add(value)));
    }
  });
  return () => {
    for (const checks of running) checks.afterStep?.();
    if (first !== undefined) throw new Error(first);
  };
}
