// What Muster relies on Volcano to do. The simulator's stand-in and the real one must both pass.
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, afterEach, beforeAll, describe, expect, test } from 'vitest';
import { KubernetesBed, POD_GROUP_CRD, POD_GROUPS } from '../beds/kubernetes.mjs';
import { pathOfPod, SimulatedKubelets } from '../beds/simulated-kubelets.mjs';
import { addQueue, setQueueOpen, startVolcano, VOLCANO } from '../beds/volcano.mjs';
import { realVcjob, simulatedVcjob } from '../support/vcjob-drivers.mjs';
import { CORE } from '../support/kubernetes-fixture.ts';

const GROUPS = `${POD_GROUPS}/namespaces/default/podgroups`;
const CHIP = 'huawei.com/Ascend910';
const NODES = ['a', 'b', 'c', 'd'];
const uidOf = ({ metadata }) => metadata.uid;
const SOON = { timeout: 30_000, interval: 100 };

describe.skipIf(!POD_GROUP_CRD)('the stand-in', () => {
  contract({ real: false, someCyclesMs: 700 });
});
describe.skipIf(!VOLCANO)('Volcano', () => {
  contract({ real: true, someCyclesMs: 3500 });
});

function contract({ real, someCyclesMs }) {
  let bed: KubernetesBed;
  let kubelets: SimulatedKubelets;
  beforeAll(async () => {
    bed = await KubernetesBed.start({ controllerManager: false });
    kubelets = new SimulatedKubelets(bed);
    for (const name of NODES) await bed.addNode(name).then(() => kubelets.nodes.add(name));
    await startVolcano(bed, { real });
  });
  afterEach(async () => {
    await bed.api('DELETE', `${CORE}/pods`, { gracePeriodSeconds: 0 });
    await bed.api('DELETE', GROUPS);
  });
  afterAll(async () => {
    await kubelets?.stop();
    await bed?.stop();
  });

  const addGroup = (name, minMember, spec = {}) =>
    bed.api('POST', GROUPS, {
      apiVersion: 'scheduling.volcano.sh/v1beta1',
      kind: 'PodGroup',
      metadata: { name },
      spec: { minMember, minResources: { [CHIP]: String(8 * minMember) }, ...spec },
    });
  function addPod(name, node, { group, role = name, annotations, ownerReferences, ...spec }) {
    const nodeSelectorTerms = [{ matchFields: [{ key: 'metadata.name', operator: 'In', values: [node] }] }];
    const marks = { 'scheduling.k8s.io/group-name': group, 'volcano.sh/task-spec': role, ...annotations };
    return bed.api('POST', `${CORE}/pods`, {
      metadata: { name, annotations: marks, ownerReferences },
      spec: {
        schedulerName: 'volcano',
        restartPolicy: 'Never',
        affinity: { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } } },
        containers: [{ name: 'main', image: 'example.invalid/train:1', resources: { limits: { [CHIP]: '8' } } }],
        ...spec,
      },
    });
  }
  /** One pod of eight chips for each of these nodes. */
  async function addGang(group, nodes, { queue, ...options } = {}) {
    await addGroup(group, nodes.length, { queue });
    for (const node of nodes) await addPod(`${group}-${node}`, node, { group, ...options });
  }
  const pod = (name) => bed.api('GET', `${CORE}/pods/${name}`);
  const phaseOf = async (name) => (await bed.api('GET', `${GROUPS}/${name}`)).status?.phase;
  const reaches = (name, phase) => expect.poll(() => phaseOf(name), SOON).toBe(phase);
  const isToldToWait = (name) =>
    expect
      .poll(async () => (await pod(name)).status.conditions, SOON)
      .toMatchObject([{ type: 'PodScheduled', reason: 'Unschedulable' }]);
  const bound = async () =>
    (await bed.list(`${CORE}/pods`)).flatMap(({ metadata, spec }) => (spec.nodeName ? metadata.name : []));
  const boundLater = () => sleep(someCyclesMs).then(bound);
  const eventsOf = async (name) =>
    (await bed.list(`${CORE}/events?fieldSelector=involvedObject.name=${name}`)).map(({ message }) => message).join();

  test('a gang is bound only whole, and pods of one role are not tried on the nodes that refused each other', async () => {
    await addGang('alike', ['c', 'd'], { role: 'worker' });
    await addGroup('apart', 2);
    await addPod('apart-a', 'a', { group: 'apart' });
    expect(await boundLater()).toEqual([]);
    expect(await phaseOf('apart')).toBe('Inqueue');
    await isToldToWait('apart-a');

    await addPod('apart-b', 'b', { group: 'apart' });
    await reaches('apart', 'Running');
    expect(await bound()).toEqual(['apart-a', 'apart-b']);
  });

  test('an admitted group sets its chips aside though it has no pod', async () => {
    await addGroup('empty', 4);
    await reaches('empty', 'Inqueue');
    await addGang('next', ['a']);
    await expect.poll(() => eventsOf('next'), SOON).toMatch(/resource in cluster is overused/);
    expect([await phaseOf('next'), await bound()]).toEqual(['Pending', []]);
    await isToldToWait('next-a');

    await bed.api('DELETE', `${GROUPS}/empty`);
    await reaches('next', 'Running');
  });

  test('a pod waits for a node that is full or tainted, and for its gate', async () => {
    await addGang('first', ['a']);
    await reaches('first', 'Running');
    await bed.api('PATCH', '/api/v1/nodes/b', { spec: { taints: [{ key: 'bad', effect: 'NoSchedule' }] } });
    await sleep(someCyclesMs / 3);
    await addGang('late', ['a']);
    await addGang('shy', ['b']);
    await addGang('gated', ['c'], { schedulingGates: [{ name: 'example.com/quota' }] });
    expect(await boundLater()).toEqual(['first-a']);

    await kubelets.exit(await pod('first-a'), 0);
    await bed.api('PATCH', '/api/v1/nodes/b', { spec: { taints: null } });
    await bed.api('PATCH', `${CORE}/pods/gated-c`, { spec: { schedulingGates: null } });
    await expect.poll(bound, SOON).toEqual(['first-a', 'gated-c', 'late-a', 'shy-b']);
  });

  test('a queue admits no more than its capability, and says so only in an event', async () => {
    await addQueue(bed, 'small', { capability: { [CHIP]: '8' } });
    await addGang('big', ['c', 'd'], { queue: 'small' });
    await addGang('fits', ['a'], { queue: 'small' });
    await reaches('fits', 'Running');
    await addGang('more', ['b'], { queue: 'small' });
    for (const name of ['big', 'more']) {
      await expect.poll(() => eventsOf(name), SOON).toMatch(/queue resource quota insufficient/);
      expect(await phaseOf(name)).toBe('Pending');
    }

    await bed.api('DELETE', `${CORE}/pods/fits-a`);
    await bed.api('DELETE', `${GROUPS}/fits`);
    await expect.poll(bound, SOON).toEqual(['more-b']);
  });

  test("the pods of a group that is not admitted shrink other queues' shares, and so keep an admitted gang waiting", async () => {
    await addQueue(bed, 'other');
    await addGroup('ours', 3);
    await reaches('ours', 'Inqueue');
    await addGang('theirs', ['b', 'c', 'd'], { queue: 'other' });
    for (const node of ['a', 'b', 'c']) await addPod(`ours-${node}`, node, { group: 'ours' });
    expect(await boundLater()).toEqual([]);
    expect(await phaseOf('theirs')).toBe('Pending');

    for (const node of ['b', 'c', 'd']) await bed.api('DELETE', `${CORE}/pods/theirs-${node}`);
    await reaches('ours', 'Running');
  });

  test('a missing or closed queue takes no new group, and binds no more pods of one that it has', async () => {
    await expect(addGroup('lost', 1, { queue: 'nowhere' })).rejects.toThrow(/"nowhere" not found/);
    await addQueue(bed, 'closing');
    await addGang('old', ['a'], { queue: 'closing' });
    await reaches('old', 'Running');
    await setQueueOpen(bed, 'closing', false);
    await sleep(someCyclesMs / 3);
    await expect(addGroup('new', 1, { queue: 'closing' })).rejects.toThrow(/queue `closing` status is `Clos/);
    await addPod('old-b', 'b', { group: 'old' });
    expect(await boundLater()).toEqual(['old-a']);

    await setQueueOpen(bed, 'closing', true);
    await expect.poll(bound, SOON).toEqual(['old-a', 'old-b']);
  });

  test('a group that is short of a pod is Unknown, and failed pods count as its members', async () => {
    await addGang('gang', ['a', 'b']);
    await reaches('gang', 'Running');
    await bed.api('DELETE', pathOfPod(await pod('gang-b')));
    await reaches('gang', 'Unknown');
    await addPod('gang-c', 'c', { group: 'gang' });
    await reaches('gang', 'Running');
    await expect.poll(async () => (await pod('gang-c')).status.phase, SOON).toBe('Running');
    for (const name of ['gang-a', 'gang-c']) await kubelets.exit(await pod(name), 1);
    await reaches('gang', 'Completed');
  });

  test("pods that name no group join one for their owner, which keeps the first pod's queue", async () => {
    await addQueue(bed, 'first');
    const uid = '00000000-0000-4000-8000-000000000001';
    const ownerReferences = [{ apiVersion: 'example.com/v1', kind: 'Pool', name: 'warm', uid, controller: true }];
    const inQueue = (queue) => ({ ownerReferences, annotations: { 'scheduling.volcano.sh/queue-name': queue } });
    await addPod('one', 'a', inQueue('first'));
    await expect.poll(bound, SOON).toEqual(['one']);
    await addPod('two', 'b', inQueue('default'));
    await expect.poll(bound, SOON).toEqual(['one', 'two']);
    expect(await bed.list(GROUPS)).toMatchObject([
      { metadata: { name: `podgroup-${uid}` }, spec: { minMember: 1, queue: 'first' } },
    ]);
  });

  async function startVcjob(event, action) {
    const vcjob = await (real ? realVcjob(bed, kubelets, { event, action }) : simulatedVcjob({ event, action }));
    /** Its two pods, once neither is among `old`. */
    async function newPods(old = []) {
      const fresh = async () => (await vcjob.pods()).filter((each) => !old.map(uidOf).includes(uidOf(each)));
      await expect.poll(fresh, SOON).toHaveLength(2);
      return fresh();
    }
    return { ...vcjob, newPods };
  }

  test('a vcjob restarts with new pods and a new group of the same name, and fails when it has had maxRetry', async () => {
    const vcjob = await startVcjob('PodEvicted', 'RestartJob');
    const first = await vcjob.newPods();
    const { metadata } = await vcjob.group();
    expect(metadata.name).toBe(`train-${metadata.ownerReferences[0].uid}`);
    await vcjob.deletePod(first[0]);
    const second = await vcjob.newPods(first);
    expect(await vcjob.status()).toMatchObject({ retryCount: 1 });
    expect((await vcjob.group()).metadata).toMatchObject({
      name: metadata.name,
      uid: expect.not.stringMatching(metadata.uid),
    });

    await vcjob.deletePod(second[0]);
    await expect.poll(vcjob.status, SOON).toMatchObject({ state: { phase: 'Failed' }, retryCount: 2 });
    await expect.poll(vcjob.group, SOON).toBeUndefined();
  });

  test("a vcjob's pod whose version is below zero is only replaced, and any other sets off the policy", async () => {
    const vcjob = await startVcjob('PodEvicted', 'AbortJob');
    const [exempt, other] = await vcjob.newPods();
    await vcjob.deletePod(await vcjob.annotate(exempt, { 'volcano.sh/job-version': '-1' }));
    expect((await vcjob.newPods([exempt])).map(uidOf)).toContain(uidOf(other));
    expect((await vcjob.status()).retryCount ?? 0).toBe(0);

    await vcjob.deletePod(other);
    await expect.poll(vcjob.status, SOON).toMatchObject({ state: { phase: 'Aborted' } });
  });

  test("a vcjob's deleted pod is made again alone under a policy for failures, which a failure sets off", async () => {
    const vcjob = await startVcjob('PodFailed', 'RestartJob');
    const [deleted, other] = await vcjob.newPods();
    await vcjob.deletePod(deleted);
    const pods = await vcjob.newPods([deleted]);
    expect(pods.map(uidOf)).toContain(uidOf(other));

    await vcjob.fail(other);
    await vcjob.newPods(pods);
    expect(await vcjob.status()).toMatchObject({ retryCount: 1 });
  });
}
