import { describe, expect, it } from 'vitest';
import { MINUTE, startRig } from '../../../test/support/rigs/health-rig.mjs';

async function failOnce(rig, host, card = 0) {
  await rig.setChip(host, card, 'Critical');
  await rig.setChip(host, card, 'OK');
}

describe('memory', () => {
  it('keeps counts, latches and history through restarts of both programs', async () => {
    const rig = await startRig(['a']);
    await rig.raise('a', 0, '80E01801');
    await rig.restartAndReconnect();
    await rig.setChip('a', 0, { codes: [], codesIncomplete: true });
    await rig.setChip('a', 0, { codes: [{ code: '80E01801', severity: null }], codesIncomplete: false });
    await rig.clear('a', 0);
    expect(rig.chip('a').latch).toBeNull();

    await rig.restartAndReconnect();
    await rig.raise('a', 0, '80E01801');
    await rig.clear('a', 0);
    await rig.restartAndReconnect();
    expect(rig.chip('a')).toMatchObject({ health: 'Unhealthy', latch: { reason: 'had 80E01801 2 times in 24 h' } });

    await rig.release('a');
    await rig.raise('a', 0, '80E01801');
    expect(rig.chip('a').latch).toBeNull();
  });

  it('forgets a missing chip when it is released', async () => {
    const rig = await startRig({ a: { chips: 2 } });
    rig.agents.a.chips.pop();
    await rig.setChip('a', 0, 'OK');
    expect(rig.host('a').health).toBe('CardUnhealthy');
    await rig.release('a', 1);
    expect(rig.host('a')).toMatchObject({ health: 'Healthy', chips: [{ id: 0 }] });
  });
});

describe('probation', () => {
  it('makes a repaired host the last choice for a while', async () => {
    const rig = await startRig(['a', 'b'], { probation: { seconds: 120 } });
    await rig.submit('small', { chips: 1, hostSelector: { 'muster.dev/host': 'a' } });
    await failOnce(rig, 'a', 7);
    await rig.submit('first', { chips: 7 });
    await rig.submit('second', { chips: 7 });
    expect([rig.hostsOf('first'), rig.hostsOf('second')]).toEqual([['b'], ['a']]);
    await rig.pass(2 * MINUTE);
    expect(rig.host('a')).toMatchObject({ probation: null, lastChoice: false });
  });

  it.each([
    [0, 'Running', null],
    [3, 'Pending', { reason: 'failed its burn-in, which exited with code 3: slow' }],
  ])('with a burn-in that exits %i leaves a job %s', async (code, phase, latch) => {
    const rig = await startRig(['a'], { probation: { burnIn: { command: ['stress'] } } });
    await failOnce(rig, 'a', 2);
    await rig.submit('train');
    const [order] = rig.agents.a.orders('start');
    expect(order).toMatchObject({ command: ['stress'], env: { MUSTER_CHIPS: '2' } });
    expect(rig.job('train').phase).toBe('Pending');

    rig.agents.a.end(order.identity.id, code, { logTail: 'slow\n' });
    await rig.pass();
    expect(rig.job('train').phase).toBe(phase);
    expect(rig.chip('a', 2)).toMatchObject({ latch });
  });

  it('takes the word of a burn-in that passed while the coordinator was away', async () => {
    const rig = await startRig(['a'], { probation: { burnIn: { command: ['stress'], timeoutSeconds: 10 } } });
    await failOnce(rig, 'a');
    rig.plane.stop();
    rig.agents.a.goSilent();
    rig.agents.a.end(rig.agents.a.orders('start').at(-1).identity.id, 0);
    await rig.pass(20_000);
    await rig.restartAndReconnect();
    expect([rig.events('BurnInPassed').length, rig.chip('a').latch]).toEqual([1, null]);
  });

  it('kills a burn-in that does not end, and keeps the chip out', async () => {
    const rig = await startRig(['a'], { probation: { burnIn: { command: ['stress'], timeoutSeconds: 10 } } });
    await failOnce(rig, 'a');
    await rig.pass(10_100);
    expect(rig.agents.a.orders('stop')).toMatchObject([{ signal: 'SIGKILL' }]);
    expect(rig.chip('a').reason).toContain('did not end within 10 s');
    expect(rig.list('Pod')).toEqual([]);
  });
});

describe('quarantine', () => {
  it('takes a host that keeps failing out until it is released, and leaves its running work', async () => {
    const rig = await startRig(['a', 'b']);
    await rig.submit('bystander', { chips: 1, hostSelector: { 'muster.dev/host': 'a' } });
    for (let round = 0; round < 5; round++) {
      expect(rig.host('a').quarantine).toBeNull();
      await failOnce(rig, 'a', 7);
    }
    await rig.restartAndReconnect();
    expect(rig.host('a')).toMatchObject({
      schedulable: false,
      quarantine: { reason: expect.stringContaining('5 times') },
    });
    expect(rig.job('bystander')).toMatchObject({ phase: 'Running', attempt: 1 });
    await rig.release('a');
    expect(rig.host('a')).toMatchObject({ schedulable: true, lastChoice: true });
  });

  it('counts chips that fail together once', async () => {
    const rig = await startRig(['a', 'b']);
    for (let card = 0; card < 8; card++) await rig.setChip('a', card, 'Critical');
    expect(rig.host('a').quarantine).toBeNull();
  });

  it('stops at its share of the fleet', async () => {
    const rig = await startRig(['a', 'b', 'c'], { quarantine: { faults: 1 } });
    for (const host of ['a', 'b']) await failOnce(rig, host);
    expect(rig.list('Host').map(({ status }) => status.quarantine !== null)).toEqual([true, false, false]);
    expect(rig.events('NotQuarantined')).toHaveLength(1);
  });

  async function crash(rig, name, command = name, crashes = 1) {
    await rig.submit(name, { command: [command], recovery: { retries: crashes - 1 } });
    const [host] = rig.hostsOf(name);
    for (let round = 0; round < crashes; round++) await rig.exit(name, 0, 1);
    await rig.pass(4000);
    return host;
  }

  /** Host `a` is the only one with room for the jobs, unless `b` is given its chips. */
  const start = (chips = 1) => startRig({ a: {}, b: { chips } }, { quarantine: { jobs: 3 } });

  it('takes out a host on which different jobs crash', async () => {
    const rig = await start();
    for (const name of ['x', 'y', 'z']) await crash(rig, name);
    expect(rig.host('a').quarantine.reason).toMatch(/^3 different jobs crashed here.*a job's rank 0/);
  });

  it('does not blame it for one program under several names, or after a job has succeeded there', async () => {
    const rig = await start();
    for (const name of ['x1', 'x2', 'x3']) await crash(rig, name, 'x');
    await crash(rig, 'y');
    await rig.submit('good');
    await rig.exit('good', 0, 0);
    await crash(rig, 'z');
    expect(rig.host('a').quarantine).toBeNull();
  });

  it('does not blame it for programs that crash elsewhere too', async () => {
    const rig = await start(8);
    for (const name of ['t', 'u', 'v', 'w', 'x', 'y', 'z']) await crash(rig, name, name, 2);
    expect(rig.events('Quarantined')).toEqual([]);
  });
});
