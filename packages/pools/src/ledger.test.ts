// The ledger is the `holder` of each pod. It is stored in one transaction with the claims' records.
import { deleteResource, releasePods } from '@muster/api';
import { put } from '@muster/fleet';
import { describe, expect, it, vi } from 'vitest';
import { claim, fixedPool, PoolRig } from '../../../test/support/rigs/pool-rig.mjs';

const inNamespace = (namespace, manifest) => ({ ...manifest, metadata: { ...manifest.metadata, namespace } });
const claimOnPool1 = (name, replicas) => inNamespace('ns1', claim(name, replicas, { pool: 'pool1' }));
const inNs1 = (kind, name) => ({ kind, name, namespace: 'ns1' });
const DISK_IS_FULL = { code: 'unavailable', message: expect.stringContaining('disk is full') };

async function startPool1(...pods) {
  const rig = await PoolRig.start(['a']);
  await rig.apply(inNamespace('ns1', fixedPool(pods.length, { name: 'pool1', recycle: 'Noop' })));
  await rig.namePods(...pods);
  return rig;
}

function ledgerOf({ fleet }, pool = 'ns1/pool1') {
  const pods = [...fleet.pods.values()].filter(({ namespace, owner }) => `${namespace}/${owner.name}` === pool);
  return Object.fromEntries(pods.flatMap(({ name, grant }) => (grant ? [[name, grant.claimName]] : [])));
}

const storedClaim = (rig, name) => rig.store.load().claims.find((record) => record.name === name);

/** Notes the ledger in memory and the claims being written, as each commit is tried. */
function watchCommits(rig) {
  const tries = [];
  const commit = rig.store.commit.bind(rig.store);
  rig.store.commit = (revision, changes, ...rest) => {
    const claims = changes.filter(({ table, after }) => table === 'claims' && after).map(({ after }) => after);
    tries.push({ ledger: ledgerOf(rig), claims });
    commit(revision, changes, ...rest);
  };
  return tries;
}

/** The next start cannot read this claim's record. */
function damage(rig, name) {
  const { claims, ...snapshot } = rig.store.load();
  vi.spyOn(rig.store, 'load').mockReturnValueOnce({
    ...snapshot,
    claims: claims.filter((record) => record.name !== name),
    unreadableClaimIds: [claims.find((record) => record.name === name).id],
  });
}

describe('the ledger', () => {
  it('says which claim holds each pod', async () => {
    const rig = await startPool1('p1');
    await rig.apply(claimOnPool1('c1', 1));
    expect(ledgerOf(rig)).toEqual({ p1: 'c1' });
    expect(rig.fleet.podsByClaim.get(storedClaim(rig, 'c1').id).map(({ name }) => name)).toEqual(['p1']);
  });

  it('is empty for a pool or a claim that nothing is known of', async () => {
    const rig = await PoolRig.start(['a']);
    expect([rig.list('Pod', { pool: 'pool1' }), rig.fleet.podsByClaim.get('c1')]).toEqual([[], []]);
  });

  it('is cleared with its pool, and a pool of that name in another namespace keeps its own', async () => {
    const rig = await startPool1('p1');
    await rig.apply(claimOnPool1('c1', 1), fixedPool(1, { name: 'pool1' }), claim('c1', 1, { pool: 'pool1' }));
    rig.agents.a.diesOn = [];
    await rig.request(deleteResource(inNs1('Pool', 'pool1')));
    expect(ledgerOf(rig)).toEqual({});
    expect(rig.pod('p1').stop.reason).toBe('its pool was deleted');
    expect(Object.values(ledgerOf(rig, 'default/pool1'))).toEqual(['c1']);
  });
});

describe('committing a grant', () => {
  it('takes the pods in memory first, then stores the whole list', async () => {
    const rig = await startPool1('p1', 'p2');
    const tries = watchCommits(rig);
    await rig.apply(claimOnPool1('c1', 2));
    expect(tries).toMatchObject([
      { ledger: { p1: 'c1', p2: 'c1' }, claims: [{ name: 'c1', allocated: ['p1', 'p2'], guarded: true }] },
    ]);
  });

  it('touches neither ledger nor record when the old list cannot be read', async () => {
    const rig = await startPool1('p-old', 'p1');
    await rig.apply(claimOnPool1('c1', 1));
    damage(rig, 'c1');
    await rig.restartAndReconnect();
    await expect(rig.apply(claimOnPool1('c1', 2))).rejects.toThrow('the stored record of claim c1 is unreadable');
    expect([ledgerOf(rig), storedClaim(rig, 'c1').allocated]).toEqual([{ 'p-old': 'c1' }, ['p-old']]);
  });

  it('rolls the ledger back when the store fails', async () => {
    const rig = await startPool1('p-old', 'p1');
    await rig.apply(claimOnPool1('c1', 1));
    const tries = watchCommits(rig);
    rig.store.failing = true;
    await expect(rig.request(deleteResource(inNs1('Pod', 'p-old')))).rejects.toMatchObject(DISK_IS_FULL);
    expect([tries[0].ledger, tries[0].claims[0].allocated]).toEqual([{ p1: 'c1' }, ['p1']]);
    expect([ledgerOf(rig), storedClaim(rig, 'c1').allocated]).toEqual([{ 'p-old': 'c1' }, ['p-old']]);
  });
});

describe('committing a return', () => {
  it('stores it first, and only then offers the pods to a waiting claim', async () => {
    const rig = await startPool1('p1', 'p2');
    await rig.apply(claimOnPool1('c1', 2), claimOnPool1('c2', 2));
    const tries = watchCommits(rig);
    await rig.request(releasePods(inNs1('Claim', 'c1'), ['p1', 'p2']));
    expect(tries.map(({ ledger }) => ledger)).toEqual([{}, { p1: 'c2', p2: 'c2' }]);
    expect(tries[0].claims).toMatchObject([{ name: 'c1', released: ['p1', 'p2'] }]);
  });

  it('leaves the pod held when the store fails', async () => {
    const rig = await startPool1('p1');
    await rig.apply(claimOnPool1('c1', 1), claimOnPool1('c2', 1));
    const tries = watchCommits(rig);
    rig.store.failing = true;
    await expect(rig.request(releasePods(inNs1('Claim', 'c1'), ['p1']))).rejects.toMatchObject(DISK_IS_FULL);
    expect(tries[0].claims).toMatchObject([{ name: 'c1', released: ['p1'] }]);
    rig.store.failing = false;
    await rig.pass(3000);
    expect([ledgerOf(rig), storedClaim(rig, 'c2').allocated]).toEqual([{ p1: 'c1' }, []]);
  });
});

describe('after a restart', () => {
  it('recovers once, before the first plan', async () => {
    const rig = await startPool1('p1', 'p2', 'p3');
    await rig.apply(claimOnPool1('c1', 1));
    const load = vi.spyOn(rig.store, 'load');
    rig.restart();
    expect(ledgerOf(rig)).toEqual({ p1: 'c1' });
    rig.agents.a.connect();
    for (const name of ['c2', 'c3']) await rig.apply(claimOnPool1(name, 1));
    expect(ledgerOf(rig)).toEqual({ p1: 'c1', p2: 'c2', p3: 'c3' });
    expect(load).toHaveBeenCalledOnce();
    expect(rig.orders('stop')).toEqual([]);
  });

  it.each(['as stored', 'reversed'])('finds a reused pod with its last claim, with the claims %s', async (order) => {
    const rig = await startPool1('p1');
    await rig.apply(claimOnPool1('c1', 1), claimOnPool1('c2', 1));
    await rig.request(releasePods(inNs1('Claim', 'c1'), ['p1']));
    const snapshot = rig.store.load();
    if (order === 'reversed') snapshot.claims.reverse();
    vi.spyOn(rig.store, 'load').mockReturnValueOnce(snapshot);
    await rig.restartAndReconnect();
    expect(ledgerOf(rig)).toEqual({ p1: 'c2' });
    expect(rig.logged.filter((line) => line.includes('inconsistent'))).toEqual([]);
  });

  it('takes back the pods of a claim whose record is gone', async () => {
    const rig = await startPool1('p1', 'p2');
    await rig.apply(claimOnPool1('gone', 2));
    vi.spyOn(rig.store, 'load').mockReturnValueOnce({ ...rig.store.load(), claims: [] });
    await rig.restartAndReconnect();
    expect([ledgerOf(rig), rig.liveNames()]).toEqual([{}, ['p1', 'p2']]);
  });

  it('freezes the pool of an unreadable claim, names the claim, and serves the other pools', async () => {
    const rig = await startPool1('p1', 'p2');
    await rig.apply(claimOnPool1('c1', 1), fixedPool(1));
    damage(rig, 'c1');
    await rig.restartAndReconnect();
    const [blocked, served] = await rig.apply(claimOnPool1('c2', 1), claim('other'));
    expect(blocked.warnings).toEqual([expect.stringContaining('the stored record of claim c1 is unreadable')]);
    expect([ledgerOf(rig), served.resource.status.phase]).toEqual([{ p1: 'c1' }, 'Ready']);

    await rig.request(deleteResource(inNs1('Claim', 'c1')));
    expect(Object.values(ledgerOf(rig))).toEqual(['c2']);
  });
});

it('refuses a plan that frees a pod which its claim still lists', async () => {
  const rig = await startPool1('p1');
  await rig.apply(claimOnPool1('c1', 1));
  const plan = [put('pods', { ...rig.pod('p1'), grant: null }), put('claims', storedClaim(rig, 'c1'))];
  await expect(rig.request(() => ({ plan, reply() {} }))).rejects.toThrow('claim c1 and the ledger disagree');
  expect(ledgerOf(rig)).toEqual({ p1: 'c1' });
});
