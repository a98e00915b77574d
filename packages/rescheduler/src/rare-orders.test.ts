// Orders of events that the simulation found.
import { createToken } from '@muster/api';
import { describe, expect, it, vi } from 'vitest';
import { job, manifest, Rig } from '../../../test/support/rigs/rig.mjs';

const charges = (rig) => rig.incidents('train').map(({ charge }) => charge);

async function restartWithClockOffBy(rig, errorMs) {
  rig.plane.stop();
  vi.setSystemTime(Date.now() + errorMs);
  rig.restart();
  for (const agent of Object.values(rig.agents)) agent.connect();
  await rig.pass();
}

describe('a coordinator that starts with its clock', () => {
  it('set back does not add that time to a grace period', async () => {
    const rig = await Rig.start(['a']);
    await rig.submit('train', { recovery: { graceSeconds: 5 } });
    rig.agents.a.diesOn = ['SIGKILL'];
    await rig.delete('Job', 'train');
    await restartWithClockOffBy(rig, -3_600_000);
    await rig.pass(4000);
    expect(rig.list('Pod')).toHaveLength(1);
    await rig.pass(1100);
    expect(rig.list('Pod')).toEqual([]);
  });

  it('set back does not put off the timeout of a start', async () => {
    const rig = await Rig.start(['a']);
    rig.agents.a.becomesReady = false;
    const { metadata, spec } = job('train');
    await rig.apply(manifest('Job', metadata.name, { ...spec, readyTimeoutSeconds: 60 }));
    await restartWithClockOffBy(rig, -3_600_000);
    await rig.pass(59_000);
    expect(rig.incidents('train')).toEqual([]);
    await rig.pass(1100);
    expect(rig.incidents('train')).toMatchObject([{ faults: [{ reason: 'NotReady' }] }]);
  });

  it("set back leaves a token's end as it was set", async () => {
    const rig = await Rig.start(['a']);
    const { expiresAt } = await rig.request(createToken({ name: 'ci', ttlSeconds: 60 }, 'hash'));
    await restartWithClockOffBy(rig, -3_600_000);
    expect(rig.plane.engine.fleet.tokens.get('ci').expiresAt).toBe(expiresAt);
  });

  it('set back does not put off a verdict', async () => {
    const rig = await Rig.start(['a']);
    await rig.submit('train');
    await rig.exit('train', 0, 1);
    await restartWithClockOffBy(rig, -3_600_000);
    await rig.pass(3100);
    expect(charges(rig)).toEqual(['Spent']);
  });

  it('set back lets a fault that clears in its first moment excuse a crash', async () => {
    const rig = await Rig.start(['a']);
    await rig.submit('train');
    await rig.setChip('a', 0, 'Alarm');
    rig.agents.a.chips[0].reportedHealth = 'OK';
    await restartWithClockOffBy(rig, -3_600_000);
    await rig.exit('train', 0, 1);
    await rig.pass(3100);
    expect(charges(rig)).toEqual(['Returned']);
  });

  it('set ahead still gives a fault its time to show', async () => {
    const rig = await Rig.start(['a', 'b']);
    await rig.submit('train');
    await rig.exit('train', 0, 1);
    await restartWithClockOffBy(rig, 3_600_000);
    await rig.pass(1500);
    await rig.setChip('a', 0, 'Critical');
    expect(charges(rig).at(-1)).toBe('Returned');
  });
});

describe('a crash that is reported after its chip is well again', () => {
  it.each([
    [1000, 'Returned'],
    [4000, 'Spent'],
  ])('by %d ms is %s', async (laterMs, charge) => {
    const rig = await Rig.start(['a']);
    await rig.submit('train');
    await rig.setChip('a', 0, 'Alarm');
    await rig.setChip('a', 0, 'OK');
    await rig.pass(laterMs);
    await rig.exit('train', 0, 1);
    await rig.pass(3100);
    expect(charges(rig)).toEqual([charge]);
  });
});

describe('under restart: pod, a replacement that crashes after a survivor did', () => {
  async function crashInTurn() {
    const rig = await Rig.start(['a', 'b', 'c', 'd', 'e', 'f']);
    await rig.submit('train', { replicas: 3, recovery: { restart: 'pod', mode: 'force' } });
    const [, first, second] = rig.hostsOf('train');
    await rig.setChip(first, 0, 'Critical');
    await rig.exit('train', 2, 1);
    await rig.exit('train', 1, 1);
    return { rig, second };
  }

  it("spends no retry if a second fault turns out to have caused the survivor's crash", async () => {
    const { rig, second } = await crashInTurn();
    await rig.setChip(second, 0, 'Critical');
    await rig.pass(3100);
    expect([rig.job('train').retriesLeft, charges(rig)]).toEqual([3, ['Returned', 'Free', 'Free']]);
  });

  it('spends one if not', async () => {
    const { rig } = await crashInTurn();
    await rig.pass(3100);
    expect([rig.job('train').retriesLeft, charges(rig)]).toEqual([2, ['Spent', 'Free', 'Free']]);
  });
});
