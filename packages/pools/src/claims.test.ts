import { renewClaim } from '@muster/api';
import { describe, expect, it } from 'vitest';
import { claim, fixedPool, pool, PoolRig } from '../../../test/support/rigs/pool-rig.mjs';

async function startWith(names, options) {
  const rig = await PoolRig.start(['a']);
  await rig.apply(fixedPool(names.length, { recycle: 'Noop', ...options }));
  await rig.namePods(...names);
  return rig;
}

const inSeconds = (seconds) => new Date(Date.now() + seconds * 1000).toISOString();
const claimNames = (rig) => rig.list('Claim').map(({ metadata }) => metadata.name);

describe('a claim', () => {
  it('is answered with its pods, their address and ports that no other pod there has', async () => {
    const rig = await startWith(['p1', 'p2', 'p3'], { template: { ports: ['metrics'] } });
    const [{ resource, warnings }] = await rig.apply(claim('c1', 2));
    const pod = { host: 'a', address: 'a.test', ready: true };
    expect(resource.status).toMatchObject({ phase: 'Ready', reason: '', ready: 2, pods: [pod, pod] });
    expect(new Set(resource.status.pods.flatMap(({ ports }) => [ports.main, ports.metrics])).size).toBe(4);
    expect(warnings).toEqual([]);
    expect(rig.pool()).toMatchObject({ total: 3, allocated: 2, available: 1 });
  });

  it('is served by age, then by name', async () => {
    const rig = await startWith(['p1']);
    await rig.apply(claim('grant'));
    await rig.apply(claim('z'));
    await rig.apply(claim('y'), claim('x'));
    for (const [leaving, next] of [
      ['grant', 'z'],
      ['z', 'x'],
      ['x', 'y'],
    ]) {
      await rig.delete('Claim', leaving);
      expect(rig.held(next)).toEqual(['p1']);
    }
  });

  it('grows with replicas, and gives nothing back when that is lowered', async () => {
    const rig = await startWith(['p1', 'p2']);
    for (const replicas of [1, 2, 0]) await rig.apply(claim('c1', replicas));
    expect(rig.held('c1')).toEqual(['p1', 'p2']);
  });

  it('never touches a pod that it gave back', async () => {
    const rig = await startWith(['p1', 'p2', 'p3']);
    await rig.apply(claim('c1', 2));
    await rig.release('c1', 'p1');
    await rig.apply(claim('c2'));
    await rig.apply(claim('c1', 3, { release: ['p1', 'p2'] }));
    expect([rig.held('c1'), rig.held('c2')]).toEqual([['p3'], ['p1']]);
    await rig.delete('Claim', 'c1');
    expect(rig.held('c2')).toEqual(['p1']);
  });

  it('gets a fresh pod when it grows and the only idle one is one that it gave back', async () => {
    const rig = await startWith(['p1']);
    await rig.apply(claim('c1'));
    await rig.release('c1', 'p1');
    await rig.apply(claim('c1', 2));
    await rig.pass();
    expect(rig.held('c1')).toEqual([expect.stringMatching(/^warm-/)]);
  });

  it('ignores pods in its release list that it does not hold, and says so', async () => {
    const rig = await startWith(['p1', 'p2']);
    const [{ warnings }] = await rig.apply(claim('c1', 1, { release: ['p1'] }));
    expect([warnings, rig.held('c1')]).toEqual([[expect.stringMatching(/ignores.*p1/)], ['p1']]);
    await expect(rig.release('c1', 'p2')).rejects.toThrow('claim c1 does not hold p2');
  });

  it('cannot move to another pool while it holds pods', async () => {
    const rig = await startWith(['p1']);
    await rig.apply(claim('c1'), fixedPool(1, { name: 'other' }));
    await expect(rig.apply(claim('c1', 1, { pool: 'other' }))).rejects.toThrow('cannot change');
    expect(rig.held('c1')).toEqual(['p1']);
    await rig.release('c1', 'p1');
    await rig.apply(claim('c1', 1, { pool: 'other' }));
    expect(rig.held('c1')).toEqual([expect.stringMatching(/^other-/)]);
  });

  it('inherits nothing from an earlier claim of its name', async () => {
    const rig = await startWith(['p1']);
    await rig.apply(claim('c1'));
    await rig.release('c1', 'p1');
    await rig.delete('Claim', 'c1');
    await rig.apply(claim('c1'));
    expect(rig.claim('c1')).toMatchObject({ pods: [{ name: 'p1' }], released: [] });
  });

  it('loses its pods with its pool, and can then be deleted', async () => {
    const rig = await startWith(['p1']);
    await rig.apply(claim('c1'));
    await rig.delete('Pool', 'warm');
    expect(rig.claim('c1')).toMatchObject({ phase: 'Blocked', pods: [], losses: [{ reason: 'its pool was deleted' }] });
    await rig.delete('Claim', 'c1');
    expect([rig.list('Claim'), rig.list('Pod')]).toEqual([[], []]);
  });

  it('follows the readiness of its pods', async () => {
    const rig = await startWith(['p1', 'p2']);
    await rig.apply(claim('c1', 2));
    await rig.report('p2', { ready: false });
    expect(rig.claim('c1')).toMatchObject({ phase: 'Pending', ready: 1, reason: '1 pod granted but not ready' });
  });

  it('wakes a preloaded pod with its env, once', async () => {
    const rig = await startWith(['p1', 'p2'], { recycle: 'Delete', template: { preload: true } });
    expect([rig.pool().available, rig.orders('assign')]).toEqual([2, []]);
    await rig.apply(claim('c1', 1, { env: { MODEL: 'small' } }));
    await rig.restartAndReconnect();
    expect(rig.orders('assign')).toMatchObject([{ env: { MODEL: 'small', MUSTER_CLAIM: 'c1' } }]);
    expect(rig.claim('c1').phase).toBe('Ready');
  });

  it('refuses an env that no pod will read', async () => {
    const rig = await startWith(['p1']);
    await expect(rig.apply(claim('c1', 1, { env: { MODEL: 'small' } }))).rejects.toThrow(
      'env: would be ignored: it reaches pods through preload, which pool warm lacks',
    );
  });
});

describe('a claim that has to wait', () => {
  it('says at once that its pool is missing, and is filled when that appears', async () => {
    const rig = await PoolRig.start(['a']);
    const [{ resource, warnings }] = await rig.apply(claim('c1'));
    expect([resource.status.phase, warnings]).toEqual(['Blocked', [expect.stringContaining('no such pool: warm')]]);
    await rig.apply(pool({ buffer: [0, 0] }));
    expect(rig.claim('c1').phase).toBe('Ready');
  });

  it('says at once that its pool is full', async () => {
    const rig = await startWith(['p1']);
    await rig.apply(claim('c1'));
    const [{ resource, warnings }] = await rig.apply(claim('c2'));
    expect([resource.status.phase, warnings]).toEqual([
      'Pending',
      [expect.stringContaining('full at its poolMax of 1')],
    ]);
  });

  it('is blocked, with what there is, when it asks for more than poolMax', async () => {
    const rig = await startWith(['p1']);
    const [{ resource, warnings }] = await rig.apply(claim('c1', 2));
    expect(resource.status).toMatchObject({ phase: 'Blocked', pods: [{ name: 'p1' }] });
    expect(warnings).toEqual(['asks for 2 pods, but pool warm is full at its poolMax of 1']);
  });

  it('is granted no pod until one is ready, and has only one started for it', async () => {
    const rig = await PoolRig.start(['a']);
    rig.agents.a.becomesReady = false;
    await rig.apply(pool({ buffer: [0, 10] }), claim('c1'));
    await rig.pass(20_000);
    expect(rig.claim('c1')).toMatchObject({ pods: [], reason: 'waiting for 1 pod: pods are starting' });
    await rig.report(rig.liveNames()[0], { ready: true });
    expect([rig.claim('c1').phase, rig.orders('start').length]).toEqual(['Ready', 1]);
  });

  it('says when no host has room', async () => {
    const rig = await PoolRig.start(['a']);
    await rig.apply(pool({ buffer: [0, 0], template: { chips: 8 } }), claim('c1', 2));
    expect(rig.claim('c1').reason).toMatch(/^waiting for 1 pod: pool warm is waiting for room/);
    await rig.addHost('b');
    expect(rig.claim('c1').phase).toBe('Ready');
  });
});

describe('expiry', () => {
  it('deletes a claim at its time and takes its pods back, across a restart too', async () => {
    const rig = await startWith(['p1', 'p2']);
    await rig.apply(claim('brief', 1, { expireTime: inSeconds(10) }), claim('lasting'));
    await rig.restartAndReconnect();
    await rig.pass(9800);
    expect(claimNames(rig)).toEqual(['brief', 'lasting']);
    await rig.pass(200);
    expect([claimNames(rig), rig.pool().available]).toEqual([['lasting'], 1]);
  });

  it('deletes a claim whose time has passed at once, and says so', async () => {
    const rig = await startWith(['p1']);
    const [{ resource, warnings }] = await rig.apply(claim('c1', 1, { expireTime: inSeconds(-1) }));
    expect([resource.status.phase, warnings]).toEqual(['Terminating', [expect.stringContaining('expired')]]);
    expect([claimNames(rig), rig.pool().available]).toEqual([[], 1]);
  });

  it('starts no pod for a claim that expires in the very pass that finds room', async () => {
    const rig = await PoolRig.start(['a']);
    await rig.setChip('a', 0, 'Critical');
    const expireTime = inSeconds(10);
    await rig.apply(pool({ buffer: [0, 0], template: { chips: 8 } }), claim('c1', 1, { expireTime }));
    await rig.pass(Date.parse(expireTime) - Date.now());
    await rig.setChip('a', 0, 'OK');
    await rig.pass(1000);
    expect([claimNames(rig), rig.agents.a.orders('start')]).toEqual([[], []]);
  });

  it('follows a renewal, whether later or sooner', async () => {
    const rig = await startWith(['p1']);
    const renew = (ttlMs) => rig.request(renewClaim({ kind: 'Claim', namespace: 'default', name: 'c1' }, ttlMs));
    await rig.apply(claim('c1', 1, { expireTime: inSeconds(10) }));
    await renew(100_000);
    await rig.pass(20_000);
    expect(rig.held('c1')).toEqual(['p1']);
    await renew(1000);
    await rig.pass(1000);
    expect(claimNames(rig)).toEqual([]);
  });
});

describe('recycling', () => {
  it('by Delete stops the pod, and never grants it again', async () => {
    const rig = await startWith(['p1'], { recycle: 'Delete' });
    rig.agents.a.diesOn = ['SIGKILL'];
    await rig.apply(claim('c1'), claim('c2'));
    await rig.release('c1', 'p1');
    expect([rig.claim('c1').released, rig.held('c2')]).toEqual([['p1'], []]);
    // The stopping pod counts against poolMax until it is killed.
    expect(rig.orders('start')).toHaveLength(1);
    await rig.pass(30_000);
    expect(rig.orders('stop').map(({ signal }) => signal)).toEqual(['SIGTERM', 'SIGKILL']);
    expect(rig.held('c2')).toEqual([expect.stringMatching(/^warm-/)]);
  });

  it('by Noop hands the same process to the next claim', async () => {
    const rig = await startWith(['p1']);
    await rig.apply(claim('c1'), claim('c2'));
    await rig.delete('Claim', 'c1');
    expect([rig.held('c2'), rig.orders('start').length, rig.orders('stop')]).toEqual([['p1'], 1, []]);
  });

  it('by Restart starts a new process under the same name, ports and chips, and keeps the claim until then', async () => {
    const rig = await startWith(['p1'], { recycle: 'Restart' });
    const { id, port, chips } = rig.pod('p1');
    rig.agents.a.diesOn = [];
    await rig.apply(claim('c1'), claim('c2'));
    await rig.delete('Claim', 'c1');
    await rig.restartAndReconnect();
    expect([rig.claim('c1').phase, rig.held('c2')]).toEqual(['Terminating', []]);
    await expect(rig.apply(claim('c1'))).rejects.toThrow('is being deleted');

    rig.agents.a.end(id, 143);
    await rig.pass();
    expect([claimNames(rig), rig.claim('c2').pods]).toMatchObject([['c2'], [{ name: 'p1', port, chips }]]);
    expect(rig.pod('p1').id).not.toBe(id);
  });

  it('by Restart gives a preloaded pod the env of each claim in turn', async () => {
    const rig = await startWith(['p1'], { recycle: 'Restart', template: { preload: true } });
    await rig.apply(claim('c1', 1, { env: { FIRST: '1' } }), claim('c2'));
    await rig.delete('Claim', 'c1');
    expect(rig.orders('assign').map(({ env }) => [env.MUSTER_CLAIM, env.FIRST])).toEqual([
      ['c1', '1'],
      ['c2', undefined],
    ]);
  });

  it('by Restart kills a pod after one interval, and replaces one that outlasts them all', async () => {
    const rig = await startWith(['p1'], { recycle: 'Restart', restart: { retryIntervalSeconds: 2, maxRetries: 3 } });
    rig.agents.a.diesOn = [];
    await rig.apply(claim('c1'));
    await rig.release('c1', 'p1');
    await rig.pass(5800);
    expect([rig.orders('stop').at(-1).signal, rig.claim('c1').released]).toEqual(['SIGKILL', []]);
    await rig.pass(5000);
    expect([rig.claim('c1').released, rig.liveNames()]).toEqual([['p1'], [expect.stringMatching(/^warm-/)]]);
  });

  it.each(['Delete', 'Restart', 'Noop'])('by %s replaces a pod that has ended', async (recycle) => {
    const rig = await startWith(['p1'], { recycle });
    await rig.apply(claim('c1'));
    await rig.endPod('p1', 0);
    expect(rig.claim('c1')).toMatchObject({ pods: [{ name: 'p1', exitCode: 0 }], losses: [] });
    await rig.release('c1', 'p1');
    expect([rig.claim('c1').released, rig.liveNames()]).toEqual([['p1'], [expect.stringMatching(/^warm-/)]]);
  });

  it('ends for a terminating claim when its pool goes', async () => {
    const rig = await startWith(['p1'], { recycle: 'Restart' });
    rig.agents.a.diesOn = [];
    await rig.apply(claim('c1'));
    await rig.delete('Claim', 'c1');
    await rig.delete('Pool', 'warm');
    expect(claimNames(rig)).toEqual([]);
  });

  it('by Noop is refused with preload', () => {
    expect(() => fixedPool(1, { recycle: 'Noop', template: { preload: true } })).toThrow('cannot be Noop with preload');
  });
});
