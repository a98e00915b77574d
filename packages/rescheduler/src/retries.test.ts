import { describe, expect, it, vi } from 'vitest';
import { manifest, Rig } from '../../../test/support/rigs/rig.mjs';

const charges = (rig) => rig.incidents('train').map(({ charge }) => charge);

async function crashThrice(rig, code) {
  await rig.exit('train', 1, code);
  await rig.exit('train', 1, code);
  await rig.pass(10_000);
  await rig.exit('train', 1, code);
}

describe('the retry budget', () => {
  it('allows one more run than it has retries, then fails the job and frees its chips', async () => {
    const rig = await Rig.start(['a', 'b']);
    await rig.submit('train', { replicas: 2, recovery: { retries: 2 } });
    await crashThrice(rig, 7);
    expect(rig.job('train')).toMatchObject({ phase: 'Recovering', attempt: 3, retriesLeft: 0 });
    await rig.pass(3100);
    expect(rig.job('train')).toMatchObject({ phase: 'Failed', attempt: 3, reason: expect.stringContaining('code 7') });
    expect(charges(rig)).toEqual(['Spent', 'Spent', 'Spent']);
    expect(rig.host('a').chips[0].allocated).toBe(0);
  });

  it('charges once however many ranks crash together', async () => {
    const rig = await Rig.start(['a']);
    await rig.submit('train', { replicas: 4, chips: 2 });
    for (const id of Array.from(rig.agents.a.pods.keys())) rig.agents.a.end(id, 1);
    await rig.pass(4000);
    expect(rig.job('train')).toMatchObject({ phase: 'Running', attempt: 2, retriesLeft: 2 });
  });

  it('charges each crash of a program that never becomes ready', async () => {
    const rig = await Rig.start(['a']);
    rig.agents.a.becomesReady = false;
    await rig.submit('train', { replicas: 2, chips: 1, recovery: { restart: 'pod', retries: 2 } });
    await crashThrice(rig, 1);
    await rig.pass(3100);
    expect(rig.job('train').phase).toBe('Failed');
  });

  it('says in plain words that the job failed when its last incident closes', async () => {
    const rig = await Rig.start(['a']);
    const events = [];
    rig.plane.engine.onCommit((commit) => events.push(...commit.events));
    await rig.submit('train', { recovery: { retries: 0 } });
    await rig.exit('train', 0, 7);
    await rig.pass(3100);
    expect(events.find(({ type }) => type === 'IncidentClosed').message).toMatch(/code 7; the job failed$/);
  });

  it('follows an edit by the difference, and is not refilled by it', async () => {
    const rig = await Rig.start(['a']);
    await rig.submit('train');
    await rig.exit('train', 0, 1);
    await rig.pass(3100);
    for (const [retries, retriesLeft] of [
      [3, 2],
      [50, 49],
      [2, 1],
      [0, 0],
    ]) {
      await rig.submit('train', { priority: 1, recovery: { retries } });
      expect(rig.job('train')).toMatchObject({ phase: 'Running', retriesLeft });
    }
  });

  it('stays within lowered retries when a charge is returned', async () => {
    const rig = await Rig.start(['a', 'b']);
    await rig.submit('train');
    await rig.exit('train', 0, 1);
    await rig.submit('train', { recovery: { retries: 0 } });
    await rig.drill('a', 0);
    expect([rig.job('train').retriesLeft, charges(rig).at(-1)]).toEqual([0, 'Returned']);
  });

  it('restarts a job that awaits its verdict as soon as it is raised', async () => {
    const rig = await Rig.start(['a']);
    await rig.submit('train', { recovery: { retries: 0 } });
    await rig.exit('train', 0, 1);
    await rig.submit('train', { recovery: { retries: 5 } });
    await rig.pass(3100);
    expect(rig.job('train')).toMatchObject({ phase: 'Running', attempt: 2, retriesLeft: 4 });
  });

  it('says that raising it does not start a failed job again', async () => {
    const rig = await Rig.start(['a']);
    await rig.submit('train', { recovery: { retries: 0 } });
    await rig.exit('train', 0, 1);
    await rig.pass(3100);
    const answer = await rig.submit('train', { recovery: { retries: 20 } });
    expect(JSON.stringify(answer)).toContain('job train has failed, and more retries do not start it again');
    expect(rig.job('train')).toMatchObject({ phase: 'Failed', attempt: 1, retriesLeft: 20 });
  });

  it("follows an edit of an instance's set", async () => {
    const rig = await Rig.start(['a']);
    const set = (retries) =>
      manifest('InstanceSet', 'llm', { instances: 1, template: { command: ['serve'] }, recovery: { retries } });
    await rig.apply(set(3));
    await rig.exit('llm-server-0', 0, 1);
    await rig.apply(set(10));
    expect(rig.job('llm-server-0')).toMatchObject({ attempt: 2, retriesLeft: 9 });
  });

  it('is never spent on hardware, and history keeps the last ten incidents', async () => {
    const rig = await Rig.start(['a', 'b']);
    await rig.submit('train', { recovery: { retries: 0 } });
    for (let fault = 0; fault < 14; fault++) {
      const [host] = rig.hostsOf('train');
      await rig.setChip(host, 0, 'Critical');
      await rig.setChip(host, 0, 'OK');
      await rig.pass(121_000);
    }
    expect(rig.job('train')).toMatchObject({ phase: 'Running', attempt: 15, incidents: 14 });
    expect(rig.list('Incident').map(({ spec }) => spec.number)).toEqual([14, 13, 12, 11, 10, 9, 8, 7, 6, 5]);
    expect(rig.list('Pod')).toHaveLength(11);
  });
});

describe('a crash seen before its cause', () => {
  it('restarts the job at once, and the retry comes back when a chip of any rank turns out bad', async () => {
    const rig = await Rig.start(['a', 'b', 'c', 'd']);
    await rig.submit('train', { replicas: 2 });
    await rig.exit('train', 0, 1, { logTail: 'HCCL timeout' });
    expect([rig.job('train').attempt, rig.job('train').retriesLeft, charges(rig)]).toEqual([2, 2, ['Provisional']]);
    await rig.pass(2500);
    await rig.setChip('b', 5, 'Critical');
    expect([rig.job('train').retriesLeft, charges(rig)]).toEqual([3, ['Free', 'Returned']]);
    expect(rig.incidents('train')[1].faults[0]).toMatchObject({ exitCode: 1, logTail: 'HCCL timeout' });
  });

  it('keeps a job with no retries recovering, and runs it again when a host turns out lost', async () => {
    const rig = await Rig.start(['a', 'b', 'c']);
    await rig.submit('train', { replicas: 2, recovery: { retries: 0 } });
    rig.agents.b.goSilent();
    await rig.exit('train', 0, 1);
    await rig.pass(8000);
    expect(rig.job('train').phase).toBe('Recovering');
    await rig.pass(3000);
    expect([rig.job('train').phase, charges(rig)]).toEqual(['Running', ['Returned']]);
  });

  it('is not excused by a bad chip that the job did not hold', async () => {
    const rig = await Rig.start(['a']);
    await rig.submit('train', { chips: 2 });
    await rig.exit('train', 0, 1);
    await rig.setChip('a', 7, 'Critical');
    await rig.pass(3100);
    expect(charges(rig)).toEqual(['Spent']);
  });

  it('is not settled by a reading begun too early, and is settled after 30 s without one', async () => {
    const rig = await Rig.start(['a']);
    await rig.submit('train');
    rig.agents.a.answersProbes = false;
    await rig.exit('train', 0, 1);
    rig.agents.a.reportChips({ askedAt: Date.now() });
    await rig.pass(29_000);
    expect(charges(rig)).toEqual(['Provisional']);
    await rig.pass(1100);
    expect(charges(rig)).toEqual(['Spent']);
  });

  it('is still undecided after a long outage of the coordinator', async () => {
    const rig = await Rig.start(['a', 'b']);
    await rig.submit('train', { recovery: { retries: 0 } });
    await rig.exit('train', 0, 1);
    rig.plane.stop();
    await rig.pass(120_000);
    rig.restart();
    await rig.pass(1000);
    rig.agents.a.chips[0].reportedHealth = 'Critical';
    for (const agent of Object.values(rig.agents)) agent.connect();
    await rig.pass();
    expect([rig.job('train').phase, charges(rig)]).toEqual(['Running', ['Returned']]);
  });

  it.each(['disconnected', 'vanished'])('costs nothing when the pod %s', async (cause) => {
    const rig = await Rig.start(['a']);
    await rig.submit('train', { recovery: { retries: 0 } });
    await rig.exit('train', 0, null, { cause });
    expect([rig.job('train').phase, charges(rig)]).toEqual(['Running', ['Free']]);
  });
});

describe('a provisional charge', () => {
  it('is not returned for a fault in the hardware of a rank that had finished', async () => {
    const rig = await Rig.start(['a', 'b', 'c']);
    await rig.submit('train', { replicas: 2, recovery: { restart: 'pod' } });
    await rig.exit('train', 0, 0);
    await rig.drill('a', 0);
    await rig.exit('train', 1, 1);
    await rig.pass(3100);
    expect(charges(rig)).toEqual(['Spent']);
  });

  it('is returned when a dead host cannot yet be called lost, as after a restart of the coordinator', async () => {
    const rig = await Rig.start(['a', 'b', 'c']);
    await rig.submit('train', { replicas: 2, recovery: { retries: 0, graceSeconds: 1 } });
    rig.agents.b.goSilent();
    await rig.exit('train', 0, 1);
    rig.restart();
    for (const name of ['a', 'c']) rig.agents[name].connect();
    await rig.pass(31_000);
    expect([rig.host('b').state, rig.job('train').phase, charges(rig)]).toEqual([
      'Suspect',
      'Recovering',
      ['Returned'],
    ]);
  });

  it('is not decided by time in which the coordinator was stalled', async () => {
    const rig = await Rig.start(['a', 'b', 'c']);
    await rig.submit('train', { replicas: 2, recovery: { retries: 0 } });
    rig.agents.b.goSilent();
    await rig.exit('train', 0, 1);
    await rig.pass(2500);
    vi.setSystemTime(Date.now() + 60_000);
    await rig.pass(11_000);
    expect([rig.job('train').phase, charges(rig)]).toEqual(['Running', ['Returned']]);
  });
});
