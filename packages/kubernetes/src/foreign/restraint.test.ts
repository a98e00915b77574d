import { describe, expect, test } from 'vitest';
import { ForeignRig } from './rig.mjs';

const FORCE = { 'fault-scheduling': 'force' };
const ALL = { p0: 'force', p1: 'force', p2: 'force' };

function setReady(rig, ready, ...names) {
  for (const name of names) rig.nodes.get(name).ready = ready;
  return rig.sync();
}

async function withAgents(rig, ...names) {
  for (const name of names) {
    await rig.addHost(name);
    rig.agents[name].facts.kubernetesNode = name;
    rig.agents[name].connect();
  }
  await rig.pass();
  await rig.sync();
  return rig;
}

describe('a node that is not ready', () => {
  test('loses its job after 10 s, and not if it is back sooner', async () => {
    const rig = await ForeignRig.running(FORCE);
    await setReady(rig, false, 'n1');
    await rig.pass(8000);
    await setReady(rig, true, 'n1');
    await setReady(rig, false, 'n1');
    await rig.pass(9000);
    expect([rig.host('n1').state, rig.orders]).toEqual(['Suspect', {}]);
    await rig.pass(2000);
    await rig.sync();
    expect([rig.host('n1').state, rig.orders]).toEqual(['Lost', ALL]);
    expect(rig.incidents('pg')).toMatchObject([{ charge: 'Free', faults: [{ reason: 'NodeUnhealthy' }] }]);
  });

  test.each([[[]], [['n0', 'n1', 'n2', 'n3']]])('among many opens the breaker, with agents on %j', async (agents) => {
    const rig = await withAgents(await ForeignRig.running(FORCE), ...agents);
    for (const name of ['n0', 'n1', 'n2']) {
      await setReady(rig, false, name);
      await rig.pass(2500);
    }
    await rig.pass(600_000);
    expect(rig.plane.hosts.breaker).toMatchObject({ open: true, reason: '3 of 4 Kubernetes nodes not ready' });
    await setReady(rig, true, 'n0');
    await rig.pass(8000);
    await setReady(rig, true, 'n1', 'n2');
    await rig.pass(60_000);
    expect([rig.plane.hosts.breaker.open, rig.status.incidents]).toEqual([false, 0]);
  });

  test('stays behind the breaker through a restart, until that is reset', async () => {
    const rig = await ForeignRig.running(FORCE);
    await setReady(rig, false, 'n0', 'n1', 'n2');
    rig.restart();
    await rig.sync();
    await rig.pass(120_000);
    expect(rig.orders).toEqual({});
    rig.plane.hosts.resetBreaker();
    await rig.pass();
    expect(rig.orders).toEqual(ALL);
  });
});

test('a lost agent moves the job only once its node is not ready either', async () => {
  const rig = await withAgents(await ForeignRig.running(FORCE), 'n1');
  rig.agents.n1.goSilent();
  await rig.pass(60_000);
  expect([rig.host('n1').state, rig.orders]).toEqual(['Lost', {}]);
  await setReady(rig, false, 'n1');
  await rig.pass(11_000);
  expect(rig.orders).toEqual(ALL);
});

test('just after a start, a missing node is taken to be as it was', async () => {
  const rig = await ForeignRig.running(FORCE);
  rig.nodes.get('n3').gone = true;
  await rig.sync();
  rig.restart();
  rig.excusesAbsence = rig.nodes.get('n1').gone = true;
  await rig.sync();
  expect([rig.host('n1').state, rig.host('n3').state, rig.orders]).toEqual(['Ready', 'Lost', {}]);
  rig.excusesAbsence = false;
  await rig.sync();
  expect(rig.orders).toEqual(ALL);
});

describe('a pod that is put back on the faulty chip', () => {
  async function putBack(rig, placed = [0, 1, 2]) {
    for (const rank of await rig.remove()) if (placed.includes(rank)) rig.make(rank);
    await rig.sync();
  }

  test.each([
    ['with its gang', [0, 1, 2]],
    ['while the others have no node', [1]],
  ])('%s is deleted ever more slowly', async (_, placed) => {
    const rig = await ForeignRig.running(FORCE);
    const events = [];
    rig.plane.engine.onCommit((commit) => events.push(...commit.events));
    await rig.breakChip('n1');
    for (const seconds of placed.length > 1 ? [10, 20, 40, 80, 160, 300, 300] : [10, 20, 40]) {
      await putBack(rig, placed);
      await rig.pass(seconds * 1000 - 1000);
      expect(rig.orders).toEqual({});
      await rig.pass(1000);
      expect(rig.orders).toMatchObject({ p1: 'force' });
    }
    expect(events.find(({ type }) => type === 'RepeatedFault').message).toMatch(/host n1 .* cordon/);
  });

  test('is kept if the fault clears, and holds up no other fault', async () => {
    const rig = await ForeignRig.running(FORCE);
    await rig.breakChip('n1');
    await putBack(rig);
    await rig.breakChip('n2');
    expect(rig.orders).toEqual(ALL);
    await putBack(rig);
    await rig.recreate();
    await rig.pass(60_000);
    expect(rig.status).toMatchObject({ phase: 'Running', incidents: 2 });
  });
});

test.each([
  ['8', ALL],
  ['2', {}],
])('a bad chip of eight, under a pod with %s that nothing names, orders %j', async (count, orders) => {
  const edit = ({ metadata, spec }) => {
    delete metadata.annotations['huawei.com/AscendReal'];
    spec.containers[0].resources.limits['huawei.com/Ascend910'] = count;
  };
  const rig = await ForeignRig.running(FORCE, { edit });
  await rig.breakChip('n1', 3);
  expect(rig.orders).toEqual(orders);
});
