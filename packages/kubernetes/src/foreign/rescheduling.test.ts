import { applyManifests, cordon, deleteResource } from '@muster/api';
import { describe, expect, test } from 'vitest';
import { job } from '../../../../test/support/rigs/rig.mjs';
import { ForeignRig, GRACE_SECONDS } from './rig.mjs';

const FORCE = { 'fault-scheduling': 'force' };
const GRACE = { 'fault-scheduling': 'grace' };
const POD_LEVEL = { ...FORCE, 'pod-rescheduling': 'on' };
const RETRY = { ...FORCE, 'fault-retry-times': '1' };
const all = (how) => ({ p0: how, p1: how, p2: how });
const reasons = (rig) => rig.incidents('pg')[0].faults.map(({ reason }) => reason);
const VERDICT_MS = 31_000;

describe('what counts as a fault', () => {
  test('a chip that a pod holds restarts the job for free, and one beside it does not', async () => {
    const rig = await ForeignRig.running(RETRY);
    expect(rig.status).toMatchObject({ phase: 'Running', attempt: 1, foreign: { owner: { name: 'llm' } } });
    await rig.breakChip('n1', 5);
    expect(rig.orders).toEqual({});
    await rig.breakChip('n1', 1);
    expect(rig.orders).toEqual(all('force'));
    await rig.recreate();
    expect(rig.status).toMatchObject({ phase: 'Running', attempt: 2, retriesLeft: 1, incidents: 1 });
    expect(rig.incidents('pg')).toMatchObject([{ stage: 'Recovered', charge: 'Free' }]);
    expect(rig.list('Pod')).toHaveLength(3);
    expect(rig.logged).toEqual([]);
  });

  test.each([
    ['NodeUnhealthy', (rig) => (rig.nodes.get('n1').gone = true)],
    ['NodeUnhealthy', (rig) => (rig.nodes.get('n1').info.data.SwitchInfoCfg = '{"NodeStatus":"UnHealthy"}')],
    ['RelationFaultSeparate', (rig) => (rig.pods.get('p1').metadata.labels['fault-type'] = 'Separate')],
    ['PodDeleted', (rig) => (rig.pods.get('p1').status = { phase: 'Failed', reason: 'UnexpectedAdmissionError' })],
    [
      'pod-failed',
      (rig) => (rig.pods.get('p1').status.containerStatuses = [{ lastState: { terminated: { exitCode: 3 } } }]),
    ],
  ])('%s', async (reason, spoil) => {
    const rig = await ForeignRig.running(RETRY);
    spoil(rig);
    await rig.sync();
    expect(reasons(rig)).toEqual([reason]);
    expect(rig.orders).toMatchObject({ p0: 'force', p2: 'force' });
    expect(rig.status.retriesLeft).toBe(reason === 'pod-failed' ? 0 : 1);
  });

  test('nothing is deleted for a withheld chip, a lost link, a drain, or a crash without retries', async () => {
    const rig = await ForeignRig.running(FORCE);
    await rig.report('n0', { faults: [[0, '80E01801', 'PreSeparateNPU']], lists: { Unhealthy: 'Ascend910-0' } });
    await rig.report('n1', { lists: { NetworkUnhealthy: 'Ascend910-0' } });
    await rig.request(cordon({ hosts: ['n1'], selector: {}, drain: true, reason: '' }));
    await rig.crash('p2');
    expect([rig.host('n0').chips[0].health, rig.host('n1').health]).toEqual(['Degraded', 'CardNetworkUnhealthy']);
    expect(rig.host('n1').cordon.state).toBe('Draining');
    expect(rig.status.incidents).toBe(0);
  });

  test('a group is judged only while it runs', async () => {
    const rig = await ForeignRig.running(FORCE);
    rig.group.status.phase = 'Inqueue';
    await rig.breakChip('n1');
    expect(rig.orders).toEqual({});
    rig.group.status.phase = 'Unknown';
    await rig.sync();
    expect(rig.orders).toEqual(all('force'));
  });

  test('pods that the owner replaced while no coordinator ran are no fault', async () => {
    const rig = await ForeignRig.running(FORCE);
    rig.restart();
    for (const rank of [0, 1, 2]) rig.make(rank);
    await rig.sync();
    expect(rig.status).toMatchObject({ phase: 'Running', incidents: 0 });
    expect(rig.list('Pod')).toHaveLength(3);
  });

  test('a failed pod that the owner has made up for is no fault', async () => {
    const rig = await ForeignRig.running(RETRY);
    rig.make(1, { name: 'again' });
    await rig.crash('p1');
    expect(rig.status.incidents).toBe(0);
    expect(rig.status.pods.map(({ name }) => name)).toEqual(['p0', 'again', 'p2']);
  });
});

describe('settings', () => {
  test.each([{}, { 'fault-scheduling': 'off', 'pod-rescheduling': 'on' }])('%o is no job', async (labels) => {
    expect((await ForeignRig.running(labels)).list('Job')).toEqual([]);
  });

  test.each([
    [{ 'fault-scheduling': 'Force' }, 'fault-scheduling is "Force", and must be one of "grace", "force"'],
    [{ ...FORCE, 'muster.dev/fault-scheduling': 'yes' }, 'fault-scheduling is "yes"'],
  ])('%o is reported, and the job left alone until it is mended', async (labels, problem) => {
    const rig = await ForeignRig.running(labels);
    await rig.breakChip('n1');
    expect(rig.status.foreign.unprotected).toContain(problem);
    expect(rig.orders).toEqual({});
    rig.group.metadata.labels = RETRY;
    await rig.sync();
    expect([rig.orders, rig.status.retriesLeft]).toEqual([all('force'), 1]);
  });

  test("pods' labels count where the group has none, also while there are no pods", async () => {
    const rig = await ForeignRig.running({ 'fault-retry-times': '2' });
    for (const pod of rig.pods.values()) pod.metadata.labels = { ...GRACE, 'fault-retry-times': '9' };
    await rig.breakChip('n1');
    expect([rig.orders, rig.status.retriesLeft]).toEqual([all('grace'), 2]);
    await rig.remove();
    expect(rig.incidents('pg')[0].stage).toBe('Placing');
    rig.make(0).metadata.labels = GRACE;
    rig.make(2).metadata.labels = FORCE;
    await rig.sync();
    expect(rig.status.foreign.unprotected).toBe('its pods disagree on fault-scheduling: "grace" and "force"');
  });

  test('switching it off takes back the orders, and switching it on does not refill the budget', async () => {
    const rig = await ForeignRig.running(RETRY);
    await rig.crash('p1');
    rig.group.metadata.labels = { 'fault-scheduling': 'off' };
    await rig.sync();
    expect(rig.orders).toEqual({});
    rig.make(1);
    rig.group.metadata.labels = { ...FORCE, 'fault-retry-times': '5' };
    await rig.sync();
    expect(rig.status).toMatchObject({ phase: 'Running', retriesLeft: 0 });
  });

  test('it cannot be edited or deleted, and nor can its pods', async () => {
    const { plane } = await ForeignRig.running(FORCE);
    const target = { namespace: 'default', name: 'pg', kind: 'Job' };
    const commands = [
      applyManifests([job('pg')]),
      deleteResource(target),
      deleteResource({ ...target, kind: 'Pod', name: 'p0' }),
    ];
    for (const command of commands)
      expect(() => plane.engine.dryRun(command)).toThrow('change or delete its AscendJob in Kubernetes');
  });
});

describe('removing pods', () => {
  test('grace ends in force, at no cost and with no new history; a pod whose node is gone gets none', async () => {
    const rig = await ForeignRig.running(GRACE);
    rig.nodes.get('n1').gone = true;
    await rig.sync();
    for (const name of ['p0', 'p2']) await rig.delete(name);
    await rig.pass(GRACE_SECONDS * 1000 - 100);
    expect(rig.orders).toEqual({ ...all('grace'), p1: 'force' });
    await rig.pass(200);
    expect([rig.orders, rig.record.foreign.history.total]).toEqual([all('force'), 1]);
  });

  test('an external mode marks only the faulty pod, never forces, and judges afresh once the incident expires', async () => {
    const rig = await ForeignRig.running({ 'fault-scheduling': 'external-grace' });
    await rig.breakChip('n0');
    await rig.pass((GRACE_SECONDS + 299) * 1000);
    expect(rig.orders).toEqual({ p0: 'grace' });
    await rig.pass(2000);
    expect(rig.incidents('pg').map(({ stage }) => stage)).toEqual(['Stopping', 'Expired']);
  });

  test.each([
    ['ignore', {}],
    ['graceExit', all('grace')],
    ['forceExit', all('force')],
    ['hotSwitch', {}],
  ])('sub-health under %s', async (subHealthyStrategy, orders) => {
    const rig = await ForeignRig.running({
      ...(subHealthyStrategy === 'graceExit' ? FORCE : GRACE),
      subHealthyStrategy,
    });
    await rig.breakChip('n1', 0, 'SubHealthFault');
    expect(rig.orders).toEqual(orders);
    expect(rig.plane.engine.fleet.pools.size).toBe(0);
  });

  test('a hot switch forces once a replacement pod is arranged', async () => {
    const rig = await ForeignRig.running({ ...GRACE, 'pod-rescheduling': 'on', subHealthyStrategy: 'hotSwitch' });
    const { metadata } = rig.pods.get('p1');
    metadata.labels['fault-type'] = 'SubHealth';
    metadata.annotations.needVolcanoOpe = 'delete';
    await rig.sync();
    expect(rig.orders).toEqual({ p1: 'force' });
  });

  test('a new owner starts from nothing', async () => {
    const rig = await ForeignRig.running(RETRY);
    await rig.crash('p1');
    rig.group.metadata.ownerReferences[0].uid = 'owner-2';
    for (const rank of [0, 1, 2]) rig.make(rank);
    await rig.sync();
    expect(rig.status).toMatchObject({ phase: 'Running', retriesLeft: 1, incidents: 0 });
    expect([rig.list('Incident').length, rig.list('Pod').length]).toEqual([0, 3]);
  });

  test('under observe-only nothing is ordered, and a pod that was scaled away is forgotten', async () => {
    const rig = await ForeignRig.running(FORCE, { settings: { observeOnly: true } });
    await rig.breakChip('n1');
    rig.group.spec.minMember = 2;
    rig.pods.delete('p2');
    await rig.sync();
    expect([rig.orders, rig.status.incidents, rig.list('Pod').length]).toEqual([{}, 0, 2]);
  });
});

describe('the budget', () => {
  test('one retry allows two runs, survives a restart, and the last crash deletes nothing', async () => {
    const rig = await ForeignRig.running(RETRY);
    await rig.crash('p1');
    await rig.recreate();
    await rig.pass(VERDICT_MS);
    rig.restart();
    await rig.crash('p2');
    await rig.pass(VERDICT_MS + GRACE_SECONDS * 1000);
    expect(rig.orders).toEqual({});
    expect(rig.status).toMatchObject({
      phase: 'Failed',
      retriesLeft: 0,
      reason: expect.stringContaining('no retries'),
    });
  });

  test('a degraded chip excuses a crash, if the peer on it went without telling how it ended', async () => {
    const rig = await ForeignRig.running(RETRY);
    await rig.crash('p1');
    await rig.recreate();
    await rig.breakChip('n2', 0, 'PreSeparateNPU');
    await rig.pass(VERDICT_MS);
    expect(rig.incidents('pg').map(({ charge }) => charge)).toEqual(['Returned']);
  });

  test('a fault that shows after the last crash restarts the job after all', async () => {
    const rig = await ForeignRig.running(RETRY);
    await rig.crash('p1');
    await rig.recreate();
    await rig.pass(VERDICT_MS);
    await rig.crash('p2');
    await rig.pass(6000);
    expect(rig.orders).toEqual({});
    await rig.breakChip('n2');
    expect(rig.orders).toEqual(all('force'));
    expect(rig.incidents('pg').map(({ charge }) => charge)).toEqual(['Returned', 'Spent']);
  });

  test('a job whose container the kubelet restarted is still protected with none left', async () => {
    const rig = await ForeignRig.running(RETRY);
    await rig.crash('p1');
    await rig.recreate();
    rig.pods.get('p1').status.containerStatuses = [{ lastState: { terminated: { exitCode: 3 } } }];
    await rig.sync();
    await rig.pass(2 * VERDICT_MS);
    expect([rig.orders, rig.status.phase, rig.status.incidents]).toEqual([{}, 'Running', 2]);
    await rig.breakChip('n0');
    expect(rig.orders).toEqual(all('force'));
  });

  test("the owner's own deletions during a recovery do not make a crash free", async () => {
    const rig = await ForeignRig.running({ ...RETRY, 'fault-scheduling': 'external-force' });
    await rig.crash('p1');
    rig.pods.clear();
    await rig.sync();
    await rig.pass(VERDICT_MS);
    expect(rig.incidents('pg')).toMatchObject([{ charge: 'Spent', stage: 'Placing' }]);
  });
});

describe('pod level', () => {
  test.each([
    ['a worker', 'n1', {}, {}, ['p1']],
    ['the master', 'n0', {}, {}, ['p0', 'p1', 'p2']],
    ['a worker of rank 0', 'n0', { 'training.kubeflow.org/replica-type': 'worker' }, {}, ['p0']],
    ['the master of a job that never widens', 'n0', {}, { 'huawei.com/recover_policy_path': 'pod' }, ['p0']],
  ])('a fault in %s', async (_what, node, labels, annotations, removed) => {
    const rig = await ForeignRig.running(POD_LEVEL, { annotations });
    rig.pods.get('p0').metadata.labels = labels;
    await rig.breakChip(node);
    expect(Object.keys(rig.orders)).toEqual(removed);
  });

  test('it widens to the block after 6 s without a node, and to the job after 12, charged once', async () => {
    const rig = await ForeignRig.running({ ...POD_LEVEL, ...RETRY }, { size: 4, annotations: { 'sp-block': '4' } });
    await rig.crash('p3');
    await rig.remove();
    await rig.pass(5900);
    expect(rig.orders).toEqual({});
    await rig.pass(200);
    expect(await rig.remove()).toEqual([2]);
    await rig.pass(5800);
    expect(rig.orders).toEqual({});
    await rig.pass(300);
    expect(await rig.remove()).toEqual([0, 1]);
    expect([rig.record.foreign.history.total, rig.status.retriesLeft, rig.status.incidents]).toEqual([3, 0, 1]);
  });

  test('process recovery never widens by waiting, and a second fault joins the incident', async () => {
    const rig = await ForeignRig.running({ ...FORCE, 'process-recover-enable': 'on' });
    await rig.breakChip('n1');
    await rig.remove();
    rig.group.status.phase = 'Pending';
    await rig.pass(60_000);
    await rig.breakChip('n2');
    expect([rig.orders, rig.status.incidents]).toEqual([{ p2: 'force' }, 1]);
  });

  test('a restarted coordinator looks before it widens', async () => {
    const rig = await ForeignRig.running(POD_LEVEL);
    await rig.breakChip('n1');
    await rig.remove();
    rig.restart();
    await rig.pass(20_000);
    rig.make(1, { node: 'n3' });
    await rig.sync();
    expect([rig.orders, rig.status.phase]).toEqual([{}, 'Running']);
    expect(rig.incidents('pg')).toMatchObject([{ stage: 'Recovered', scope: 'pod' }]);
  });
});
