import { needOf, type RuntimeName, type Source } from '@muster/fleet';

/** The part of a claim's record that allocation reads. */
export interface ClaimLists<Id> {
  readonly id: Id;
  readonly terminating: boolean;
  readonly refusesRoot?: true;
  readonly source?: Source;
  readonly spec: { readonly replicas: number; readonly release: readonly string[] };
  readonly allocated: readonly (string | null)[];
  readonly released: readonly string[];
}

interface Offered {
  readonly name: string;
  readonly runtime?: RuntimeName;
  readonly mayBeRoot?: true | undefined;
}

/** Whether the claim's author has the right to such a pod. */
export function mayHave({ refusesRoot, source }: ClaimLists<unknown>, { runtime, mayBeRoot }: Offered): boolean {
  return !(refusesRoot && mayBeRoot) && !(source && runtime === 'process');
}

/** A claim with nothing to be granted or to return has no key in that map. */
export interface Allocation<Id, Pod> {
  readonly grant: Map<Id, Pod[]>;
  readonly return: Map<Id, string[]>;
  /** The need that was left unmet. */
  readonly shortfall: number;
}

/** The packed allocator: takes the wants in order and fills each as far as it can from the front of the ready pods. */
export function pack<Id, Pod>(
  wants: Iterable<{ readonly id: Id; readonly need: number; refuses?(pod: Pod): boolean }>,
  readyPods: Iterable<Pod>,
): Pick<Allocation<Id, Pod>, 'grant' | 'shortfall'> {
  const unseen = readyPods[Symbol.iterator]();
  let passedOver: Pod[] = [];
  const grant = new Map<Id, Pod[]>();
  let shortfall = 0;
  for (const want of wants) {
    const granted: Pod[] = [];
    const refused: Pod[] = [];
    while (granted.length < want.need) {
      const pod = passedOver.shift() ?? (unseen.next().value as Pod | undefined);
      if (!pod) break;
      (want.refuses?.(pod) ? refused : granted).push(pod);
    }
    passedOver = [...refused, ...passedOver];
    if (granted.length > 0) grant.set(want.id, granted);
    shortfall += want.need - granted.length;
  }
  return { grant, shortfall };
}

/**
 * Packs a pool's claims, and says what they return. `ledger` gives each claimed pod's claim, by the pod's name; a pod
 * under no listed claim is an orphan, and is returned. It reads no further into `readyPods` than it grants.
 */
export function allocate<Id, Pod extends Offered>(pool: {
  readonly ledger: ReadonlyMap<string, Id>;
  readonly readyPods: Iterable<Pod>;
  readonly claims: readonly ClaimLists<Id>[];
}): Allocation<Id, Pod> {
  const { ledger, claims } = pool;
  const returned = new Map<Id, string[]>();
  const wants = claims.map((claim) => {
    const gone = new Set(claim.released);
    const returning = (claim.terminating ? claim.allocated : claim.spec.release).filter(
      (name): name is string => name !== null && !gone.has(name) && ledger.get(name) === claim.id,
    );
    if (returning.length > 0) returned.set(claim.id, returning);
    // A pod that this claim gave back is still in its lists, and would go straight back again.
    const refuses = (pod: Pod): boolean => gone.has(pod.name) || ledger.has(pod.name) || !mayHave(claim, pod);
    return { id: claim.id, need: needOf(claim), refuses };
  });
  const known = new Set(claims.map(({ id }) => id));
  for (const [name, id] of ledger) {
    if (!known.has(id)) returned.set(id, [...(returned.get(id) ?? []), name]);
  }
  return { ...pack(wants, pool.readyPods), return: returned };
}
