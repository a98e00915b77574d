import { cordon, pauseAutomation, resumeAutomation, uncordon } from '@muster/api';
import { cordonRequestSchema, parse, targetSchema } from '@muster/model';
import { describe, expect, it } from 'vitest';
import { startRig } from '../../../test/support/rigs/health-rig.mjs';
import { manifest } from '../../../test/support/rigs/rig.mjs';

const command = (request) => cordon(parse(cordonRequestSchema, request));
const lift = (rig, target) => rig.request(uncordon(parse(targetSchema, target)));
const cordonStates = (rig) => rig.list('Host').map(({ status }) => status.cordon?.state);
const pool = manifest('Pool', 'warm', {
  template: { command: ['serve'], chips: 1 },
  capacity: { bufferMin: 1, bufferMax: 1, poolMin: 0, poolMax: 4 },
});

describe('a cordon', () => {
  it('keeps running work, refuses new work, survives a restart and expires', async () => {
    const rig = await startRig(['a']);
    await rig.submit('old', { chips: 1 });
    await rig.request(command({ hosts: ['a'], reason: 'firmware', ttlSeconds: 60 }));
    await rig.submit('new', { chips: 1 });
    await rig.restartAndReconnect();
    expect(rig.job('old')).toMatchObject({ phase: 'Running', attempt: 1 });
    // A waiting job's reason is reviewed once a second.
    await rig.pass(1000);
    expect(rig.job('new').reason).toContain('1 host cordoned');
    await rig.pass(59_000);
    expect(rig.job('new').phase).toBe('Running');
  });

  it("on one chip leaves the host's others, and replaces an idle pod there", async () => {
    const rig = await startRig(['a']);
    await rig.apply(pool);
    const [chip] = rig.list('Pod')[0].status.chips;
    await rig.request(command({ hosts: ['a'], chip }));
    await rig.submit('train', { chips: 6 });
    expect(rig.job('train').phase).toBe('Running');
    expect(rig.chip('a', chip)).toMatchObject({ health: 'Healthy', offered: false, pods: [] });
    expect(rig.get('Pool', 'warm').status.available).toBe(1);
    expect(await lift(rig, { hosts: ['a'] })).toEqual({ hosts: ['a'] });
    expect(rig.chip('a', chip).offered).toBe(true);
  });

  it.each([
    [{ hosts: ['a', 'nowhere'] }, 'host nowhere not found'],
    [{ selector: { rack: '9' } }, 'no host has rack=9'],
    [{ hosts: ['a'], chip: 8 }, 'has no chip 8'],
  ])('on %o is refused whole', async (request, message) => {
    const rig = await startRig(['a']);
    await expect(rig.request(command(request))).rejects.toThrow(message);
    expect(cordonStates(rig)).toEqual([undefined]);
  });
});

describe('a drain', () => {
  it('names who is affected in a dry run, and then moves them for free', async () => {
    const rig = await startRig(['a']);
    await rig.submit('train', { replicas: 2, chips: 1 });
    await rig.submit('once', { chips: 1, recovery: { restart: 'never' } });
    await rig.apply(pool, manifest('Claim', 'mine', { pool: 'warm' }));
    await rig.addHost('b');
    const drain = command({ hosts: ['a'], drain: true, reason: 'cables' });

    const { affected } = rig.plane.engine.dryRun(drain);
    expect(affected.map(({ name, pods, effect }) => `${name} ${pods} ${effect}`).sort()).toEqual([
      'mine 1 gets other pods',
      'once 1 is left to finish, as it cannot restart',
      'train 2 restarts whole, at no cost in retries',
      'warm 1 has its idle pods replaced',
    ]);
    expect(cordonStates(rig)).toEqual([undefined, undefined]);

    await rig.request(drain);
    await rig.pass();
    expect(rig.job('train')).toMatchObject({
      retriesLeft: 3,
      reason: expect.stringContaining('being drained: cables'),
    });
    expect([...rig.hostsOf('train'), rig.get('Claim', 'mine').status.pods[0].host]).toEqual(['b', 'b', 'b']);
    expect(cordonStates(rig)[0]).toBe('Draining');
    await rig.exit('once', 0, 0);
    expect(cordonStates(rig)[0]).toBe('Drained');
  });

  it('of one chip moves only its holder', async () => {
    const rig = await startRig(['a']);
    for (const name of ['x', 'y']) await rig.submit(name, { chips: 1 });
    await rig.request(command({ hosts: ['a'], chip: rig.job('x').pods[0].chips[0], drain: true }));
    expect([rig.job('x').attempt, rig.job('y').attempt]).toEqual([2, 1]);
  });

  it('rolls: the next host goes when one comes back or expires', async () => {
    const rack = { labels: { rack: '3' } };
    const rig = await startRig({ a: rack, b: rack, c: rack, d: rack, e: {} });
    await rig.request(command({ selector: { rack: '3' }, drain: true, maxUnavailable: 2, ttlSeconds: 60 }));
    expect(cordonStates(rig)).toEqual(['Drained', 'Drained', 'Queued', 'Queued', undefined]);
    await rig.pass(30_000);
    await lift(rig, { hosts: ['b'] });
    await rig.restartAndReconnect();
    expect(cordonStates(rig)).toEqual(['Drained', undefined, 'Drained', 'Queued', undefined]);
    await rig.pass(30_000);
    expect(cordonStates(rig)).toEqual([undefined, undefined, 'Drained', 'Drained', undefined]);
  });
});

describe('a pause', () => {
  it('withholds a recovery and records it once, still starts what is asked for, and acts on resuming', async () => {
    const rig = await startRig(['a', 'b', 'c']);
    await rig.submit('train', { recovery: { mode: 'force', onDisconnect: 'keep' } });
    const [host] = rig.hostsOf('train');
    await rig.request(pauseAutomation({ reason: 'driver upgrade' }));
    await rig.restartAndReconnect();
    await rig.setChip(host, 0, 'Critical');
    await rig.setChip(host, 1, 'Warning');
    expect(rig.job('train')).toMatchObject({ attempt: 1, incidents: 0 });
    expect(rig.events('Withheld')).toEqual([
      expect.stringMatching(/^train: would stop 1 pod on .: CardUnhealthy.*; would start 1 pod/),
    ]);

    await rig.submit('asked', { chips: 1 });
    expect(rig.job('asked').phase).toBe('Running');
    await rig.request(resumeAutomation());
    expect(rig.job('train')).toMatchObject({ phase: 'Running', attempt: 2 });
  });

  it('expires, and then ignores a fault that has cleared meanwhile', async () => {
    const rig = await startRig(['a']);
    await rig.submit('train');
    await rig.request(pauseAutomation({ reason: '', ttlSeconds: 5 }));
    await rig.setChip('a', 0, 'Critical');
    await rig.setChip('a', 0, 'OK');
    await rig.pass(5000);
    expect(rig.plane.engine.automation.state).toBe('Running');
    expect(rig.job('train').attempt).toBe(1);
  });
});

describe('observe-only', () => {
  it('judges health and records what it would do, but sends no order', async () => {
    const rig = await startRig(['a', 'b', 'c', 'd'], { repair: { command: ['reset'] } });
    await rig.submit('train');
    await rig.submit('deleted', { chips: 1 });
    const [host] = rig.hostsOf('train');
    const observing = { ...rig.settings, observeOnly: true };
    const acting = rig.settings;
    rig.settings = observing;
    for (const agent of Object.values(rig.agents)) agent.received = [];
    await rig.restartAndReconnect();

    await rig.raise(host, 0, '80818C00');
    await rig.raise(rig.hostsOf('deleted')[0], 7, '40F84E00');
    await rig.submit('new', { chips: 1 });
    await rig.delete('Job', 'deleted');
    await rig.pass(60_000);
    expect(rig.chip(host).health).toBe('Unhealthy');
    expect(rig.events('Withheld')).toEqual(
      expect.arrayContaining(
        [/^train: would stop 1 pod/, /^new: would start 1 pod/, /RepairStarted/].map((each) =>
          expect.stringMatching(each),
        ),
      ),
    );
    expect(
      Object.values(rig.agents).flatMap(({ received }) => received.filter(({ type }) => type === 'orders')),
    ).toEqual([]);

    rig.settings = acting;
    await rig.restartAndReconnect();
    await rig.pass();
    expect([rig.job('new').phase, rig.job('train').phase]).toEqual(['Running', 'Running']);
  });
});
