import { cordon } from '@muster/api';
import { cordonRequestSchema, parse } from '@muster/model';
import { describe, expect, it, vi } from 'vitest';
import { Rig } from '../../../test/support/rigs/rig.mjs';

async function backingOff(hosts, spec = {}, rank = 0) {
  const rig = await Rig.start(hosts);
  await rig.submit('train', spec);
  await rig.exit('train', rank, 1);
  await rig.pass(3100);
  await rig.exit('train', rank, 1);
  expect(rig.incidents('train')[0].stage).toBe('BackingOff');
  return rig;
}

describe('a program that keeps failing', () => {
  it.each(['grace', 'force'])('restarts at once, and then ever later up to 5 min, under %s', async (mode) => {
    const rig = await Rig.start(['a']);
    await rig.submit('train', { replicas: 2, chips: 1, recovery: { retries: 7, mode } });
    await rig.exit('train', 0, 1);
    for (const [index, seconds] of [10, 30, 60, 120, 300, 300].entries()) {
      await rig.exit('train', 0, 1);
      await rig.pass(seconds * 1000 - 100);
      expect(rig.job('train')).toMatchObject({ phase: 'Recovering', attempt: index + 2 });
      await rig.pass(100);
      expect(rig.job('train')).toMatchObject({ phase: 'Running', attempt: index + 3 });
    }
  });

  it('says until when it waits', async () => {
    const rig = await backingOff(['a']);
    const [{ metadata, status }] = rig.list('Incident');
    expect(Date.parse(status.backOffUntil) - Date.parse(metadata.createdAt)).toBe(10_000);
    expect(rig.job('train').reason).toBe(
      `pod-failed: rank 0 on a exited with code 1; backing off for 10 s after 2 failures, until ${status.backOffUntil}`,
    );
  });

  it('keeps its chips from a waiting job, but not from one that may preempt it', async () => {
    const rig = await backingOff(['a']);
    await rig.submit('next');
    await rig.pass(10_000);
    expect([rig.job('train').phase, rig.job('next').phase]).toEqual(['Running', 'Pending']);
    await rig.exit('train', 0, 1);
    await rig.submit('urgent', { priority: 1 });
    expect(rig.job('urgent').phase).toBe('Running');
    await rig.pass(31_000);
    await rig.exit('urgent', 0, 0);
    expect([rig.job('train').phase, rig.job('next').phase]).toEqual(['Running', 'Pending']);
  });

  it('waits as long when its retries are taken away', async () => {
    const rig = await backingOff(['a']);
    await rig.pass(3100);
    await rig.submit('train', { recovery: { retries: 0 } });
    await rig.pass(6000);
    expect(rig.job('train')).toMatchObject({ attempt: 2, reason: expect.stringContaining('after 2 failures') });
  });

  it('holds up no drain', async () => {
    const rig = await backingOff(['a']);
    await rig.request(cordon(parse(cordonRequestSchema, { hosts: ['a'], drain: true, reason: 'firmware' })));
    expect(rig.host('a').cordon.state).toBe('Drained');
  });

  it('is neither widened nor expired by the wait', async () => {
    const spec = { replicas: 2, chips: 1, recovery: { restart: 'pod', retries: 9, graceSeconds: 0 } };
    const rig = await backingOff(['a'], spec, 1);
    const [leader] = rig.job('train').pods;
    for (const seconds of [10, 30, 60, 120]) {
      await rig.pass(seconds * 1000);
      await rig.exit('train', 1, 1);
    }
    rig.agents.a.becomesReady = false;
    await rig.pass(400_000);
    expect(rig.incidents('train')[0]).toMatchObject({ stage: 'Starting', scope: 'pod' });
    expect(rig.job('train').pods[0].name).toBe(leader.name);
  });

  it('stops waiting when its crash turns out to have come from a chip', async () => {
    const rig = await backingOff(['a'], { chips: 1 });
    const [{ status }] = rig.list('Pod').filter((pod) => pod.status.attempt === 2);
    await rig.drill('a', status.chips[0]);
    expect(rig.job('train')).toMatchObject({ phase: 'Running', attempt: 3, retriesLeft: 2 });
  });

  it('still recovers at once from a hardware fault', async () => {
    const rig = await backingOff(['a', 'b']);
    await rig.pass(10_000);
    await rig.drill(rig.hostsOf('train')[0], 0);
    expect(rig.job('train')).toMatchObject({ phase: 'Running', attempt: 4, retriesLeft: 1 });
  });

  it.each([
    [0, 6000],
    [-3_600_000, 10_000],
  ])('waits on through a restart of the coordinator with its clock off by %i ms', async (offMs, leftMs) => {
    const rig = await backingOff(['a']);
    await rig.pass(4000);
    vi.setSystemTime(Date.now() + offMs);
    await rig.restartAndReconnect();
    await rig.pass(leftMs - 200);
    expect(rig.job('train').reason).toContain(`until ${rig.incidents('train')[0].backOffUntil}`);
    await rig.pass(300);
    expect(rig.job('train')).toMatchObject({ phase: 'Running', attempt: 3 });
  });
});

describe('healthy running', () => {
  it('refills the retries and ends the back-off', async () => {
    const rig = await backingOff(['a'], { recovery: { resetAfterSeconds: 60 } });
    await rig.pass(69_000);
    expect(rig.job('train').retriesLeft).toBe(1);
    await rig.pass(1100);
    expect(rig.job('train').retriesLeft).toBe(3);
    await rig.exit('train', 0, 1);
    expect(rig.job('train')).toMatchObject({ phase: 'Running', attempt: 4, retriesLeft: 2 });
  });

  it.each([
    [{}, 3],
    [{ resetAfterSeconds: 0 }, 2],
  ])('for half an hour under %o leaves %i retries', async (recovery, retriesLeft) => {
    const rig = await Rig.start(['a']);
    await rig.submit('train', { recovery });
    await rig.exit('train', 0, 1);
    await rig.pass(1_800_100);
    expect(rig.job('train').retriesLeft).toBe(retriesLeft);
  });

  it('adds up across a hardware fault, without the time that the job was down', async () => {
    const rig = await Rig.start(['a']);
    await rig.submit('train', { recovery: { resetAfterSeconds: 60 } });
    await rig.exit('train', 0, 1);
    await rig.pass(40_000);
    await rig.setChip('a', 0, 'Critical');
    await rig.pass(30_000);
    await rig.addHost('b');
    await rig.pass(19_000);
    expect(rig.job('train')).toMatchObject({ phase: 'Running', retriesLeft: 2 });
    await rig.pass(1100);
    expect(rig.job('train').retriesLeft).toBe(3);
  });

  it('makes good a provisional charge once, even if that is then returned', async () => {
    const rig = await Rig.start(['a', 'b']);
    await rig.submit('train', { recovery: { resetAfterSeconds: 1 } });
    await rig.exit('train', 0, 1);
    await rig.pass(1100);
    expect(rig.job('train').retriesLeft).toBe(3);
    await rig.exit('train', 0, 1);
    await rig.drill('a', 0);
    expect(
      rig
        .incidents('train')
        .map(({ charge }) => charge)
        .slice(-2),
    ).toEqual(['Provisional', 'Returned']);
    expect(rig.job('train').retriesLeft).toBe(2);
  });

  it('is not what ranks do while they wait for one that has left', async () => {
    const rig = await Rig.start(['a']);
    await rig.submit('train', { replicas: 2, chips: 1, recovery: { resetAfterSeconds: 10 } });
    await rig.exit('train', 0, 1);
    await rig.exit('train', 1, 0);
    await rig.pass(20_000);
    expect(rig.job('train').retriesLeft).toBe(2);
  });

  it('is not counted while it may yet prove to be a hang', async () => {
    const rig = await Rig.start(['a']);
    await rig.submit('train', { progress: { timeoutSeconds: 60 }, recovery: { resetAfterSeconds: 10 } });
    await rig.exit('train', 0, 1);
    await rig.pass(69_000);
    expect(rig.job('train').retriesLeft).toBe(2);
    await rig.pass(1100);
    expect(rig.job('train').retriesLeft).toBe(3);
  });
});
