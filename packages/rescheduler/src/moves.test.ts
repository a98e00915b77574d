import { describe, expect, it } from 'vitest';
import { startRig } from '../../../test/support/rigs/health-rig.mjs';

const SUB_HEALTHY = '80818C06';
const signalsOn = (rig, host) => rig.agents[host].orders('stop').map(({ signal }) => signal);

describe('sub-health', () => {
  it('by default keeps running work, and ranks the host behind a healthy one', async () => {
    const rig = await startRig(['a', 'b']);
    await rig.submit('old', { chips: 1 });
    const [host] = rig.hostsOf('old');
    await rig.raise(host, 0, SUB_HEALTHY);
    await rig.submit('new', { chips: 1 });
    expect(rig.job('old').attempt).toBe(1);
    expect(rig.hostsOf('new')).not.toEqual([host]);
  });

  it.each([
    ['graceExit', 'force', 'SIGTERM'],
    ['forceExit', 'grace', 'SIGKILL'],
  ])('under %s moves a %s job with %s, for free', async (onSubHealth, mode, signal) => {
    const rig = await startRig(['a', 'b']);
    await rig.submit('train', { recovery: { onSubHealth, mode } });
    const [host] = rig.hostsOf('train');
    await rig.raise(host, 0, SUB_HEALTHY);
    expect(signalsOn(rig, host)).toEqual([signal]);
    expect(rig.job('train')).toMatchObject({ phase: 'Running', attempt: 2, retriesLeft: 3 });
    expect(rig.hostsOf('train')).not.toEqual([host]);
    expect(rig.incidents('train')[0].faults).toMatchObject([{ reason: 'SubHealthFault' }]);
  });

  it("uses the job's own mode when another fault comes with it", async () => {
    const rig = await startRig({ a: {} });
    await rig.submit('train', { replicas: 2, chips: 1, recovery: { onSubHealth: 'forceExit' } });
    const [first, second] = rig.job('train').pods.map(({ chips }) => chips[0]);
    rig.agents.a.chips[first].codes = [{ code: SUB_HEALTHY, severity: null }];
    await rig.setChip('a', second, 'Critical');
    expect(signalsOn(rig, 'a')).toEqual(['SIGTERM', 'SIGTERM']);
  });

  it('bars a sub-healthy host for a job that would only leave it', async () => {
    const rig = await startRig(['a']);
    await rig.raise('a', 7, SUB_HEALTHY);
    await rig.submit('train', { chips: 1, recovery: { onSubHealth: 'graceExit' } });
    expect(rig.job('train')).toMatchObject({ phase: 'Pending', reason: expect.stringContaining('sub-healthy') });
  });

  it.each(['keep', 'stop'])(
    'under hotSwitch runs on until a stand-in is warm (onDisconnect: %s)',
    async (onDisconnect) => {
      const rig = await startRig(['a']);
      await rig.submit('train', { recovery: { onSubHealth: 'hotSwitch', onDisconnect } });
      await rig.raise('a', 0, SUB_HEALTHY);
      await rig.pass(60_000);
      expect(rig.job('train')).toMatchObject({ phase: 'Running', attempt: 1 });

      await rig.addHost('b');
      await rig.pass(2000);
      expect(signalsOn(rig, 'a')).toEqual(['SIGKILL']);
      expect(rig.job('train')).toMatchObject({
        phase: 'Running',
        spares: [],
        pods: [{ host: 'b', reason: 'took over as a spare' }],
      });
    },
  );
});

describe('a hung job', () => {
  const progress = { timeoutSeconds: 60 };
  function stall(rig, rank, stalledMs) {
    const { name, host } = rig.job('train').pods[rank];
    const id = rig.get('Pod', name).metadata.uid;
    rig.agents[host].send({ type: 'pod', id, state: 'running', ready: true, exit: null, stalledMs });
  }

  it('has an incident that names the rank that stopped first, and spends a retry', async () => {
    const rig = await startRig(['a', 'b', 'c']);
    await rig.submit('train', { replicas: 3, progress });
    stall(rig, 0, 60_000);
    stall(rig, 2, 61_500);
    await rig.pass(4000);
    const [{ faults, charge }] = rig.incidents('train');
    expect(faults[0]).toMatchObject({
      reason: 'Hung',
      rank: 2,
      message: expect.stringMatching(/61.5 s, and stopped first/),
    });
    expect(charge).toBe('Spent');
    expect(rig.job('train')).toMatchObject({ phase: 'Running', attempt: 2, retriesLeft: 2 });
  });

  it('gets its retry back when a chip turns out to have failed', async () => {
    const rig = await startRig(['a', 'b']);
    await rig.submit('train', { progress });
    const [host] = rig.hostsOf('train');
    stall(rig, 0, 60_000);
    await rig.pass();
    await rig.setChip(host, 0, 'Alarm');
    expect(rig.job('train').retriesLeft).toBe(3);
  });

  it('gives ranks that waited through a recovery their time again', async () => {
    const rig = await startRig(['a', 'b', 'c']);
    await rig.submit('train', { replicas: 2, progress, recovery: { restart: 'pod' } });
    await rig.drill(rig.hostsOf('train')[1], 0);
    stall(rig, 0, 60_000);
    await rig.pass(59_000);
    expect(rig.incidents('train')).toHaveLength(1);
    await rig.pass(2000);
    expect(rig.incidents('train')[0].faults).toMatchObject([{ reason: 'Hung', rank: 0 }]);
  });
});
