import { breakerOf, confirmSharedCauses, releaseHosts } from '@muster/api';
import { parse, releaseRequestSchema } from '@muster/model';
import { describe, expect, it } from 'vitest';
import { MINUTE, startRig } from '../../../test/support/rigs/health-rig.mjs';
import { manifest } from '../../../test/support/rigs/rig.mjs';

const SIX = ['a', 'b', 'c', 'd', 'e', 'f'];
const NFS = { name: 'check nfs', severity: 'Failed', message: 'not mounted' };

/** A job of its own name fills each host. */
async function busyRig(hosts = SIX, spec = {}) {
  const rig = await startRig(hosts);
  for (const host of hosts) await rig.submit(host, { hostSelector: { 'muster.dev/host': host }, ...spec });
  return Object.assign(rig, {
    breaker: () => breakerOf(rig.plane),
    stopped: () => hosts.filter((host) => rig.agents[host].orders('stop').length > 0),
    reset: () => rig.request(confirmSharedCauses()),
  });
}

/** As an agent does, each host finds out at its next round of checks, or when it is asked. */
async function failCheck(rig, hosts, conditions = [NFS]) {
  for (const host of hosts) rig.agents[host].conditions = conditions;
  rig.agents[hosts[0]].reportConditions();
  await rig.pass();
}

/** The hosts' probes would show it, and the first has. */
async function raiseEverywhere(rig, hosts, codes, cards = [0, 1, 2, 3, 4, 5, 6, 7]) {
  const fields = {
    reportedHealth: codes.length > 0 ? 'Warning' : 'OK',
    codes: codes.map((code) => ({ code, severity: null })),
  };
  for (const host of hosts) for (const card of cards) Object.assign(rig.agents[host].chips[card], fields);
  for (const host of hosts) {
    rig.agents[host].reportChips();
    await rig.pass(100);
  }
}

const latched = (rig) => SIX.filter((host) => rig.host(host).chips.some(({ latch }) => latch));

it('stops nothing for a code that reaches every chip of one host after another, a moment apart', async () => {
  const rig = await busyRig();
  for (const host of SIX) await raiseEverywhere(rig, [host], ['8FFF0001']);
  await rig.pass(MINUTE);
  expect([rig.stopped(), rig.breaker().open]).toEqual([[], true]);
});

it('moves work at once for lone chips that fail and recover in turn, on however many hosts', async () => {
  const rig = await busyRig();
  for (const host of ['a', 'b', 'c']) {
    await rig.delete('Job', host);
    for (const card of [0, 1])
      for (const codes of [['8FFF0001'], []]) await raiseEverywhere(rig, [host], codes, [card]);
  }
  await raiseEverywhere(rig, ['d'], ['8FFF0001'], [0]);
  expect([rig.stopped().at(-1), rig.breaker().open]).toEqual(['d', false]);
});

describe('a check that fails on many hosts', () => {
  it.each([2, 3, 6, 16])('stops nothing on %i hosts, though only one has run it yet', async (size) => {
    const hosts = Array.from({ length: size }, (_, at) => `h${at}`);
    const rig = await busyRig(hosts, { recovery: { restart: 'never' } });
    await failCheck(rig, hosts);
    for (const host of hosts) {
      await rig.pass(30_000 / size);
      rig.agents[host].reportConditions();
    }
    await rig.pass(6 * MINUTE);
    expect(rig.stopped()).toEqual([]);
    expect(rig.breaker()).toMatchObject({ open: true, reason: `check nfs condemned ${size} hosts at once` });
    expect(rig.events('BreakerOpened')).toHaveLength(1);
    expect(rig.host('h0').schedulable).toBe(false);
  });

  it('stays withheld through a restart, and is let through by a reset, on later hosts too', async () => {
    const rig = await busyRig();
    await failCheck(rig, SIX.slice(0, 4));
    await rig.restartAndReconnect();
    await rig.pass(MINUTE);
    expect([rig.breaker().open, rig.stopped()]).toEqual([true, []]);

    await rig.reset();
    expect([rig.breaker().open, rig.stopped()]).toEqual([false, SIX.slice(0, 4)]);
    expect(rig.job('a')).toMatchObject({ retriesLeft: 3, reason: expect.any(String) });
    expect(rig.incidents('a')[0].faults[0].message).toBe('host a fails its nfs check: not mounted');
    expect(rig.events('HostFailed')).toContain('a: check nfs failed');
    await failCheck(rig, ['e', 'f']);
    expect(rig.stopped()).toContain('e');
  });

  it('closes the breaker when it passes again, and leaves no host on probation', async () => {
    const rig = await busyRig();
    await failCheck(rig, SIX);
    for (const host of SIX) {
      await failCheck(rig, [host], []);
      await rig.pass(5000);
    }
    expect(rig.breaker().open).toBe(true);
    await rig.pass(11_000);
    expect([rig.breaker().open, rig.stopped()]).toEqual([false, []]);
    expect(rig.events('BreakerClosed')).toHaveLength(1);
    expect(rig.events('OnProbation')).toEqual([]);
  });

  it.each([
    [30_000, 20_000],
    [90_000, 10_000],
  ])('opens it at the third host by failing on each in turn for %i ms, with %i ms between', async (forMs, gapMs) => {
    const rig = await busyRig(SIX, { recovery: { restart: 'never' } });
    for (const host of SIX) {
      await failCheck(rig, [host]);
      await rig.pass(forMs);
      await failCheck(rig, [host], []);
      await rig.pass(gapMs);
    }
    await rig.pass(MINUTE);
    expect([rig.breaker().open, rig.stopped()]).toEqual([false, ['a', 'b']]);
  });

  it('moves the work of a host on which it goes on failing alone', async () => {
    const rig = await busyRig();
    await failCheck(rig, SIX);
    for (const host of SIX.slice(1)) await failCheck(rig, [host], []);
    await rig.pass(62_000);
    expect([rig.breaker().open, rig.stopped()]).toEqual([false, ['a']]);
  });

  it("restarts a program that crashes from it, at no cost, even if only a peer's host has it", async () => {
    const rig = await startRig(SIX);
    await rig.submit('train', { replicas: 2, recovery: { retries: 0 } });
    const [crashing, failing] = rig.hostsOf('train');
    await failCheck(rig, [failing, ...SIX.filter((host) => host !== crashing && host !== failing).slice(0, 2)]);
    expect(rig.job('train').attempt).toBe(1);
    await rig.exit('train', 0, 1);
    await rig.pass(5000);
    expect(rig.job('train')).toMatchObject({ phase: 'Running', attempt: 2, retriesLeft: 0 });
  });

  it("keeps claimed pods, and does not keep a chip's fault or a drill from moving work", async () => {
    const rig = await busyRig(SIX, { chips: 4 });
    const capacity = { bufferMin: 1, bufferMax: 1, poolMin: 0, poolMax: 1 };
    await rig.apply(manifest('Pool', 'warm', { template: { command: ['serve'], chips: 1 }, capacity }));
    await rig.apply(manifest('Claim', 'mine', { pool: 'warm', replicas: 1 }));
    await failCheck(rig, SIX);
    expect([rig.get('Claim', 'mine').status.pods.length, rig.stopped()]).toEqual([1, []]);
    await rig.setChip('b', 0, 'Critical');
    await rig.drill('c', 0);
    expect(rig.stopped()).toEqual(['b', 'c']);
  });
});

describe('a code on many hosts', () => {
  it('stops nothing if every chip has it', async () => {
    const rig = await busyRig();
    await raiseEverywhere(rig, SIX, ['8FFF0001']);
    expect([rig.breaker().sharedCauses, rig.stopped()]).toEqual([[{ cause: '8FFF0001', hosts: 6 }], []]);
  });

  it('costs only the first host its work if one chip of each has it', async () => {
    const rig = await busyRig();
    await raiseEverywhere(rig, SIX, ['8FFF0001'], [0]);
    expect(rig.stopped()).toEqual(['a']);
  });

  it('is still withheld when it replaces the health word that came first', async () => {
    const rig = await busyRig();
    for (const host of SIX) for (const chip of rig.agents[host].chips) chip.reportedHealth = 'Critical';
    rig.agents.a.reportChips();
    await rig.pass();
    for (const host of SIX) await raiseEverywhere(rig, [host], ['8FFF0001']);
    await rig.pass(2 * MINUTE);
    expect([rig.breaker().open, rig.stopped()]).toEqual([true, []]);
  });

  it.each([1000, 10 * MINUTE])('latches and quarantines nothing by blips %i ms apart', async (apartMs) => {
    const rig = await busyRig();
    for (let blip = 0; blip < 6; blip++) {
      await raiseEverywhere(rig, SIX, ['80E01801']);
      await raiseEverywhere(rig, SIX, []);
      await rig.pass(apartMs);
    }
    expect([latched(rig), rig.events('Quarantined'), rig.stopped()]).toEqual([[], [], []]);
  });

  it('latches nothing by one-off faults that keep coming', async () => {
    const rig = await busyRig();
    for (let time = 0; time < 4; time++)
      await Promise.all(SIX.map((host) => rig.oneOff(host, 0, '80E01801', `event ${time}`)));
    await rig.pass(MINUTE);
    expect([latched(rig), rig.stopped(), rig.breaker().open]).toEqual([[], [], false]);
  });

  it('keeps the breaker open for the last of many hosts, and still moves work for another code', async () => {
    const hosts = Array.from({ length: 130 }, (_, at) => `h${at}`);
    const rig = await startRig(hosts);
    await rig.submit('train', { replicas: 130, recovery: { restart: 'pod', widen: false } });
    await raiseEverywhere(rig, hosts.slice(1), ['8FFF0001']);
    await rig.raise('h0', 0, '8FFF0002');
    expect(breakerOf(rig.plane).sharedCauses).toEqual([{ cause: '8FFF0001', hosts: 129 }]);
    expect(rig.incidents('train')).toMatchObject([{ faults: [{ host: 'h0' }] }]);
    expect(rig.events('BreakerOpened')).toHaveLength(1);
  });

  it('latches once a person has confirmed it', async () => {
    const rig = await busyRig();
    await raiseEverywhere(rig, SIX, ['80E01801']);
    await raiseEverywhere(rig, SIX, []);
    await raiseEverywhere(rig, SIX, ['80E01801']);
    await rig.reset();
    expect([latched(rig), rig.stopped()]).toEqual([SIX, SIX]);
  });

  it.each(['SeparateNPU', 'ManuallySeparateNPU'])('is withheld when a new rule makes it %s', async (level) => {
    const rig = await busyRig();
    await raiseEverywhere(rig, SIX, ['80818200'], [0]);
    await rig.pass(10 * MINUTE);
    await rig.setPolicy({ codes: { 80818200: level } });
    expect([rig.breaker().open, rig.stopped(), latched(rig)]).toEqual([true, [], []]);
    await rig.setPolicy({});
    await rig.pass(20_000);
    expect([rig.breaker().open, rig.stopped(), rig.chip('a').health]).toEqual([false, [], 'Healthy']);
  });
});

describe('the breaker stays out of the way', () => {
  it('of a lone bad chip, whose work moves in the commit that reports it', async () => {
    const rig = await busyRig();
    const { length } = rig.store.commits;
    await rig.raise('a', 0, '80E01801');
    expect(rig.store.commits[length].some(({ table, after }) => table === 'pods' && after.stop)).toBe(true);
    expect(rig.agents.b.received.filter(({ type }) => type === 'probe')).toEqual([]);
  });

  it('of a check on one host, even if the others do not answer', async () => {
    const rig = await busyRig();
    await failCheck(rig, ['a']);
    expect(rig.stopped()).toEqual(['a']);
    for (const host of SIX) rig.agents[host].answersProbes = false;
    await failCheck(rig, ['b']);
    await rig.pass(15_000);
    expect(rig.stopped()).toEqual(['a', 'b']);
  });

  it('of drills, of different codes, and of faults that are far apart', async () => {
    const rig = await busyRig([...SIX, 'g', 'h', 'i']);
    for (const host of ['g', 'h', 'i']) await rig.drill(host, 0);
    for (const [at, host] of ['a', 'b', 'c'].entries()) await rig.raise(host, 0, `8FFF000${at}`);
    for (const host of ['d', 'e', 'f']) {
      await rig.raise(host, 0, '8FFF0009');
      await rig.pass(3 * MINUTE);
    }
    expect([rig.events('BreakerOpened'), rig.stopped().length]).toEqual([[], 9]);
  });
});

describe('releasing many hosts', () => {
  async function latchedRig() {
    const rig = await startRig({ a: { labels: { rack: '1' } }, b: { labels: { rack: '2' } }, c: {} });
    await rig.oneOff('a', 0, 'XID79');
    await rig.oneOff('a', 1, 'XID119');
    for (let time = 0; time < 2; time++) {
      await rig.raise('b', 0, '80E01801');
      await rig.clear('b', 0);
    }
    return rig;
  }

  it.each([
    [{ all: true }, ['a', 'b'], []],
    [{ selector: { rack: '1' } }, ['a'], ['b0']],
    [{ hosts: ['a', 'b', 'c'], chip: 0 }, ['a', 'b'], ['a1']],
    [{ code: 'xid 79' }, ['a'], ['a1', 'b0']],
    [{ code: '80E01801' }, ['b'], ['a0', 'a1']],
    [{ code: '80E01801', selector: { rack: '1' } }, [], ['a0', 'a1', 'b0']],
  ])('by %j', async (request, hosts, left) => {
    const rig = await latchedRig();
    expect(await rig.request(releaseHosts(parse(releaseRequestSchema, request)))).toEqual({ hosts });
    const unhealthy = ['a', 'b'].flatMap((host) =>
      rig.host(host).chips.flatMap(({ id, health }) => (health === 'Healthy' ? [] : host + id)),
    );
    expect(unhealthy).toEqual(left);
  });

  it.each([{}, { all: true, hosts: ['a'] }, { chip: 0 }])('refuses %j', (request) => {
    expect(() => parse(releaseRequestSchema, request)).toThrow('needs either hosts, a selector or all');
  });
});
