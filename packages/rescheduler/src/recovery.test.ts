import { describe, expect, it } from 'vitest';
import { Rig } from '../../../test/support/rigs/rig.mjs';

const signalsTo = (agent) => agent.orders('stop').map(({ signal }) => signal);
const attemptsOf = (rig, name) => rig.job(name).pods.map(({ attempt }) => attempt);

describe('a chip fault', () => {
  it('restarts the job for free, with the healthy rank back on its host and the faulty one elsewhere', async () => {
    const rig = await Rig.start(['a', 'b', 'c']);
    await rig.submit('train', { replicas: 2 });
    await rig.setChip('a', 3, 'Critical');
    expect(rig.job('train')).toMatchObject({ phase: 'Running', attempt: 2, retriesLeft: 3 });
    expect(rig.hostsOf('train')).toEqual(['c', 'b']);
    expect(rig.incidents('train')).toMatchObject([
      { stage: 'Recovered', charge: 'Free', faults: [{ reason: 'CardUnhealthy', rank: 0, host: 'a' }] },
    ]);
  });

  it("leaves the host's other pods running, as a degraded chip does its own", async () => {
    const rig = await Rig.start(['a', 'b']);
    await rig.submit('hit', { chips: 4 });
    await rig.submit('neighbour', { chips: 4 });
    await rig.setChip('a', 0, 'Critical');
    await rig.setChip('a', 7, 'Alarm');
    expect([rig.job('hit').attempt, rig.job('neighbour').attempt]).toEqual([2, 1]);
  });

  it('opens one incident and stops each pod once, however many are faulty', async () => {
    const rig = await Rig.start(['a', 'b']);
    await rig.submit('train', { replicas: 4, chips: 2 });
    rig.agents.a.diesOn = [];
    for (const card of [0, 2]) rig.agents.a.chips[card].reportedHealth = 'Critical';
    await rig.setChip('a', 0, 'Critical');
    await rig.setChip('a', 4, 'Critical');
    expect(rig.incidents('train')).toMatchObject([{ stage: 'Stopping', faults: [{ rank: 0 }, { rank: 1 }] }]);
    expect(signalsTo(rig.agents.a)).toEqual(['SIGTERM', 'SIGTERM', 'SIGTERM', 'SIGTERM']);
  });

  it('is not read into an agent that has lost its tool', async () => {
    const rig = await Rig.start(['a', 'b']);
    await rig.submit('train');
    rig.agents.a.reportChips({ chips: [] });
    await rig.pass();
    expect(rig.job('train').attempt).toBe(1);
    expect(rig.host('a')).toMatchObject({ schedulable: false, health: 'Healthy' });
  });

  it('fails a job that is never to restart, and frees what it held', async () => {
    const rig = await Rig.start(['a', 'b', 'c']);
    await rig.submit('train', { replicas: 2, recovery: { restart: 'never' } });
    await rig.drill('b', 0);
    expect(rig.job('train')).toMatchObject({ phase: 'Failed', reason: expect.stringContaining('80E01801') });
    expect(rig.host('a').chips[0].allocated).toBe(0);
  });
});

describe('stopping pods', () => {
  it('escalates to SIGKILL only when strictly more than the grace period has passed, at no cost', async () => {
    const rig = await Rig.start(['a', 'b']);
    await rig.submit('train', { recovery: { graceSeconds: 2 } });
    rig.agents.a.diesOn = ['SIGKILL'];
    await rig.drill('a', 0);
    await rig.pass(1970);
    expect([signalsTo(rig.agents.a), rig.job('train').phase]).toEqual([['SIGTERM'], 'Recovering']);
    await rig.pass(60);
    expect(signalsTo(rig.agents.a)).toEqual(['SIGTERM', 'SIGKILL']);
    expect(rig.job('train')).toMatchObject({ phase: 'Running', attempt: 2, retriesLeft: 3, incidents: 1 });
  });

  it('reads the grace period afresh while it runs', async () => {
    const rig = await Rig.start(['a', 'b']);
    await rig.submit('train', { recovery: { graceSeconds: 900 } });
    rig.agents.a.diesOn = ['SIGKILL'];
    await rig.drill('a', 0);
    await rig.submit('train', { recovery: { graceSeconds: 1 } });
    await rig.pass(1000);
    expect(rig.job('train')).toMatchObject({ phase: 'Running', attempt: 2 });
  });

  it('kills at once when the mode is changed to force', async () => {
    const rig = await Rig.start(['a', 'b']);
    await rig.submit('train');
    rig.agents.a.diesOn = ['SIGKILL'];
    await rig.drill('a', 0);
    await rig.submit('train', { recovery: { mode: 'force' } });
    expect(signalsTo(rig.agents.a)).toEqual(['SIGTERM', 'SIGKILL']);
  });

  it('stores the log of a rank that exits with an error of its own while being stopped', async () => {
    const rig = await Rig.start(['a', 'b']);
    await rig.submit('train', { replicas: 2 });
    rig.agents.b.diesOn = [];
    await rig.exit('train', 0, 1, { logTail: 'peer gone' });
    rig.agents.b.end([...rig.agents.b.pods.keys()][0], 3, { logTail: 'out of memory' });
    await rig.pass();
    expect(rig.incidents('train')).toMatchObject([
      { faults: [{ logTail: 'peer gone' }, { rank: 1, logTail: 'out of memory' }] },
    ]);
  });

  it('under force and keep, stops and places in one commit, and the successor waits for the chips it inherits', async () => {
    const rig = await Rig.start(['a', 'b', 'c']);
    await rig.submit('train', { replicas: 2, recovery: { mode: 'force', onDisconnect: 'keep' } });
    const [oldId] = rig.agents.b.pods.keys();
    const from = rig.store.commits.length;
    await rig.drill('a', 0);
    const pods = rig.store.commits[from].filter(({ table }) => table === 'pods');
    expect(pods.map(({ after }) => [after.attempt, after.stop !== null])).toEqual([
      [1, true],
      [1, true],
      [2, false],
      [2, false],
    ]);
    expect(signalsTo(rig.agents.b)).toEqual(['SIGKILL']);
    expect(rig.agents.b.orders('start')[1].after).toEqual([oldId]);
  });

  it("keeps a recovering job's hosts from a waiting job while its slowest rank stops", async () => {
    const rig = await Rig.start(['a', 'b'], { preemption: false });
    await rig.submit('train', { replicas: 2 });
    await rig.submit('waiting', { priority: 9 });
    rig.agents.b.diesOn = ['SIGKILL'];
    await rig.exit('train', 0, 1);
    await rig.pass(31_000);
    expect([rig.job('train').phase, rig.job('waiting').phase]).toEqual(['Running', 'Pending']);
  });

  it('abandons a pod that outlives SIGKILL by 5 s, and holds its chips until it is seen to end', async () => {
    const rig = await Rig.start(['a', 'b']);
    await rig.submit('train', { recovery: { graceSeconds: 0 } });
    rig.agents.a.diesOn = [];
    await rig.delete('Pod', rig.job('train').pods[0].name);
    await rig.pass(4900);
    expect(rig.job('train').phase).toBe('Recovering');
    await rig.pass(200);
    await rig.submit('next');
    expect([rig.hostsOf('train'), rig.job('train').retriesLeft, rig.job('next').phase]).toEqual([['b'], 3, 'Pending']);
    rig.agents.a.end([...rig.agents.a.pods.keys()][0], 137);
    await rig.pass();
    expect(rig.hostsOf('next')).toEqual(['a']);
  });

  it('moves a successor whose predecessor will not end', async () => {
    const rig = await Rig.start(['a', 'b', 'c', 'd']);
    await rig.submit('train', { replicas: 2, recovery: { mode: 'force', onDisconnect: 'keep' } });
    rig.agents.b.diesOn = [];
    await rig.drill('a', 0);
    await rig.pass(5100);
    expect(rig.job('train')).toMatchObject({ phase: 'Running', retriesLeft: 3 });
    expect(rig.hostsOf('train')).toEqual(['c', 'd']);
    expect(rig.incidents('train')[0].faults[0].reason).toBe('PredecessorStuck');
  });

  it('under onDisconnect stop, starts no replacement while a silent host may still run the old pod', async () => {
    const rig = await Rig.start(['a', 'b', 'c', 'd']);
    await rig.submit('train', { replicas: 2, recovery: { mode: 'force', onDisconnect: 'stop' } });
    rig.agents.b.goSilent();
    await rig.drill('a', 0);
    await rig.pass(8000);
    expect(rig.job('train').attempt).toBe(1);
    await rig.pass(2500);
    expect(rig.job('train')).toMatchObject({ phase: 'Running', attempt: 2 });
  });

  it("removes a deleted job at once, frees its chips when its pods end, and passes nothing to the name's next job", async () => {
    const rig = await Rig.start(['a']);
    await rig.submit('train', { recovery: { graceSeconds: 5 } });
    await rig.exit('train', 0, 1);
    rig.agents.a.diesOn = ['SIGKILL'];
    await rig.delete('Job', 'train');
    await rig.submit('train');
    expect(rig.job('train')).toMatchObject({ phase: 'Pending', retriesLeft: 3, incidents: 0 });
    await rig.pass(5000);
    expect([rig.job('train').phase, rig.list('Pod').length, rig.list('Incident')]).toEqual(['Running', 1, []]);
  });
});

describe('pod-level recovery', () => {
  const recovery = { restart: 'pod' };

  it('replaces only the faulty rank and tells the others where it went', async () => {
    const rig = await Rig.start(['a', 'b', 'c']);
    await rig.submit('train', { replicas: 2, recovery });
    await rig.drill('b', 0);
    expect(attemptsOf(rig, 'train')).toEqual([1, 2]);
    expect(rig.agents.a.orders('peers').at(-1).peers).toMatchObject([{ address: 'a.test' }, { address: 'c.test' }]);
  });

  it.each([
    [true, [2, 2]],
    [false, [2, 1]],
  ])('with widen %s, a fault in rank 0 leaves the ranks at attempts %j', async (widen, attempts) => {
    const rig = await Rig.start(['a', 'b', 'c']);
    await rig.submit('train', { replicas: 2, recovery: { ...recovery, widen } });
    await rig.drill('a', 0);
    expect(attemptsOf(rig, 'train')).toEqual(attempts);
  });

  it('widens to the job after 12 s without room, however many passes run, and is charged once', async () => {
    const rig = await Rig.start(['a', 'b']);
    await rig.submit('train', { replicas: 2, recovery });
    rig.agents.b.answersProbes = false;
    rig.agents.b.reportChips({ error: 'npu-smi hung' });
    await rig.exit('train', 1, 1);
    for (let pass = 0; pass < 50; pass++) await rig.setChip('a', 0, pass % 2 ? 'OK' : 'Warning');
    await rig.pass(10_000);
    expect(rig.hostsOf('train')).toEqual(['a']);
    await rig.pass(600);
    expect(rig.job('train')).toMatchObject({ pods: [], retriesLeft: 2, incidents: 1 });
    expect(
      rig
        .incidents('train')[0]
        .timeline.map(({ message }) => message)
        .join(),
    ).toContain('widened');
  });

  it('never widens when told not to, closes the incident after grace and five minutes, and still recovers', async () => {
    const rig = await Rig.start(['a', 'b']);
    await rig.submit('train', { replicas: 2, recovery: { ...recovery, widen: false } });
    await rig.drill('b', 0);
    await rig.pass(329_000);
    expect(rig.incidents('train')[0].stage).toBe('Placing');
    await rig.pass(2000);
    expect(rig.incidents('train')[0].stage).toBe('Expired');
    await rig.addHost('c');
    expect([rig.job('train').phase, attemptsOf(rig, 'train')]).toEqual(['Running', [1, 2]]);
  });

  it('joins a second failure to the open incident', async () => {
    const rig = await Rig.start(['a', 'b', 'c', 'd']);
    await rig.submit('train', { replicas: 3, recovery });
    rig.agents.b.diesOn = ['SIGKILL'];
    await rig.drill('b', 0);
    await rig.exit('train', 2, 1);
    await rig.pass(31_000);
    expect(attemptsOf(rig, 'train')).toEqual([1, 2, 2]);
    expect(rig.incidents('train')).toMatchObject([{ charge: 'Free', faults: [{ rank: 1 }, { rank: 2 }] }]);
  });

  it('does not charge a survivor that crashes from losing its peer to hardware', async () => {
    const rig = await Rig.start(['a', 'b', 'c', 'd', 'e']);
    await rig.submit('train', { replicas: 3, recovery });
    await rig.exit('train', 1, 1);
    await rig.exit('train', 2, 1);
    await rig.setChip('b', 0, 'Critical');
    await rig.pass(4000);
    expect(rig.job('train')).toMatchObject({ phase: 'Running', retriesLeft: 3, incidents: 2 });
  });
});

describe('placing again', () => {
  it('returns a faulty rank to its own host before it shares that of another rank', async () => {
    const rig = await Rig.start({ a: { chips: 3 }, b: { chips: 8 } });
    await rig.submit('train', { replicas: 2, chips: 3 });
    await rig.exit('train', 0, 1);
    expect(rig.hostsOf('train')).toEqual(['a', 'b']);
    await rig.drill('a', 0);
    expect(rig.hostsOf('train')).toEqual(['b', 'b']);
  });

  it('without the preference for previous hosts, packs afresh but still avoids the faulty host', async () => {
    const rig = await Rig.start({ a: { chips: 4 }, b: { chips: 4 } }, { preferPreviousHost: false });
    await rig.submit('train', { replicas: 2, chips: 3 });
    await rig.addHost('c', { chips: 6 });
    await rig.exit('train', 0, 1);
    expect(rig.hostsOf('train')).toEqual(['c', 'c']);
  });
});
