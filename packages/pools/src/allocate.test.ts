import { isWarm } from '@muster/fleet';
import { describe, expect, it } from 'vitest';
import { allocate } from './allocate.ts';

function claim(id, replicas, { allocated = [], release = [], released = [], terminating = false } = {}) {
  return { id, terminating, spec: { replicas, release }, allocated, released };
}

/** Unless `ledger` is given, it agrees with the claims. */
function plan({ pods, pending = [], claims, ledger }) {
  const held = claims.flatMap(({ id, allocated, released }) =>
    allocated.filter((name) => name && !released.includes(name)).map((name) => [name, id]),
  );
  const allocation = allocate({
    ledger: new Map(ledger ? Object.entries(ledger) : held),
    readyPods: pods.map((name) => ({ name, exit: null, ready: !pending.includes(name) })).filter(isWarm),
    claims,
  });
  return {
    grant: Object.fromEntries([...allocation.grant].map(([id, granted]) => [id, granted.map(({ name }) => name)])),
    return: Object.fromEntries(allocation.return),
    shortfall: allocation.shortfall,
  };
}

const NOTHING = { grant: {}, return: {}, shortfall: 0 };

describe('granting', () => {
  it('gives each claim a pod of its own', () => {
    expect(plan({ pods: ['p1', 'p2'], claims: [claim('c1', 1), claim('c2', 1)] })).toEqual({
      ...NOTHING,
      grant: { c1: ['p1'], c2: ['p2'] },
    });
  });

  it('counts a claim that only a pending pod could fill as a shortfall', () => {
    expect(plan({ pods: ['p1', 'p2'], pending: ['p2'], claims: [claim('c1', 1), claim('c2', 1)] })).toEqual({
      ...NOTHING,
      grant: { c1: ['p1'] },
      shortfall: 1,
    });
  });

  it('grants a partly filled claim the new pod alone', () => {
    expect(plan({ pods: ['p1', 'p2'], claims: [claim('c1', 2, { allocated: ['p1'] })] })).toEqual({
      ...NOTHING,
      grant: { c1: ['p2'] },
    });
  });

  it('grants part of a claim when there is no more', () => {
    expect(plan({ pods: ['p1'], claims: [claim('c1', 2)] })).toEqual({
      ...NOTHING,
      grant: { c1: ['p1'] },
      shortfall: 1,
    });
  });

  it('never offers a held pod again', () => {
    expect(plan({ pods: ['p1'], claims: [claim('c1', 1, { allocated: ['p1'] }), claim('c2', 1)] })).toEqual({
      ...NOTHING,
      shortfall: 1,
    });
  });

  it('fills each claim as far as it can before the next', () => {
    expect(plan({ pods: ['p1', 'p2', 'p3'], claims: [claim('c1', 2), claim('c2', 2), claim('c3', 1)] })).toEqual({
      ...NOTHING,
      grant: { c1: ['p1', 'p2'], c2: ['p3'] },
      shortfall: 2,
    });
  });

  it('grants a pod for one that was lost', () => {
    expect(plan({ pods: ['p3'], claims: [claim('c1', 2, { allocated: [null, 'p2'] })] })).toEqual({
      ...NOTHING,
      grant: { c1: ['p3'] },
    });
  });

  it('keeps a pod that a claim gave back for the next claim', () => {
    const grown = claim('c1', 2, { allocated: ['p1'], release: ['p1'], released: ['p1'] });
    expect(plan({ pods: ['p1', 'p2'], claims: [grown, claim('c2', 1)] })).toEqual({
      ...NOTHING,
      grant: { c1: ['p2'], c2: ['p1'] },
    });
  });

  it('grants a terminating claim nothing', () => {
    expect(plan({ pods: ['p1'], claims: [claim('c1', 1, { terminating: true })] })).toEqual(NOTHING);
  });
});

describe('returning', () => {
  it('returns a pod that its claim gives back', () => {
    expect(plan({ pods: ['p1'], claims: [claim('c1', 1, { allocated: ['p1'], release: ['p1'] })] })).toEqual({
      ...NOTHING,
      return: { c1: ['p1'] },
    });
  });

  it('returns only what is not yet recycled, and replaces none of it', () => {
    const c1 = claim('c1', 2, { allocated: ['p1', 'p2'], release: ['p1', 'p2'], released: ['p1'] });
    expect(plan({ pods: ['p1', 'p2'], claims: [c1], ledger: { p1: 'c1', p2: 'c1' } })).toEqual({
      ...NOTHING,
      return: { c1: ['p2'] },
    });
  });

  it('returns all that a terminating claim holds, without being asked', () => {
    const c1 = claim('c1', 2, { terminating: true, allocated: ['p1', 'p2'], released: ['p1'] });
    expect(plan({ pods: ['p1', 'p2'], claims: [c1], ledger: { p1: 'c1', p2: 'c1' } })).toEqual({
      ...NOTHING,
      return: { c1: ['p2'] },
    });
  });

  it('returns the pods of a claim that no longer exists', () => {
    expect(plan({ pods: ['p1', 'p2'], claims: [], ledger: { p1: 'gone', p2: 'gone' } })).toEqual({
      ...NOTHING,
      return: { gone: ['p1', 'p2'] },
    });
  });

  it('returns nothing when replicas is lowered', () => {
    expect(plan({ pods: ['p1', 'p2'], claims: [claim('c1', 1, { allocated: ['p1', 'p2'] })] })).toEqual(NOTHING);
  });

  it("ignores a release of another claim's pod", () => {
    const claims = [claim('c1', 0, { release: ['p1'] }), claim('c2', 1, { allocated: ['p1'] })];
    expect(plan({ pods: ['p1'], claims })).toEqual(NOTHING);
  });
});

describe('the cost of a plan', () => {
  it("reads the pool's ledger once, and each list of each claim once", () => {
    const reads: string[] = [];
    const watched = (owner, object) =>
      new Proxy(object, {
        get(target, field) {
          reads.push(`${owner}.${String(field)}`);
          return target[field];
        },
      });
    const claims = [claim('c1', 2, { allocated: ['p1'], release: ['p1'] }), claim('c2', 1)].map((each) =>
      watched(each.id, { ...each, spec: watched(each.id, each.spec) }),
    );
    allocate(watched('pool', { ledger: new Map([['p1', 'c1']]), readyPods: [{ name: 'p2' }], claims }));
    expect(reads.filter((read) => /ledger|allocated|release/.test(read)).sort()).toEqual([
      ...['c1', 'c2'].flatMap((id) => [`${id}.allocated`, `${id}.release`, `${id}.released`]),
      'pool.ledger',
    ]);
  });

  it('looks at no more pods than it grants', () => {
    const pods = ['p1', 'p2', 'p3'].map((name) => ({ name })).values();
    allocate({ ledger: new Map(), readyPods: pods, claims: [claim('c1', 2)] });
    expect([...pods]).toEqual([{ name: 'p3' }]);
  });
});
