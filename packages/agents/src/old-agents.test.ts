import { headroomWarnings } from '@muster/allocator';
import { describe, expect, it } from 'vitest';
import { Rig } from '../../../test/support/rigs/rig.mjs';

const OLD = { facts: { agentLevel: undefined } };

describe('a host whose agent is yet to be upgraded', () => {
  it('says so, and still takes over from a failed chip', async () => {
    const rig = await Rig.start({ a: OLD, b: OLD });
    await rig.submit('train');
    await rig.setChip('a', 0, 'Critical');
    expect(rig.job('train')).toMatchObject({ phase: 'Running', pods: [{ host: 'b' }] });
    expect(rig.host('b')).toMatchObject({ agentTooOld: true, reason: '' });
  });

  it.each([
    [undefined, [false, true]],
    [true, [true, true]],
  ])('is sent the rank table, which it would always name, only with rankTable: %s', async (rankTable, expected) => {
    const rig = await Rig.start({ a: OLD, b: {} });
    for (const [index, agent] of Object.values(rig.agents).entries()) {
      for (const chip of agent.chips)
        Object.assign(chip, { physicalId: chip.card, deviceIp: `10.0.${index}.${chip.card}` });
      agent.reportChips();
    }
    await rig.submit('train', { replicas: 2, rankTable });
    expect(['a', 'b'].map((host) => 'rankTable' in rig.agents[host].orders('peers')[0])).toEqual(expected);
  });

  it.each([
    ['a process for each chip', { processes: 'perChip' }],
    ['a signal of its own', { recovery: { signal: 'SIGUSR1' } }],
  ])('gets no job with %s until it is', async (_, spec) => {
    const rig = await Rig.start({ a: OLD });
    await rig.submit('train', spec);
    expect(rig.job('train')).toMatchObject({
      phase: 'Pending',
      reason: expect.stringContaining('1 host with an agent too old'),
    });
    const { fleet } = rig.plane.engine;
    const [record] = fleet.jobs.values();
    expect(headroomWarnings(fleet, record).at(-1)).toContain(
      '1 agent too old for processes: perChip and recovery.signal',
    );
    rig.agents.a.facts.agentLevel = 3;
    rig.agents.a.connect();
    await rig.pass();
    expect([rig.job('train').phase, rig.host('a').agentTooOld]).toEqual(['Running', false]);
  });
});
