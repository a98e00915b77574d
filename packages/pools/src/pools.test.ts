import { describe, expect, it } from 'vitest';
import { claim, fixedPool, pool, PoolRig } from '../../../test/support/rigs/pool-rig.mjs';

const BY_QUARTERS = { scaleStrategy: {} };
const NEXT = { command: ['serve', '--next'] };
const FRESH = expect.stringMatching(/^warm-/);

async function startWith(names, options, hosts = ['a']) {
  const rig = await PoolRig.start(hosts);
  await rig.apply(fixedPool(names.length, options));
  await rig.namePods(...names);
  return rig;
}

describe('sizing', () => {
  it('settles at the first size inside its buffer, and then writes nothing', async () => {
    const rig = await PoolRig.start(['a']);
    await rig.apply(pool({ buffer: [2, 5], size: [0, 10], ...BY_QUARTERS }));
    const commits = rig.store.commits.length;
    await rig.pass(60_000);
    expect(rig.pool()).toMatchObject({ total: 2, available: 2, allocated: 0, updated: 2, reason: '' });
    expect([rig.orders('start').length, rig.store.commits.length]).toEqual([2, commits]);
  });

  it('starts no more pods at once than its scale strategy allows, and grants meanwhile', async () => {
    const rig = await PoolRig.start(['a', 'b']);
    for (const agent of Object.values(rig.agents)) agent.becomesReady = false;
    await rig.apply(pool({ buffer: [0, 0], size: [10, 20], ...BY_QUARTERS }), claim('c1'));
    await rig.pass(10_000);
    expect(rig.pool()).toMatchObject({ total: 3, available: 0 });
    await rig.report(rig.liveNames()[0], { ready: true });
    expect(rig.pool()).toMatchObject({ total: 4, allocated: 1 });
  });

  it('refills its buffer after a claim, only once that is below its minimum', async () => {
    const rig = await PoolRig.start(['a']);
    await rig.apply(pool({ buffer: [2, 4] }));
    await rig.apply(claim('c1'));
    expect(rig.pool()).toMatchObject({ total: 3, available: 2 });
    await rig.apply(claim('c2'));
    expect(rig.pool()).toMatchObject({ total: 5, available: 3 });
  });

  it('shrinks by unready pods first, then the oldest, and never by a held one', async () => {
    const rig = await startWith(['p1', 'p2', 'p3', 'p4', 'p5']);
    await rig.apply(claim('c1'));
    await rig.report('p5', { ready: false });
    await rig.apply(pool({ buffer: [2, 2] }));
    expect(rig.liveNames()).toEqual(['p1', 'p3', 'p4']);
  });

  it('removes nothing when poolMax is lowered', async () => {
    const rig = await startWith(['p1', 'p2', 'p3']);
    await rig.apply(pool({ buffer: [0, 3], size: [0, 1] }));
    expect(rig.liveNames()).toEqual(['p1', 'p2', 'p3']);
  });

  it('says why it has no room, lets a waiting job have the next room, and then fills', async () => {
    const rig = await PoolRig.start(['a']);
    await rig.submit('first');
    const [{ warnings }] = await rig.apply(fixedPool(1));
    expect(warnings).toEqual([expect.stringContaining('waiting for room: 0 of 1 pod would fit')]);
    await rig.submit('second');
    await rig.delete('Job', 'first');
    expect([rig.job('second').phase, rig.pool().total]).toEqual(['Running', 0]);
    await rig.delete('Job', 'second');
    expect(rig.pool()).toMatchObject({ available: 1, reason: '' });
  });

  it('forgets the pods that a deleted pool was waiting to start, and a new one of its name inherits nothing', async () => {
    const rig = await startWith(['p1'], { template: { chips: 8 } });
    await rig.apply(fixedPool(3, { template: { chips: 8 } }));
    await rig.delete('Pool', 'warm');
    await rig.addHost('b');
    expect(rig.list('Pod')).toEqual([]);
    await rig.apply(fixedPool(1));
    expect([rig.liveNames(), rig.pool().observedGeneration]).toEqual([[FRESH], 1]);
  });
});

describe('a change of template', () => {
  const TEN = Array.from({ length: 10 }, (_, at) => `p${at}`);
  const oldPods = (rig) => rig.liveNames().filter((name) => !name.startsWith('warm-'));

  it('is not made by any other change', async () => {
    const rig = await startWith(['p1']);
    const { revision } = rig.pool();
    await rig.apply(fixedPool(1, { recycle: 'Noop' }));
    expect(rig.pool()).toMatchObject({ revision, observedGeneration: 2, updated: 1 });
    expect(rig.liveNames()).toEqual(['p1']);
  });

  it('replaces two of ten pods at a time at 20%, and stalls while the new ones are not ready', async () => {
    const rig = await startWith(TEN, {}, { a: { chips: 16 } });
    rig.agents.a.becomesReady = false;
    await rig.apply(fixedPool(10, { template: NEXT, updateStrategy: { maxUnavailable: '20%' } }));
    await rig.pass(60_000);
    expect(oldPods(rig)).toEqual(TEN.slice(2));
    expect(rig.pool()).toMatchObject({ total: 10, available: 8, updated: 2 });

    rig.agents.a.becomesReady = true;
    await rig.report(rig.liveNames().at(-1), { ready: true });
    await rig.pass(200);
    expect([oldPods(rig), rig.pool().updated]).toEqual([[], 10]);
  });

  it('replaces unready pods whatever the budget', async () => {
    const rig = await startWith(['p1', 'p2', 'p3']);
    rig.agents.a.becomesReady = false;
    for (const name of ['p2', 'p3']) await rig.report(name, { ready: false });
    await rig.apply(fixedPool(3, { template: NEXT, updateStrategy: { maxUnavailable: 1 } }));
    expect(oldPods(rig)).toEqual(['p1']);
  });

  it('begins with the pod that became ready first', async () => {
    const rig = await PoolRig.start(['a']);
    rig.agents.a.becomesReady = false;
    await rig.apply(fixedPool(2));
    await rig.namePods('p1', 'p2');
    for (const name of ['p2', 'p1']) await rig.report(name, { ready: true });
    await rig.apply(fixedPool(2, { template: NEXT, updateStrategy: { maxUnavailable: 1 } }));
    expect(oldPods(rig)).toEqual(['p1']);
  });

  it('grants before it replaces, and leaves a held pod alone until it is idle', async () => {
    const rig = await startWith(['p1', 'p2'], { recycle: 'Noop' });
    await rig.apply(fixedPool(2, { recycle: 'Noop', template: NEXT }), claim('c1'));
    expect([rig.held('c1'), oldPods(rig), rig.pool().updated]).toEqual([['p1'], ['p1'], 1]);
    await rig.delete('Claim', 'c1');
    expect([oldPods(rig), rig.pool().updated]).toEqual([[], 2]);
  });
});

describe('eviction', () => {
  it('never grants an idle pod, even one that will not stop, and refills the pool', async () => {
    const rig = await PoolRig.start(['a']);
    await rig.apply(pool({ buffer: [1, 1] }));
    await rig.namePods('p1');
    rig.agents.a.diesOn = [];
    await rig.evict('p1');
    await rig.apply(claim('c1'));
    expect([rig.held('c1'), rig.pod('p1').stop.reason]).toEqual([[FRESH], 'it was evicted']);
  });

  it('leaves a held pod with its claim, and replaces it once idle', async () => {
    const rig = await startWith(['p1'], { recycle: 'Noop' });
    await rig.apply(claim('c1'), claim('c2'));
    await rig.evict('p1');
    expect([rig.held('c1'), rig.orders('stop')]).toEqual([['p1'], []]);
    await rig.delete('Claim', 'c1');
    expect(rig.held('c2')).toEqual([FRESH]);
  });
});

describe('health', () => {
  it.each(['Alarm', 'Critical'])(
    'replaces an idle pod on a chip that reports %s before it is granted',
    async (word) => {
      const rig = await startWith(['p1']);
      const [sick] = rig.pod('p1').chips;
      // The reading and the claim share one pass.
      rig.agents.a.chips[sick].reportedHealth = word;
      rig.agents.a.reportChips();
      await rig.apply(claim('c1'));
      expect(rig.claim('c1')).toMatchObject({ pods: [{ name: FRESH }], losses: [] });
      expect(rig.claim('c1').pods[0].chips).not.toContain(sick);
    },
  );

  it('replaces a held pod on a failed chip from the buffer, in its position and in one commit', async () => {
    const rig = await startWith(['p1', 'p2', 'p3']);
    await rig.apply(claim('c1', 2));
    const events = [];
    rig.plane.engine.onCommit((commit) => events.push(...commit.events));
    const commits = rig.store.commits.length;
    await rig.setChip('a', rig.pod('p1').chips[0], 'Critical');
    expect(rig.claim('c1')).toMatchObject({
      phase: 'Ready',
      pods: [{ name: 'p3' }, { name: 'p2' }],
      losses: [{ pod: 'p1', reason: expect.stringContaining('CardUnhealthy') }],
    });
    const writes = rig.store.commits
      .slice(commits)
      .flatMap((changes) => changes.filter(({ table }) => table === 'claims'));
    expect([writes.length, rig.pool().lastFailure]).toEqual([1, null]);
    expect(events.filter(({ kind }) => kind === 'Claim')).toMatchObject([{ name: 'c1', type: 'PodLost' }]);
  });

  it('leaves a held pod on a degraded chip, and does not reuse it', async () => {
    const rig = await startWith(['p1'], { recycle: 'Noop' });
    await rig.apply(claim('c1'), claim('c2'));
    await rig.setChip('a', rig.pod('p1').chips[0], 'Alarm');
    expect(rig.held('c1')).toEqual(['p1']);
    await rig.delete('Claim', 'c1');
    expect(rig.held('c2')).toEqual([FRESH]);
  });

  it('replaces a held pod that crashes', async () => {
    const rig = await startWith(['p1', 'p2']);
    await rig.apply(claim('c1'));
    await rig.endPod('p1', 1);
    expect(rig.claim('c1')).toMatchObject({ pods: [{ name: 'p2' }], losses: [{ reason: 'exited with code 1 on a' }] });
  });

  it('replaces a held pod once its host is lost, and not while that is only silent', async () => {
    const rig = await startWith(['p1']);
    await rig.addHost('b');
    await rig.apply(claim('c1'));
    rig.agents.a.goSilent();
    await rig.pass(8000);
    expect(rig.held('c1')).toEqual(['p1']);
    await rig.pass(4000);
    expect(rig.claim('c1')).toMatchObject({ phase: 'Ready', pods: [{ host: 'b' }], losses: [{ pod: 'p1' }] });
  });

  it('keeps idle pods that are out of reach, but starts another for a claim', async () => {
    const rig = await PoolRig.start(['a']);
    await rig.apply(pool({ buffer: [0, 2], size: [1, 5] }));
    await rig.addHost('b');
    rig.agents.a.reportChips({ error: 'npu-smi hangs' });
    await rig.pass(20_000);
    expect(rig.pool()).toMatchObject({ total: 1, available: 0 });
    await rig.apply(claim('c1'));
    expect(rig.claim('c1')).toMatchObject({ phase: 'Ready', pods: [{ host: 'b' }] });
  });

  it('says so when the only idle pods are out of reach', async () => {
    const rig = await startWith(['p1']);
    rig.agents.a.disconnect();
    await rig.apply(claim('c1'));
    expect(rig.claim('c1').reason).toContain('on hosts that take no new work');
    rig.agents.a.connect();
    await rig.pass();
    expect(rig.held('c1')).toEqual(['p1']);
  });
});

describe('a template that crashes', () => {
  it.each([0, 3])('backs off twice as long each time it exits with code %i, and shows its last lines', async (code) => {
    const rig = await PoolRig.start(['a']);
    rig.agents.a.becomesReady = false;
    await rig.apply(fixedPool(1), claim('c1'));
    for (const seconds of [1, 2, 4, 8, 16, 32, 60, 60]) {
      await rig.endPod(rig.liveNames()[0], code, { logTail: 'no such model\n' });
      await rig.pass(seconds * 1000 - 100);
      expect(rig.pool()).toMatchObject({ total: 0, lastFailure: { logTail: 'no such model\n' } });
      expect(rig.claim('c1').reason).toMatch(new RegExp(`backing off.*exited with code ${code}`));
      await rig.pass(100);
      expect(rig.pool().total).toBe(1);
    }
  });

  it('is tried at once when it is corrected', async () => {
    const rig = await startWith(['p1']);
    await rig.endPod('p1', 1);
    await rig.apply(fixedPool(1, { template: NEXT }));
    expect(rig.pool()).toMatchObject({ available: 1, reason: '', lastFailure: null });
  });

  it('is not blamed for a pod that had long been ready', async () => {
    const rig = await startWith(['p1']);
    await rig.pass(60_000);
    await rig.endPod('p1', 1);
    expect(rig.pool()).toMatchObject({ available: 1, reason: '' });
  });
});
