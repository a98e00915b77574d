import { beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { installOpenSandbox, OPENSANDBOX_CRDS, SANDBOXES } from '../beds/chart.mjs';
import { until } from '../support/cluster.mjs';
import {
  batchSandbox,
  kubectlApply,
  listed,
  loseDatabase,
  objectReaches,
  removeAll,
  sandboxPool,
  untilGone,
} from '../support/custom-resources.mjs';
import { CORE, sharedControlPlane } from '../support/kubernetes-fixture.ts';

const POOL = `${SANDBOXES}/pools/warm`;
const BATCHES = `${SANDBOXES}/batchsandboxes`;
const FINALIZER = 'pool.sandbox.opensandbox.io/pool-allocation';
const NOOP = { recycleStrategy: { type: 'Noop' } };

const annotations = (lists) =>
  Object.fromEntries(
    Object.entries(lists).map(([name, pods]) => [
      `sandbox.opensandbox.io/${name}`,
      Array.isArray(pods) ? JSON.stringify({ pods }) : pods,
    ]),
  );
const endpointsOf = ({ metadata }) => JSON.parse(metadata.annotations['sandbox.opensandbox.io/endpoints']);
const uidsOf = (pods) => pods.map(({ metadata }) => metadata.uid).sort();

describe.skipIf(!OPENSANDBOX_CRDS)("OpenSandbox's resources", () => {
  const plane = sharedControlPlane('--set opensandbox=true');
  beforeAll(() => installOpenSandbox(plane.bed()));

  async function startFleet(size?: number, spec?: object) {
    const fleet = await plane.startFleet(['a'], { serveArgs: ['--opensandbox'] });
    const { bed } = fleet;
    onTestFinished(async () => {
      for (const path of [BATCHES, `${SANDBOXES}/pools`]) await removeAll(bed, path);
    });
    if (size) {
      await kubectlApply(bed, sandboxPool('warm', size, spec));
      await objectReaches(bed, POOL, { total: size, available: size, allocated: 0 });
    }
    const reaches = (name, fields) => objectReaches(bed, `${BATCHES}/${name}`, fields);
    const annotate = (name, lists) =>
      bed.api('PATCH', `${BATCHES}/${name}`, { metadata: { annotations: annotations(lists) } });
    return { ...fleet, reaches, annotate };
  }

  test('a BatchSandbox gets pods, gives one back, and is finalized after a deletion that nobody saw', async () => {
    const { bed, cluster, proxy, reaches } = await startFleet(4);
    proxy.writes.length = 0;
    await kubectlApply(bed, batchSandbox('box', 3));
    await bed.kubectl('wait bsbx/box --for=condition=Ready');
    const box = await reaches('box', {
      phase: 'Succeed',
      replicas: 3,
      allocated: 3,
      ready: 3,
      taskRunning: 0,
      observedGeneration: 1,
    });
    const names = listed(box, 'alloc-status');
    const held = await Promise.all(names.map((name) => bed.api('GET', `${CORE}/pods/${name}`)));
    expect(endpointsOf(box)).toEqual(held.map(({ status }) => status.podIP));
    expect(new Set(endpointsOf(box)).size).toBe(3);
    expect(box.metadata.finalizers).toEqual([FINALIZER]);
    const pool = await objectReaches(bed, POOL, { allocated: 3, available: 1 });
    expect(held[0].metadata).toMatchObject({
      labels: {
        'sandbox.opensandbox.io/pool-name': 'warm',
        'sandbox.opensandbox.io/pool-revision': pool.status.revision,
      },
      ownerReferences: [{ kind: 'Pool', uid: pool.metadata.uid, controller: true }],
    });
    expect(proxy.writes.filter(({ path }) => !path.startsWith(POOL))).toEqual([
      { method: 'PATCH', path: `${BATCHES}/box` },
      { method: 'PUT', path: `${BATCHES}/box/status` },
    ]);

    // A pod that must be deleted is not shown as released before that is accepted.
    proxy.spoil = ({ method }) => (method === 'DELETE' ? 'expire' : undefined);
    await bed.kubectl(`annotate bsbx box 'sandbox.opensandbox.io/alloc-release={"pods":["${names[1]}"]}'`);
    await until('three tries', () => proxy.writes.filter(({ method }) => method === 'DELETE').length > 2);
    expect(listed(await bed.api('GET', `${BATCHES}/box`), 'alloc-released')).toEqual([]);
    proxy.spoil = () => undefined;
    const smaller = await reaches('box', { replicas: 2, ready: 2 });
    expect(listed(smaller, 'alloc-released')).toEqual([names[1]]);
    expect(listed(smaller, 'alloc-status')).toEqual(names);
    expect(endpointsOf(smaller)).toEqual([held[0].status.podIP, held[2].status.podIP]);

    await cluster.kill(cluster.coordinator);
    await bed.kubectl('delete bsbx box --wait=false');
    expect((await bed.api('GET', `${BATCHES}/box`)).metadata.finalizers).toEqual([FINALIZER]);
    await cluster.startCoordinator();
    await bed.kubectl('wait bsbx/box --for=delete');
    for (const name of names) await untilGone(bed, `${CORE}/pods/${name}`);
    await objectReaches(bed, POOL, { total: 4, available: 4, allocated: 0 });
  });

  test('fifty at once on a lagging watch get disjoint pods, and keep them when the database is deleted', async () => {
    const { bed, cluster, proxy, pods, reaches, annotate } = await startFleet(52, NOOP);
    const names = Array.from({ length: 50 }, (_, index) => `box-${index}`);
    const grants = () =>
      Promise.all(names.map(async (name) => listed(await reaches(name, { ready: 1 }), 'alloc-status')));
    // The watch delivers the fifty, and then none of the coordinator's own writes. Some answers are lost too.
    let writes = 0;
    proxy.lagging = true;
    await kubectlApply(bed, ...names.map((name) => batchSandbox(name, 1)));
    proxy.spoil = ({ method }) => {
      if (method !== 'PATCH') return undefined;
      proxy.lagging = true;
      return ++writes % 7 === 0 ? 'lose' : undefined;
    };
    const trickle = setInterval(() => (proxy.lagging = false), 1000);
    const before = await grants().finally(() => clearInterval(trickle));
    proxy.spoil = () => undefined;
    proxy.lagging = false;
    expect(new Set(before.flat()).size).toBe(50);
    expect(before.flat()).toHaveLength(50);
    const uids = uidsOf(await pods());

    await loseDatabase(cluster);
    await annotate('box-0', { 'alloc-release': before[0] });
    await bed.kubectl('delete bsbx box-1 --wait=false');
    await kubectlApply(bed, batchSandbox('late', 5));
    await cluster.startCoordinator();
    const late = listed(await reaches('late', { ready: 4 }), 'alloc-status');
    await untilGone(bed, `${BATCHES}/box-1`);
    names.splice(0, 2);
    expect(await grants()).toEqual(before.slice(2));
    expect(late).toEqual(expect.arrayContaining([...before[0], ...before[1]]));
    expect(new Set([...late, ...before.slice(2).flat()]).size).toBe(52);
    expect(uidsOf(await pods())).toEqual(uids);
  });

  test('a pod is not shown as granted while another object still shows it as held', async () => {
    const { bed, cluster, proxy, reaches, annotate } = await startFleet(1, NOOP);
    await kubectlApply(bed, batchSandbox('first', 1));
    const names = listed(await reaches('first', { ready: 1 }), 'alloc-status');
    await kubectlApply(bed, batchSandbox('second', 1));
    await reaches('second', { phase: 'Pending', conditions: /full at its poolMax/ });
    proxy.spoil = ({ method, path }) => (method === 'PATCH' && path.endsWith('/first') ? 'expire' : undefined);
    proxy.writes.length = 0;
    await annotate('first', { 'alloc-release': names });
    await until('three tries', () => proxy.writes.filter(({ path }) => path.endsWith('/first')).length > 2);
    expect(listed(await bed.api('GET', `${BATCHES}/second`), 'alloc-status')).toEqual([]);

    await loseDatabase(cluster);
    proxy.spoil = () => undefined;
    await cluster.startCoordinator();
    expect(listed(await reaches('second', { ready: 1 }), 'alloc-status')).toEqual(names);
    expect(endpointsOf(await reaches('first', { replicas: 0 }))).toEqual([]);
  });

  test("it takes over from OpenSandbox's controller, and an unreadable record freezes only its pool", async () => {
    const { bed, cluster, reaches, annotate } = await startFleet();
    await cluster.kill(cluster.coordinator);
    const { apiVersion, metadata, spec } = await bed.api('POST', `${SANDBOXES}/pools`, sandboxPool('warm', 3));
    const ownerReferences = [{ apiVersion, kind: 'Pool', name: 'warm', uid: metadata.uid, controller: true }];
    for (const name of ['p1', 'p2', 'p3']) {
      const labels = { 'sandbox.opensandbox.io/pool-name': 'warm' };
      await bed.api('POST', `${CORE}/pods`, {
        metadata: { name, labels, ownerReferences },
        spec: { ...spec.template.spec, nodeName: 'a' },
      });
    }
    const held = (name, lists) => ({
      ...batchSandbox(name, 1),
      metadata: { name, finalizers: [FINALIZER], annotations: annotations(lists) },
    });
    await kubectlApply(
      bed,
      held('c1', { 'alloc-status': ['p1'], 'alloc-release': ['p1'], 'alloc-released': ['p1'] }),
      held('c2', { 'alloc-status': ['p1'] }),
      held('c3', { 'alloc-status': '{"pods":["p2"' }),
      batchSandbox('c4', 1),
      sandboxPool('other', 1),
      batchSandbox('c5', 1, { poolRef: 'other' }),
    );
    await cluster.startCoordinator();
    await reaches('c3', { conditions: /alloc-status is unreadable/ });
    await reaches('c4', { phase: 'Pending', conditions: /frozen.*claim c3/ });
    await reaches('c5', { phase: 'Succeed' });

    await annotate('c3', { 'alloc-status': ['p2'] });
    for (const name of ['c2', 'c3', 'c4']) await reaches(name, { phase: 'Succeed' });
    const podsOf = async (name) => (await cluster.get('claims', name)).status.pods.map((pod) => pod.name);
    expect(await Promise.all(['c1', 'c2', 'c3'].map(podsOf))).toEqual([[], ['p1'], ['p2']]);
    await bed.kubectl('delete bsbx c2');
    await untilGone(bed, `${CORE}/pods/p1`);
  });

  test("the earlier controller's sandboxes with a task or a template of their own run on, and can be deleted", async () => {
    const { bed, cluster, reaches } = await startFleet();
    await cluster.kill(cluster.coordinator);
    const pool = await bed.api('POST', `${SANDBOXES}/pools`, sandboxPool('warm', 1, NOOP));
    const { template } = pool.spec;
    const finalizers = ['batch-sandbox.sandbox.opensandbox.io/task-cleanup'];
    const taskTemplate = { spec: { process: { command: ['run'] } } };
    const direct = await bed.api('POST', BATCHES, {
      ...batchSandbox('direct', 1, { poolRef: undefined, template, taskTemplate }),
      metadata: { name: 'direct', finalizers },
    });
    await bed.api('POST', BATCHES, {
      ...batchSandbox('task', 1, { taskTemplate }),
      metadata: {
        name: 'task',
        finalizers: [...finalizers, FINALIZER],
        annotations: annotations({ 'alloc-status': ['p1'] }),
      },
    });
    const podOf = ({ apiVersion, kind, metadata: { name: owner, uid } }, name, labels = {}) =>
      bed.api('POST', `${CORE}/pods`, {
        metadata: { name, labels, ownerReferences: [{ apiVersion, kind, name: owner, uid, controller: true }] },
        spec: { ...template.spec, nodeName: 'a' },
      });
    await podOf(pool, 'p1', { 'sandbox.opensandbox.io/pool-name': 'warm' });
    await podOf(direct, 'direct-0');
    await cluster.startCoordinator();
    for (const name of ['task', 'direct']) {
      const { status } = await reaches(name, { phase: 'Succeed', ready: 1 });
      expect(status.conditions.map(({ type }) => type)).toEqual(['Ready']);
    }

    await bed.kubectl('delete bsbx task direct --timeout=30s');
    // Though its pool passes used pods on.
    await untilGone(bed, `${CORE}/pods/p1`);
  });

  test('expiry, eviction, restarts, and what is unsupported', async () => {
    const { bed, cluster, pods, reaches } = await startFleet(2, { recycleStrategy: { type: 'Restart' } });
    const inSeconds = (seconds) => new Date(Date.now() + seconds * 1000).toISOString().replace('Z', '901+00:00');
    await kubectlApply(
      bed,
      batchSandbox('task', 1, { taskTemplate: { spec: { process: { command: ['run'] } } } }),
      batchSandbox('direct', 1, { poolRef: undefined, template: sandboxPool('', 1).spec.template }),
      batchSandbox('any', 1, { poolRef: '*' }),
      batchSandbox('box', 1, { pause: true, expireTime: inSeconds(600) }),
    );
    await reaches('task', { phase: 'Failed', replicas: 0, conditions: /PodFailed/ });
    await reaches('direct', { phase: 'Failed', conditions: /template mode is unsupported/ });
    await reaches('any', { phase: 'Failed', conditions: /choosing a pool automatically/ });
    const [name] = listed(await reaches('box', { phase: 'Succeed', conditions: /PauseFailed/ }), 'alloc-status');
    expect(await cluster.list('claims')).toHaveLength(1);

    const idle = (await pods()).find(({ metadata }) => metadata.name !== name).metadata.name;
    await bed.kubectl(`label pod ${idle} pool.opensandbox.io/evict=`);
    await untilGone(bed, `${CORE}/pods/${idle}`);

    const used = await bed.api('GET', `${CORE}/pods/${name}`);
    await bed.api('PATCH', `${BATCHES}/box`, { spec: { expireTime: inSeconds(1) } });
    await untilGone(bed, `${BATCHES}/box`);
    await until('the pod to be made again', async () => {
      const { metadata } = await bed.api('GET', `${CORE}/pods/${name}`);
      return metadata.uid !== used.metadata.uid;
    });
    await objectReaches(bed, POOL, { available: 2 });
  });
});
