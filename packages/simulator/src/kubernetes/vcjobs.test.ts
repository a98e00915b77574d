import { listResources } from '@muster/api';
import { type ApiClient, ApiError } from '@muster/kubernetes';
import { expect, test } from 'vitest';
import { Dice, seededRandom } from '../random.ts';
import { stage } from '../test-stage.mjs';
import { Cluster } from './cluster.ts';
import { podIdOf } from './containers.ts';
import type { ForeignJob } from './foreign-owner.ts';
import { isServing } from './objects.ts';
import type { Policy } from './vcjob-controller.ts';

const PROGRAM = { runMs: null, bugChance: 0, crashesAtStart: false, needsPeers: false, shutdownMs: 100 };
const RESTART: Policy = { event: 'PodEvicted', action: 'RestartJob', maxRetry: 3 };
/** The owner may take 15 s to act. */
const SETTLED_MS = 40_000;

/** Requests are refused while `forbidden.has` a word of their method and path. */
async function vcjob(labels: Record<string, string>, policy: Policy, forbidden = new Set<string>()) {
  const api = (client: ApiClient): ApiClient => ({
    ...client,
    call: (method, path, ...rest) =>
      [...forbidden].some((words) => `${method} ${path}`.includes(words))
        ? Promise.reject(new ApiError(403, 'forbidden'))
        : client.call(method, path, ...rest),
  });
  const clusters = Array.from({ length: 20 }, (_, seed) => new Cluster(new Dice(seededRandom(seed)), { api }));
  const cluster = clusters.find(({ server, machines }) => server.routes.has('podgroups') && machines.length > 2)!;
  const play = await stage(cluster);
  const { owner, server } = cluster;
  const theirs: ForeignJob = {
    ...{ name: 'train', labels, labelsOn: 'group', replicas: 2, chips: 1, onFailure: 'leave' },
    program: PROGRAM,
    policy,
  };
  owner.submit(theirs);
  await play.pass(SETTLED_MS);
  const pods = () => owner.podsOf(theirs).filter(isServing);
  const processOf = (rank: number) => cluster.processes.get(podIdOf(pods()[rank]!))!;
  async function breakChip() {
    const { host, chips } = processOf(1);
    cluster.failChip(cluster.machine(host)!, chips[0]!, { symptom: 'Critical', showsAt: 0, crashesPrograms: false });
    await play.pass(SETTLED_MS);
  }
  async function deletePod() {
    server.objects.deletePod(pods()[0]!);
    await play.pass(SETTLED_MS);
  }
  return { ...play, cluster, theirs, volcano: owner.jobs.get('train')!.vcjob!, pods, processOf, breakChip, deletePod };
}

test.each([
  ['force', RESTART],
  ['grace', { ...RESTART, event: 'PodFailed' }],
  ['grace', { ...RESTART, action: 'AbortJob' }],
] as const)('under %s, a bad chip does not set off the policy %o', async (mode, policy) => {
  const { volcano, pods, breakChip, job } = await vcjob({ 'fault-scheduling': mode }, policy);
  const before = pods().map(podIdOf);
  await breakChip();
  expect(pods().filter((pod) => before.includes(podIdOf(pod)))).toEqual([]);
  expect(job()).toMatchObject({ name: 'train', phase: 'Running' });
  expect(volcano).toMatchObject({ phase: 'Running', retryCount: 0 });
});

test('no pod is deleted while the policies cannot be kept off it', async () => {
  const { volcano, pods, breakChip } = await vcjob(
    { 'fault-scheduling': 'force' },
    RESTART,
    new Set(['PATCH /api/v1/namespaces/guest/pods/train-0']),
  );
  const before = pods().map(podIdOf);
  await breakChip();
  expect([pods().map(podIdOf), volcano.retryCount]).toEqual([before, 0]);
});

test('the policies apply again to pods that are not deleted after all', async () => {
  const labels = { 'fault-scheduling': 'force' };
  const { cluster, theirs, volcano, breakChip, deletePod, pass } = await vcjob(labels, RESTART, new Set(['DELETE']));
  await breakChip();
  const group = cluster.owner.groupOf(theirs)!;
  cluster.server.objects.update('podgroups', { ...group, metadata: { ...group.metadata, labels: {} } });
  await pass(SETTLED_MS);
  await deletePod();
  expect(volcano.retryCount).toBe(1);
});

test.each([
  ['reads vcjobs', []],
  ['may not read them', ['batch.volcano.sh']],
])('the budget and the history outlast the PodGroup, if the coordinator %s', async (_, forbidden) => {
  const labels = { 'fault-scheduling': 'force', 'fault-retry-times': '2' };
  const { cluster, theirs, volcano, pods, processOf, deletePod, until, pass, job } = await vcjob(
    labels,
    RESTART,
    new Set(forbidden),
  );
  processOf(1).crash('peer');
  await pass(SETTLED_MS);
  const { id, incidentCount, foreign } = job();
  const kept = { id, incidentCount, phase: 'Running', retriesLeft: 1, foreign: { history: foreign?.history } };
  await deletePod();
  expect([job(), volcano.retryCount]).toMatchObject([kept, 1]);

  cluster.coordinator.crash();
  cluster.server.objects.deletePod(pods()[0]!, 0);
  expect(cluster.owner.groupOf(theirs)).toBeUndefined();
  volcano.phase = 'Restarting';
  cluster.coordinator.start();
  await pass(10_000);
  volcano.phase = 'Running';
  cluster.owner.reconcile();
  await pass(SETTLED_MS);
  expect(job()).toMatchObject(kept);

  cluster.owner.delete(theirs);
  await until(() => !job());
});

test('a vcjob that has failed shows why, with its incidents, until it is deleted', async () => {
  const { cluster, theirs, breakChip, deletePod, pass, job } = await vcjob(
    { 'fault-scheduling': 'force' },
    { ...RESTART, maxRetry: 1 },
  );
  const group = cluster.owner.groupOf(theirs)!.metadata!.name;
  await breakChip();
  await deletePod();
  await pass(300_000);
  expect(job()).toMatchObject({ phase: 'Failed', reason: expect.stringContaining('used up its maxRetry of 1') });
  expect(listResources(cluster.stored, 'Incident', { namespace: 'guest', job: group }).at(-1)).toMatchObject({
    metadata: { name: 'train-1' },
  });
  cluster.owner.delete(theirs);
  await pass(1000);
  expect(job()).toBeUndefined();
});

test("the budgets of the vendor's rescheduler are kept for the jobs that are left to it", async () => {
  const { cluster, theirs, processOf, pass } = await vcjob(
    { 'fault-scheduling': 'force', 'fault-retry-times': '2' },
    RESTART,
  );
  const { objects } = cluster.server;
  const labels = { 'fault-scheduling': 'force', 'muster.dev/fault-scheduling': 'off' };
  cluster.owner.submit({ ...theirs, name: 'left', labels, policy: undefined });
  const address = { namespace: 'volcano-system', name: 'vcjob-fault-npu-cm' };
  const before = { 'guest/left': { UUID: 'owner-2', Times: 5 }, 'guest/gone': { UUID: 'owner-0', Times: 1 } };
  objects.update('configmaps', { metadata: address, data: { 'remain-retry-times': JSON.stringify(before) } });
  processOf(1).crash('peer');
  await pass(SETTLED_MS);
  expect(JSON.parse(objects.get('configmaps', address)!.data!['remain-retry-times']!)).toEqual({
    'guest/left': before['guest/left'],
    'guest/train-owner-1': { UUID: 'owner-1', Times: 1 },
  });
});
