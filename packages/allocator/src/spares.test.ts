import { describe, expect, it } from 'vitest';
import { PoolRig } from '../../../test/support/rigs/pool-rig.mjs';

/** Long enough for a pool to refill after a recovery. */
const REFILL_MS = 1100;

const spareHosts = (rig, name = 'train') => rig.job(name).spares.map(({ host }) => host);
const idsOf = (rig, pods) => pods.map(({ name }) => rig.pod(name).id);
const successorIds = (rig) => rig.livePods().flatMap(({ id, succeeds }) => (succeeds ? [id] : []));

describe('a spare', () => {
  it('holds its chips and waits on another host than the ranks, though theirs has room', async () => {
    const rig = await PoolRig.start(['a', 'b']);
    await rig.submit('train', { replicas: 2, chips: 2, spares: 1 });
    expect([rig.hostsOf('train'), rig.job('train').spares]).toMatchObject([
      ['a', 'a'],
      [{ host: 'b', phase: 'Waiting', chips: [0, 1] }],
    ]);
    expect(rig.list('Pool')).toEqual([]);
  });

  it('takes the rank of a failed chip with no new start, and the pool refills afterwards', async () => {
    const rig = await PoolRig.start(['a', 'b', 'c']);
    await rig.submit('train', { spares: 1 });
    const [spare] = idsOf(rig, rig.job('train').spares);
    await rig.setChip('a', 0, 'Critical');
    expect(rig.job('train')).toMatchObject({ phase: 'Running', attempt: 2, retriesLeft: 3, spares: [] });
    expect([idsOf(rig, rig.job('train').pods), rig.orders('start').length]).toEqual([[spare], 2]);
    expect(rig.orders('assign')).toMatchObject([{ env: { MUSTER_RANK: '0', MUSTER_ATTEMPT: '2' } }]);
    await rig.pass(REFILL_MS);
    expect(spareHosts(rig)).toEqual(['c']);
  });

  it('never keeps its own job from starting, and says why it is missing', async () => {
    const rig = await PoolRig.start(['a']);
    await rig.submit('train', { spares: 1 });
    expect(rig.job('train')).toMatchObject({
      phase: 'Running',
      spares: [],
      sparesReason: expect.stringMatching(/room/),
    });
    await rig.addHost('b');
    expect([spareHosts(rig), rig.job('train').sparesReason]).toEqual([['b'], '']);
  });

  it('yields to a waiting job of any priority, and comes back after it', async () => {
    const rig = await PoolRig.start(['a', 'b']);
    await rig.submit('train', { spares: 1, priority: 10 });
    await rig.submit('other');
    expect([rig.job('other').phase, rig.hostsOf('other'), spareHosts(rig)]).toEqual(['Running', ['b'], []]);
    await rig.delete('Job', 'other');
    expect(spareHosts(rig)).toEqual(['b']);
  });

  it('does not yield to a job that would still not fit', async () => {
    const rig = await PoolRig.start(['a', 'b']);
    await rig.submit('train', { spares: 1 });
    await rig.submit('large', { replicas: 2 });
    expect([rig.job('large').phase, spareHosts(rig), rig.orders('stop')]).toEqual(['Pending', ['b'], []]);
  });

  it('moves off a sick chip without disturbing the job', async () => {
    const rig = await PoolRig.start(['a', 'b', 'c']);
    await rig.submit('train', { spares: 1 });
    await rig.setChip('b', 0, 'Critical');
    expect([spareHosts(rig), rig.job('train').attempt, rig.incidents('train')]).toEqual([['c'], 1, []]);
  });

  it('is passed over while its host is out of reach', async () => {
    const rig = await PoolRig.start(['a', 'b', 'c']);
    await rig.submit('train', { spares: 1 });
    rig.agents.b.disconnect();
    await rig.setChip('a', 0, 'Critical');
    expect([rig.job('train').phase, rig.hostsOf('train')]).toEqual(['Running', ['c']]);
  });

  it('that crashes costs the job nothing, backs off and shows its last lines', async () => {
    const rig = await PoolRig.start(['a', 'b']);
    await rig.submit('train', { spares: 1 });
    await rig.endPod(rig.job('train').spares[0].name, 1, { logTail: 'setup failed\n' });
    expect(rig.job('train')).toMatchObject({
      phase: 'Running',
      retriesLeft: 3,
      spares: [],
      sparesReason: expect.stringContaining('backing off'),
      lastSpareFailure: { logTail: 'setup failed\n' },
    });
  });

  it("follows a change to the job's spares", async () => {
    const rig = await PoolRig.start(['a', 'b', 'c']);
    for (const spares of [0, 2, 1, 0]) {
      await rig.submit('train', { spares });
      expect(spareHosts(rig)).toHaveLength(spares);
    }
  });

  it('is still there after a restart of the coordinator', async () => {
    const rig = await PoolRig.start(['a', 'b']);
    await rig.submit('train', { spares: 1, preload: true });
    const before = rig.liveNames();
    await rig.restartAndReconnect();
    expect([rig.liveNames(), rig.orders('stop')]).toEqual([before, []]);
  });

  it.each([
    ['succeeds', (rig) => rig.exit('train', 0, 0)],
    ['is deleted', (rig) => rig.delete('Job', 'train')],
  ])('goes, with the successors, when its job %s', async (_, end) => {
    const rig = await PoolRig.start(['a', 'b']);
    await rig.submit('train', { spares: 1, preload: true });
    await end(rig);
    expect([rig.agents.a.pods.size, rig.agents.b.pods.size, rig.fleet.pools.size]).toEqual([0, 0, 0]);
  });
});

describe('a successor', () => {
  it('waits beside each rank and holds no chips', async () => {
    const rig = await PoolRig.start(['a', 'b']);
    await rig.submit('train', { replicas: 2, preload: true });
    expect(rig.job('train').successors).toEqual({ total: 2, waiting: 2 });
    const successors = rig.livePods().filter(({ succeeds }) => succeeds);
    expect(successors.map(({ host, chips }) => [host, chips]).sort()).toEqual([
      ['a', []],
      ['b', []],
    ]);
  });

  it('and a spare restart a whole gang with no new start, and are then renewed', async () => {
    const rig = await PoolRig.start(['a', 'b', 'c']);
    await rig.submit('train', { replicas: 2, spares: 1, preload: true });
    const starts = rig.orders('start').length;
    await rig.setChip('a', 0, 'Critical');
    expect(rig.job('train')).toMatchObject({
      phase: 'Running',
      pods: [
        { host: 'c', reason: expect.stringContaining('as a spare') },
        { host: 'b', reason: expect.stringContaining('from its predecessor'), chips: [0, 1, 2, 3, 4, 5, 6, 7] },
      ],
    });
    expect([rig.orders('start').length, rig.agents.a.pods.size]).toEqual([starts, 0]);
    await rig.pass(REFILL_MS);
    expect(rig.job('train').successors).toEqual({ total: 2, waiting: 2 });
  });

  it('takes over after a crash', async () => {
    const rig = await PoolRig.start(['a', 'b']);
    await rig.submit('train', { preload: true });
    const successors = successorIds(rig);
    await rig.exit('train', 0, 1);
    expect([rig.job('train').phase, idsOf(rig, rig.job('train').pods)]).toEqual(['Running', successors]);
  });

  it('is woken only when its predecessor has ended', async () => {
    const rig = await PoolRig.start(['a', 'b', 'c']);
    await rig.submit('train', { replicas: 2, preload: true, recovery: { mode: 'force', onDisconnect: 'keep' } });
    const [, predecessor] = idsOf(rig, rig.job('train').pods);
    rig.agents.b.diesOn = [];
    await rig.setChip('a', 0, 'Critical');
    expect([rig.job('train').phase, rig.agents.b.orders('assign')]).toMatchObject([
      'Recovering',
      [{ after: [predecessor] }],
    ]);
    rig.agents.b.end(predecessor, 137);
    await rig.pass();
    expect(rig.job('train').phase).toBe('Running');
  });

  it('takes a rank while still loading', async () => {
    const rig = await PoolRig.start(['a']);
    rig.agents.a.finishesLoading = false;
    await rig.submit('train', { preload: true });
    const [successor] = successorIds(rig);
    await rig.exit('train', 0, 1);
    rig.agents.a.update(successor, { state: 'waiting' });
    await rig.pass();
    expect([rig.job('train').phase, idsOf(rig, rig.job('train').pods)]).toEqual(['Running', [successor]]);
  });

  it('is not used for other chips than it was started with', async () => {
    const rig = await PoolRig.start(['a']);
    await rig.submit('train', { chips: 1, preload: true });
    const [successor] = successorIds(rig);
    await rig.setChip('a', 0, 'Critical');
    expect(rig.job('train')).toMatchObject({ phase: 'Running', pods: [{ chips: [1] }] });
    expect(rig.agents.a.pods.has(successor)).toBe(false);
  });

  it('is not kept for a job that never restarts', async () => {
    const rig = await PoolRig.start(['a', 'b']);
    await rig.submit('train', { spares: 1, preload: true, recovery: { restart: 'never' } });
    expect(rig.livePods()).toHaveLength(1);
  });
});

describe('submitting a job', () => {
  it.each([
    ['that needs every chip', { replicas: 2 }, 'no host could replace a rank'],
    ['that is larger than the fleet', { replicas: 3 }, 'room for 2 of its 3 pods'],
    ['whose spare would have to share a host', { replicas: 3, chips: 4, spares: 1 }, 'with a spare'],
  ])('warns of one %s', async (_, spec, warning) => {
    const rig = await PoolRig.start(['a', 'b']);
    const [{ warnings }] = await rig.submit('train', spec);
    expect(warnings).toEqual([expect.stringContaining(warning)]);
  });

  it('does not warn when a host could replace a rank, even one that is busy now', async () => {
    const rig = await PoolRig.start(['a', 'b']);
    await rig.submit('other');
    const [{ warnings }] = await rig.submit('train', { spares: 1 });
    expect(warnings).toEqual([]);
  });
});
