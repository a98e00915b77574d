import { joinHost } from '@muster/api';
import { HOUR_MS } from '@muster/model';
import { describe, expect, it } from 'vitest';
import { Rig } from '../../../test/support/rigs/rig.mjs';

describe('a silent host', () => {
  it('is suspect and then lost; its job moves, and its pod is killed when it returns', async () => {
    const rig = await Rig.start(['a', 'b']);
    await rig.submit('train');
    rig.agents.a.goSilent();
    await rig.pass(3300);
    expect([rig.host('a').state, rig.job('train').attempt]).toEqual(['Suspect', 1]);
    await rig.pass(7000);
    expect([rig.host('a').state, rig.hostsOf('train'), rig.job('train').retriesLeft]).toEqual(['Lost', ['b'], 3]);
    expect(rig.host('a').chips[0].allocated).toBe(1);

    rig.agents.a.connect();
    await rig.pass();
    expect(rig.agents.a.orders('stop')).toMatchObject([{ signal: 'SIGKILL' }]);
    expect([rig.host('a').state, rig.host('a').chips[0].allocated]).toEqual(['Ready', 0]);
  });

  it('has a minute to find a restarted coordinator, which disturbs no pod', async () => {
    const rig = await Rig.start(['a', 'b']);
    await rig.submit('train');
    rig.restart();
    rig.agents.b.connect();
    await rig.pass(59_000);
    expect([rig.host('a').state, rig.job('train').attempt]).toEqual(['Suspect', 1]);
    await rig.pass(1500);
    expect([rig.host('a').state, rig.hostsOf('train')]).toEqual(['Lost', ['b']]);
  });

  it('that comes back without its pod has the job restarted for free, and the old pod is not started again', async () => {
    const rig = await Rig.start(['a']);
    await rig.submit('train');
    rig.agents.a.pods.clear();
    rig.agents.a.connect();
    await rig.pass();
    expect(rig.job('train')).toMatchObject({ phase: 'Running', attempt: 2, retriesLeft: 3 });
    expect(rig.agents.a.orders('start').map(({ identity }) => identity.attempt)).toEqual([1, 2]);
  });

  it('is sent the start that it missed', async () => {
    const rig = await Rig.start(['a']);
    rig.agents.a.goSilent();
    await rig.submit('train');
    rig.agents.a.connect();
    await rig.pass();
    expect(rig.job('train')).toMatchObject({ phase: 'Running', attempt: 1 });
  });
});

describe('a removed host', () => {
  it.each([0, 2])("has a deleted job's pod killed if it joins again, after %i hours of silence", async (hours) => {
    const rig = await Rig.start(['a']);
    await rig.submit('train');
    rig.agents.a.goSilent();
    await rig.delete('Job', 'train');
    await rig.pass(hours * HOUR_MS);
    await rig.delete('Host', 'a');
    await rig.addHost('a');
    expect([rig.agents.a.orders('stop').length, rig.list('Pod')]).toEqual([1, []]);
  });

  it('loses its connection and its job, and has the old pod killed if it joins again', async () => {
    const rig = await Rig.start(['a', 'b']);
    await rig.submit('train');
    await rig.delete('Host', 'a');
    await rig.pass(9900);
    expect(rig.hostsOf('train'), 'while its lease may last').toEqual([]);
    await rig.pass(200);
    expect([rig.agents.a.closedBecause, rig.hostsOf('train')]).toEqual(['this host was removed', ['b']]);

    rig.agents.a.diesOn = [];
    await rig.addHost('a');
    expect(rig.agents.a.orders('stop')).toMatchObject([{ signal: 'SIGKILL' }]);
    expect(rig.host('a').chips[0].allocated).toBe(1);
  });
});

describe('a pod that the database does not know', () => {
  it("keeps running, holds its chips and blocks its job's restart until it is deleted", async () => {
    const rig = await Rig.start(['a', 'b']);
    await rig.submit('train');
    const [[id, known]] = rig.agents.a.pods;
    const identity = { ...known.order.identity, id: 'f'.repeat(16), name: 'train-0-ffffff', attempt: 2 };
    rig.agents.a.pods.delete(id);
    rig.agents.a.pods.set(identity.id, { ...known, order: { identity } });
    rig.agents.a.connect();
    await rig.pass();
    expect(rig.job('train')).toMatchObject({ phase: 'Recovering', reason: expect.stringContaining(identity.name) });
    expect([rig.agents.a.orders('stop'), rig.host('a').chips[0].allocated]).toEqual([[], 1]);

    await rig.delete('Pod', identity.name);
    expect(rig.job('train').phase).toBe('Running');
  });
});

describe('an agent', () => {
  it("has no say over another host's pod", async () => {
    const rig = await Rig.start(['a', 'b']);
    await rig.submit('train');
    const [id] = rig.agents.a.pods.keys();
    rig.agents.b.send({
      type: 'pod',
      id,
      state: 'ended',
      ready: false,
      exit: { cause: 'exited', code: 1, logTail: '' },
    });
    await rig.pass();
    expect(rig.job('train')).toMatchObject({ phase: 'Running', attempt: 1 });
  });

  it('may take a name in use only when that host is lost and holds nothing', async () => {
    const rig = await Rig.start(['busy', 'idle']);
    await rig.submit('train', { hostSelector: { 'muster.dev/host': 'busy' } });
    await expect(rig.request(joinHost('idle', 'new'))).rejects.toThrow('already joined');
    for (const agent of Object.values(rig.agents)) agent.goSilent();
    await rig.pass(11_000);
    await expect(rig.request(joinHost('busy', 'new'))).rejects.toThrow('already joined');
    await rig.request(joinHost('idle', 'new'));
    expect(rig.host('idle').reason).toBe('has joined but not yet connected');
  });
});
