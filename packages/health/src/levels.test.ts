import { clearFaults, injectFault } from '@muster/api';
import { describe, expect, it } from 'vitest';
import { startRig } from '../../../test/support/rigs/health-rig.mjs';

const onA = { chips: 1, hostSelector: { 'muster.dev/host': 'a' } };

describe('handling levels', () => {
  it.each([
    ['NotHandleFault', '80A18005', 'Healthy', true, true],
    ['SubHealthFault', '80818C06', 'SubHealthy', true, true],
    ['RestartRequest', '80BB8003', 'Unhealthy', false, false],
    ['RestartBusiness', '81B38002', 'Unhealthy', false, false],
    ['FreeRestartNPU', '8C044E00', 'Unhealthy', false, false],
    ['RestartNPU', '40F84E00', 'Unhealthy', false, false],
    ['PreSeparateNPU', '8118043C', 'Degraded', true, false],
    ['SeparateNPU', '80818C00', 'Unhealthy', false, false],
  ])('%s, as for %s, makes a chip %s until the code clears', async (level, code, health, workStays, takesNewWork) => {
    const rig = await startRig({ a: { chips: 2 } });
    await rig.submit('old', onA);
    for (const card of [0, 1]) await rig.raise('a', card, code);
    await rig.submit('new', onA);
    expect(rig.chip('a')).toMatchObject({ level, health, reason: expect.stringContaining(code) });
    expect(rig.job('old')).toMatchObject({ phase: workStays ? 'Running' : 'Recovering', retriesLeft: 3 });
    expect(rig.job('new').phase).toBe(takesNewWork ? 'Running' : 'Pending');

    for (const card of [0, 1]) await rig.clear('a', card);
    expect([rig.job('old').phase, rig.job('new').phase]).toEqual(['Running', 'Running']);
    expect(rig.chip('a').faults).toMatchObject([{ code, level, clearedAt: expect.any(String) }]);
  });

  it('ManuallySeparateNPU outlasts its code, until the chip is released', async () => {
    const rig = await startRig(['a'], { codes: { '0x80a18005': 'ManuallySeparateNPU' } });
    await rig.raise('a', 0, '80A18005');
    await rig.clear('a', 0);
    expect(rig.chip('a')).toMatchObject({ level: 'ManuallySeparateNPU', health: 'Unhealthy' });
    await rig.release('a', 0);
    expect(rig.chip('a')).toMatchObject({ health: 'Healthy', latch: null });
  });

  it('moves work for a restart code even beside a PreSeparateNPU one, which outranks it', async () => {
    const rig = await startRig(['a']);
    await rig.raise('a', 0, '8118043C', '80BB8003');
    expect(rig.chip('a')).toMatchObject({ level: 'RestartRequest', health: 'Unhealthy' });
    await rig.raise('a', 0, '8118043C');
    expect(rig.chip('a').health).toBe('Degraded');
  });

  it.each([
    [{ code: 'ABCD0001', severity: 0 }, 'NotHandleFault'],
    [{ code: 'ABCD0001', severity: 1 }, 'NotHandleFault'],
    [{ code: 'ABCD0001', severity: 2 }, 'SeparateNPU'],
    [{ code: 'ABCD0001', severity: null }, 'SeparateNPU'],
    [{ code: '80818C00', severity: 0 }, 'SeparateNPU'],
    [{ code: '200001002', severity: null }, 'NotHandleFault'],
  ])('judges %o as %s', async (code, level) => {
    const rig = await startRig(['a']);
    await rig.raise('a', 0, code);
    expect(rig.chip('a').level).toBe(level);
  });

  it('keeps the severity that an event gave once only polling reports the code', async () => {
    const rig = await startRig(['a']);
    await rig.raise('a', 0, { code: 'ABCD0001', severity: 1 });
    await rig.raise('a', 0, 'ABCD0001');
    expect(rig.chip('a').health).toBe('Healthy');
  });

  it('goes by the health word until it has the codes, and keeps a code that an incomplete reading leaves out', async () => {
    const rig = await startRig(['a']);
    await rig.setChip('a', 0, 'Alarm');
    expect(rig.chip('a').health).toBe('Degraded');
    await rig.raise('a', 0, '80A18005');
    expect(rig.chip('a').health).toBe('Healthy');
    await rig.raise('a', 0, '80818C00');
    await rig.setChip('a', 0, { codes: [], codesIncomplete: true });
    expect(rig.chip('a').level).toBe('SeparateNPU');
  });

  it('lets an operator override a word on one model, and judges again when the policy goes', async () => {
    const words = [{ word: 'alarm', model: '310B4', level: 'NotHandleFault' }];
    const rig = await startRig({ a: { model: '310B4' }, b: {} }, { words });
    for (const host of ['a', 'b']) await rig.setChip(host, 0, 'Alarm');
    expect([rig.chip('a').health, rig.chip('b').health]).toEqual(['Healthy', 'Degraded']);
    await rig.delete('HealthPolicy', 'default');
    expect(rig.chip('a').health).toBe('Degraded');
  });

  it('frees a 310B from the code behind its standing Alarm by a rule for the word, and from no other', async () => {
    const words = [{ word: 'Alarm', model: '310B', level: 'NotHandleFault' }];
    const rig = await startRig({ a: { model: '310B1' }, b: { model: '310P3' } }, { words });
    const shows = async (host, reportedHealth, ...codes) => {
      await rig.setChip(host, 0, { reportedHealth, codes: codes.map((code) => ({ code, severity: null })) });
      return rig.chip(host).level;
    };
    expect(await shows('b', 'Alarm', '80E3A203')).toBe('RestartNPU');
    // Twice in a day would latch any other chip.
    for (const _boot of [1, 2]) {
      await shows('a', 'OK');
      expect(await shows('a', 'Alarm', '80E3A203')).toBe('NotHandleFault');
    }
    expect(rig.chip('a').offered).toBe(true);
    expect(await shows('a', 'Alarm', '80E3A203', '80E18005')).toBe('RestartNPU');
    expect(await shows('a', 'Critical', '80E3A203')).toBe('SeparateNPU');
  });

  it("handles a drill at its code's level, and holds it against nobody", async () => {
    const rig = await startRig(['a', 'b']);
    await rig.request(injectFault('a', { chip: 1, code: '80A18005' }));
    for (let round = 0; round < 6; round++) {
      await rig.drill('a', 0);
      expect(rig.chip('a').level).toBe('RestartBusiness');
      await rig.request(clearFaults('a', 0));
    }
    expect(rig.host('a')).toMatchObject({ health: 'Healthy', probation: null, quarantine: null });
  });

  it('withholds a chip that a stranger holds', async () => {
    const rig = await startRig(['a']);
    await rig.setChip('a', 0, { foreignHolders: [{ pid: 42, name: 'python' }] });
    expect(rig.chip('a')).toMatchObject({ offered: false, reason: expect.stringContaining('process 42 (python)') });
    delete rig.agents.a.chips[0].foreignHolders;
    await rig.setChip('a', 0, 'OK');
    expect(rig.chip('a').offered).toBe(true);
  });
});

describe('one-off faults', () => {
  it.each(['XID13', 'XID45', 'XID63', 'XID999'])('only records %s', async (code) => {
    const rig = await startRig(['a']);
    await rig.submit('train');
    await rig.oneOff('a', 0, code);
    expect(rig.job('train')).toMatchObject({ phase: 'Running', attempt: 1 });
    expect(rig.events('FaultRaised')).toEqual([expect.stringContaining(code)]);
  });

  it('restarts the job for a contained error and keeps the chip, however often the event is repeated', async () => {
    const rig = await startRig(['a']);
    await rig.submit('train');
    await rig.oneOff('a', 0, 'XID94');
    await rig.pass(5000);
    await rig.restartAndReconnect();
    await rig.oneOff('a', 0, 'XID94');
    expect(rig.job('train')).toMatchObject({ phase: 'Running', attempt: 2, retriesLeft: 3 });
  });

  it('holds a fatal one until the host reboots', async () => {
    const rig = await startRig(['a']);
    const reconnect = async (bootId) => {
      rig.agents.a.facts.bootId = bootId;
      await rig.restartAndReconnect();
    };
    await reconnect('first');
    await rig.oneOff('a', 0, 'XID79');
    await rig.pass(60_000);
    await reconnect('first');
    expect(rig.chip('a').health).toBe('Unhealthy');
    await reconnect('second');
    expect(rig.chip('a').health).toBe('Healthy');
  });
});

describe("a host's checks", () => {
  it.each([
    ['Note', 'Running', true],
    ['Degraded', 'Running', false],
    ['Failed', 'Recovering', false],
  ])('at %s leave a job %s', async (severity, phase, schedulable) => {
    const rig = await startRig(['a']);
    await rig.submit('train');
    rig.agents.a.send({ type: 'conditions', conditions: [{ name: 'disk', severity, message: 'read-only' }] });
    await rig.pass();
    expect(rig.job('train')).toMatchObject({ phase, retriesLeft: 3 });
    expect(rig.host('a').schedulable).toBe(schedulable);
  });

  it.each([
    [false, 3],
    [true, 2],
  ])('that are Degraded, and blameless %s, leave a crashed job %i retries', async (blameless, retriesLeft) => {
    const rig = await startRig(['a', 'b']);
    await rig.submit('train');
    const conditions = [{ name: 'disk', severity: 'Degraded', message: '', blameless }];
    rig.agents[rig.hostsOf('train')[0]].send({ type: 'conditions', conditions });
    await rig.exit('train', 0, 1);
    await rig.pass(4000);
    expect(rig.job('train')).toMatchObject({ phase: 'Running', attempt: 2, retriesLeft });
  });
});

describe('a link that is down', () => {
  it('excuses the crash of any rank of a gang, which then leaves that chip', async () => {
    const rig = await startRig(['a', 'b', 'c']);
    await rig.submit('train', { replicas: 2 });
    const [, cutOff] = rig.hostsOf('train');
    await rig.setChip(cutOff, 0, { networkUp: false });
    expect(rig.job('train').attempt).toBe(1);
    await rig.exit('train', 0, 1);
    await rig.pass(4000);
    expect(rig.job('train')).toMatchObject({ phase: 'Running', attempt: 2, retriesLeft: 3 });
    expect(rig.hostsOf('train')).not.toContain(cutOff);
  });

  it('does not excuse a job of one pod', async () => {
    const rig = await startRig(['a']);
    await rig.submit('train');
    await rig.setChip('a', 0, { networkUp: false });
    await rig.exit('train', 0, 1);
    await rig.pass(4000);
    expect(rig.job('train').retriesLeft).toBe(2);
  });
});

it("labels a host with its chips' super-pod, unless it has been given another", async () => {
  const label = 'muster.dev/super-pod';
  const rig = await startRig({ a: {}, b: { labels: { [label]: 'east' } } });
  await rig.submit('train', { hostSelector: { [label]: '7' } });
  for (const host of ['b', 'a']) await rig.setChip(host, 0, { superPod: { id: 7, deviceId: 0 } });
  expect(rig.hostsOf('train')).toEqual(['a']);
  expect(rig.host('b').labels[label]).toBe('east');
});
