// Protected vcjobs and Deployments under the real Volcano, with its default configuration. The kubelets are simulated.
import { setTimeout as sleep } from 'node:timers/promises';
import { beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { POD_GROUPS } from '../beds/kubernetes.mjs';
import { pathOfPod } from '../beds/simulated-kubelets.mjs';
import { startVolcano, VOLCANO } from '../beds/volcano.mjs';
import { until } from '../support/cluster.mjs';
import { sharedControlPlane } from '../support/kubernetes-fixture.ts';

const VCJOBS = '/apis/batch.volcano.sh/v1alpha1/namespaces/default/jobs';
const DEPLOYMENTS = '/apis/apps/v1/namespaces/default/deployments';
const GROUPS = `${POD_GROUPS}/namespaces/default/podgroups`;
/** In which Volcano or Muster would have acted. */
const SOME_CYCLES_MS = 3000;
const FAULT = { chip: 0, code: '80E01801' };
const uidsOf = (pods) => pods.map(({ metadata }) => metadata.uid);

function podSpec(restartPolicy: string, image = 'example.invalid/train:1') {
  const containers = [{ name: 'main', image, resources: { limits: { 'nvidia.com/gpu': '8' } } }];
  return { schedulerName: 'volcano', restartPolicy, containers };
}

describe.skipIf(!VOLCANO)('protected beside Volcano', () => {
  const plane = sharedControlPlane();
  beforeAll(() => startVolcano(plane.bed()));

  async function startFleet() {
    const fleet = await plane.startFleet([]);
    const { bed, cluster, addHost } = fleet;
    onTestFinished(async () => {
      for (const path of [VCJOBS, DEPLOYMENTS, '/apis/apps/v1/namespaces/default/replicasets', GROUPS])
        await bed.api('DELETE', path);
    });
    await Promise.all(
      ['a', 'b', 'c', 'd'].map((name) => addHost(name, { chips: 'h100:8', resources: { 'nvidia.com/gpu': '8' } })),
    );

    /** Waits until that many run, none of them among `old`. */
    const running = (count: number, old: object[] = []) =>
      until(`${count} new pods to run`, async () => {
        const pods = await fleet.pods();
        const isNew = ({ metadata, status }) =>
          status.phase === 'Running' && !metadata.deletionTimestamp && !uidsOf(old).includes(metadata.uid);
        return pods.filter(isNew).length === count && pods.filter(isNew);
      });
    async function submit(labels: object, spec: object) {
      const tasks = [{ name: 'worker', replicas: 2, template: { spec: podSpec('Never') } }];
      await bed.api('POST', VCJOBS, {
        apiVersion: 'batch.volcano.sh/v1alpha1',
        kind: 'Job',
        metadata: { name: 'train', labels },
        spec: { minAvailable: 2, tasks, ...spec },
      });
      await cluster.jobReaches('train', { phase: 'Running' });
      return running(2);
    }
    const vcjob = async () => (await bed.api('GET', `${VCJOBS}/train`)).status;
    const breakChipOf = (pod) => cluster.api('POST', `hosts/${pod.spec.nodeName}/faults`, FAULT);
    const deletions = () => fleet.proxy.writes.filter(({ method }) => method === 'DELETE').map(({ path }) => path);
    return { ...fleet, running, submit, vcjob, breakChipOf, deletions };
  }

  test.each([
    ['force', 'PodEvicted', 'RestartJob'],
    ['grace', 'PodFailed', 'RestartJob'],
    ['grace', '*', 'AbortJob'],
  ])('under %s, a bad chip sets off no policy of %s: %s', async (mode, event, action) => {
    const { cluster, running, submit, vcjob, breakChipOf } = await startFleet();
    const first = await submit({ 'fault-scheduling': mode }, { policies: [{ event, action }] });
    await breakChipOf(first[1]);
    await until('other nodes', async () =>
      (await running(2, first)).every(({ spec }) => spec.nodeName !== first[1].spec.nodeName),
    );
    await cluster.jobReaches('train', { phase: 'Running' });
    await sleep(SOME_CYCLES_MS);
    const { state, retryCount = 0 } = await vcjob();
    expect([state.phase, retryCount]).toEqual(['Running', 0]);
  });

  test('a chip that crashes the program before it is found costs one of maxRetry', async () => {
    const { cluster, kubelets, running, submit, vcjob, breakChipOf } = await startFleet();
    const policies = [{ events: ['PodFailed', 'PodEvicted'], action: 'RestartJob' }];
    const first = await submit({ 'fault-scheduling': 'grace', 'fault-retry-times': '1' }, { policies });
    await kubelets.exit(first[1], 1);
    await breakChipOf(first[1]);
    await until('other nodes', async () =>
      (await running(2, first)).every(({ spec }) => spec.nodeName !== first[1].spec.nodeName),
    );
    await cluster.jobReaches('train', { phase: 'Running', retriesLeft: 1 });
    expect(await vcjob()).toMatchObject({ retryCount: 1 });
  });

  test('a vcjob keeps its budget through its own restarts, shows when it has failed, and goes with its owner', async () => {
    const { bed, cluster, kubelets, running, submit, vcjob, deletions } = await startFleet();
    const labels = { 'fault-scheduling': 'off', 'muster.dev/fault-scheduling': 'force', 'fault-retry-times': '2' };
    const first = await submit(labels, { maxRetry: 2, policies: [{ event: 'PodEvicted', action: 'RestartJob' }] });
    await kubelets.exit(first[1], 1);
    const second = await running(2, first);
    const kept = { retriesLeft: 1, incidents: 1 };
    await cluster.jobReaches('train', { phase: 'Running', ...kept });

    const [group] = await bed.list(GROUPS);
    await bed.api('DELETE', pathOfPod(second[0]));
    const third = await running(2, second);
    const [remade] = await bed.list(GROUPS);
    expect([remade.metadata.name, remade.metadata.uid === group.metadata.uid]).toEqual([group.metadata.name, false]);
    await cluster.jobReaches('train', { phase: 'Running', ...kept });
    await cluster.muster(['wait', 'job', group.metadata.name, '--for', 'Running']);
    expect(deletions()).toHaveLength(2);

    await bed.api('DELETE', pathOfPod(third[0]));
    await until('it to fail', async () => (await vcjob()).state.phase === 'Failed');
    await cluster.kill(cluster.coordinator);
    await cluster.startCoordinator();
    await cluster.jobReaches('train', { phase: 'Failed', reason: /used up its maxRetry of 2/, ...kept });
    expect((await cluster.muster(['describe', 'job', group.metadata.name])).stdout).toMatch(/train-1:[^]*code 1/);
    await bed.api('DELETE', `${VCJOBS}/train`);
    await until('it to be forgotten', async () => (await cluster.list('jobs')).length === 0);
  });

  test('a vcjob without policies is left alone as it shrinks, and restarted around a deleted pod', async () => {
    const { bed, cluster, running, submit, deletions } = await startFleet();
    await submit({ 'fault-scheduling': 'force' }, {});
    for (const replicas of [3, 2]) {
      const { spec } = await bed.api('GET', `${VCJOBS}/train`);
      const task = { ...spec.tasks[0], replicas, minAvailable: replicas };
      await bed.api('PATCH', `${VCJOBS}/train`, { spec: { minAvailable: replicas, tasks: [task] } });
      await cluster.jobReaches('train', { reason: `${replicas} pods ready` });
    }
    await sleep(SOME_CYCLES_MS);
    expect(deletions()).toEqual([]);
    const pods = await running(2);
    await bed.api('DELETE', pathOfPod(pods[1]));
    await cluster.jobReaches('train', { phase: 'Running', attempt: 2 });
    expect(deletions()).toEqual([pathOfPod(pods[0])]);
  });

  test('a Deployment is scaled, evicted and rolled in peace, and a bad chip takes one replica', async () => {
    const { bed, cluster, running, breakChipOf, deletions } = await startFleet();
    const template = { metadata: { labels: { app: 'web', 'fault-scheduling': 'force' } }, spec: podSpec('Always') };
    const spec = { replicas: 4, selector: { matchLabels: { app: 'web' } }, template };
    await bed.api('POST', DEPLOYMENTS, { metadata: { name: 'web' }, spec });
    const shows = (row: RegExp) =>
      until(`${row}`, async () => row.test((await cluster.muster(['get', 'jobs'])).stdout));
    await shows(/^web +Running +4\/4 +4 x 8/m);
    await bed.api('PATCH', `${DEPLOYMENTS}/web`, { spec: { replicas: 3 } });
    const [evicted] = await running(3);
    await bed.kubectl(`drain --ignore-daemonsets ${evicted.spec.nodeName}`);
    await bed.kubectl(`uncordon ${evicted.spec.nodeName}`);
    const old = await running(3, [evicted]);
    await bed.kubectl('set image deployment/web main=example.invalid/train:2');
    const [faulty] = await running(3, old);
    await shows(/^NAME.*\nweb +Running +3\/3 +3 x 8.*\n$/);
    expect(deletions()).toEqual([]);

    await breakChipOf(faulty);
    await running(3, [faulty]);
    await cluster.jobReaches('web', { phase: 'Running', incidents: 1 });
    expect(deletions()).toEqual([pathOfPod(faulty)]);
  });
});
