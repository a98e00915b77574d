import { describe, expect, it } from 'vitest';
import { MINUTE, startRig } from '../../../test/support/rigs/health-rig.mjs';
import { hostUpdated } from './host-facts.ts';

const NEEDS_RESET = '40F84E00';
const repair = { command: ['reset'], pauseSeconds: 10 };
const resetsOn = (rig, host) => rig.agents[host].orders('start').filter(({ command }) => command[0] === 'reset');

async function finishReset(rig, host, code = 0) {
  rig.agents[host].end(resetsOn(rig, host).at(-1).identity.id, code);
  await rig.pass();
}

describe('repair', () => {
  it('is off by default, and is not tried for a fault that no reset clears', async () => {
    const rig = await startRig(['a']);
    await rig.raise('a', 0, NEEDS_RESET);
    await rig.raise('a', 1, NEEDS_RESET, '80818C00');
    expect(resetsOn(rig, 'a')).toEqual([]);
    await rig.setPolicy({ repair });
    await finishReset(rig, 'a');
    expect(resetsOn(rig, 'a').map(({ env }) => env.MUSTER_CHIP)).toEqual(['0']);
  });

  it('waits for the holders to end, reads the chip again, and lets a job with nowhere to go resume in place', async () => {
    const rig = await startRig(['a'], { repair });
    await rig.submit('train');
    await rig.submit('rival', { chips: 1 });
    rig.agents.a.diesOn = ['SIGKILL'];
    await rig.raise('a', 3, NEEDS_RESET);
    expect(resetsOn(rig, 'a')).toEqual([]);
    await rig.pass(30_100);
    expect(resetsOn(rig, 'a')).toMatchObject([{ env: { MUSTER_CHIPS: '3', MUSTER_CHIP_CARD: '3' } }]);

    Object.assign(rig.agents.a.chips[3], { reportedHealth: 'OK', codes: [] });
    await finishReset(rig, 'a');
    expect(rig.events('Repaired')).toEqual(['a: chip 3 was reset']);
    expect(rig.job('train')).toMatchObject({ phase: 'Running', attempt: 2, retriesLeft: 3, pods: [{ host: 'a' }] });
    expect(rig.job('rival').phase).toBe('Pending');
  });

  it('waits for the other chip of the card too', async () => {
    const rig = await startRig({ a: { chips: 2 } }, { repair });
    rig.agents.a.chips.push({ ...rig.agents.a.chips[0], chip: 1, logicId: 2 });
    await rig.setChip('a', 0, 'OK');
    await rig.submit('twin', { chips: 1 });
    expect(rig.job('twin').pods[0].chips).toEqual([0]);
    await rig.raise('a', 2, NEEDS_RESET);
    expect(resetsOn(rig, 'a')).toEqual([]);
    await rig.exit('twin', 0, 0);
    expect(resetsOn(rig, 'a')).toMatchObject([{ env: { MUSTER_CHIPS: '0,2', MUSTER_CHIP_POSITION: '1' } }]);
  });

  it("stays off a chip that Kubernetes has given to someone else's pod", async () => {
    const rig = await startRig(['a'], { repair });
    const give = async (givenToOthers) => {
      const node = { problem: null, taken: { chips: givenToOthers, milliCpu: 0, memoryMiB: 0 }, givenToOthers };
      rig.plane.engine.report('node', hostUpdated('a', { node }));
      await rig.pass();
    };
    await give([0]);
    await rig.raise('a', 0, NEEDS_RESET);
    expect(resetsOn(rig, 'a')).toEqual([]);
    await give([]);
    expect([resetsOn(rig, 'a').length, rig.agents.a.orders('stop')]).toEqual([1, []]);
    await give([0]);
    expect(rig.agents.a.orders('stop')).toMatchObject([{ id: resetsOn(rig, 'a')[0].identity.id }]);
  });

  it("forgets other people's pods when its host leaves Kubernetes", async () => {
    const rig = await startRig({ a: { facts: { kubernetesNode: 'n' } } });
    const otherPods = [{ id: 'p', uid: 'u', chipNames: 'Ascend910-0', listed: false }];
    rig.plane.engine.report('node', hostUpdated('a', { otherPods }));
    await rig.pass();
    delete rig.agents.a.facts.kubernetesNode;
    rig.agents.a.connect();
    await rig.pass();
    expect(rig.plane.engine.fleet.hosts.get('a').otherPods).toBeUndefined();
  });

  it('waits for a process outside any pod, guesses no id, and is not confined to its chips', async () => {
    const rig = await startRig(['a'], { repair });
    await rig.setChip('a', 0, { physicalId: null, foreignHolders: [{ pid: 7, name: 'python' }] });
    await rig.raise('a', 0, NEEDS_RESET);
    expect(resetsOn(rig, 'a')).toEqual([]);
    await rig.setChip('a', 0, { foreignHolders: [] });
    expect(resetsOn(rig, 'a')).toMatchObject([{ env: { MUSTER_CHIP_PHYSICAL_ID: '' } }]);
    expect(resetsOn(rig, 'a')[0].env).not.toHaveProperty('ASCEND_RT_VISIBLE_DEVICES');
  });

  it('gives up after its attempts, across a restart, and starts again on release', async () => {
    const rig = await startRig(['a'], { repair: { ...repair, attempts: 2 } });
    await rig.raise('a', 0, NEEDS_RESET);
    await finishReset(rig, 'a', 1);
    await rig.restartAndReconnect();
    expect(resetsOn(rig, 'a')).toHaveLength(1);
    await rig.pass(10_000);
    await finishReset(rig, 'a', 0);
    await rig.pass(MINUTE);
    expect(rig.events('RepairFailed')).toEqual([
      'a: repair of chip 0 exited with code 1',
      'a: repair of chip 0 left the fault in place; it will not be tried again, and needs a person',
    ]);
    expect(resetsOn(rig, 'a')).toHaveLength(2);
    await rig.release('a');
    expect(resetsOn(rig, 'a')).toHaveLength(3);
  });

  it('keeps to its rate across the fleet', async () => {
    const rig = await startRig(['a', 'b'], { repair: { ...repair, perHour: 1, attempts: 1 } });
    for (const host of ['a', 'b']) await rig.raise(host, 0, NEEDS_RESET);
    await rig.pass(59 * MINUTE);
    expect(resetsOn(rig, 'b')).toEqual([]);
    await rig.pass(MINUTE);
    expect(resetsOn(rig, 'b')).toHaveLength(1);
  });

  it('ends a one-off fault, but only once the chip has been read', async () => {
    const rig = await startRig(['a'], { repair });
    await rig.oneOff('a', 0, 'XID48');
    rig.agents.a.answersProbes = false;
    await finishReset(rig, 'a');
    expect(rig.chip('a').health).toBe('Unhealthy');
    rig.agents.a.reportChips({ askedAt: rig.agents.a.received.findLast(({ type }) => type === 'probe').askedAt });
    await rig.pass();
    expect(rig.chip('a').health).toBe('Healthy');
  });
});
