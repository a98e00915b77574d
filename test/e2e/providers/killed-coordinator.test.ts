// One story, told again and again with the coordinator killed at another step of it.
import { applyManifests } from '@muster/api';
import { expect, it, vi } from 'vitest';
import { group, SLICE_JOB, startCloudRig, ZONES } from '../../support/cloud/cloud-rig.mjs';
import { job } from '../../support/rigs/rig.mjs';

/** `killAt` counts the moments of that sort. Returns how many the story had. */
async function tellStory(moment, killAt) {
  vi.useFakeTimers().clearAllTimers();
  const rig = await startCloudRig();
  const { cloud, store } = rig;
  cloud.stockOut(ZONES[0]);
  const manifests = [group('g', { timing: { idleSeconds: 1, churnSeconds: 1 } }), job('train', SLICE_JOB)];
  const submit = () => rig.plane.engine.request(applyManifests(manifests)).catch(() => {});

  let moments = 0;
  const dies = (now) => {
    if (now !== moment || ++moments !== killAt) return false;
    rig.kill();
    setTimeout(() => {
      rig.revive();
      if (rig.list('Job').length === 0) void submit();
    }, 1500);
    return true;
  };
  const commit = store.commit.bind(store);
  store.commit = (...args) => {
    if (dies('before a commit')) throw new Error('killed');
    commit(...args);
    if (dies('after a commit')) throw new Error('killed');
  };
  cloud.intercept(/POST|DELETE/, (_call, proceed) => {
    if (dies('before the cloud hears an order')) return null;
    const answer = proceed();
    return dies('before the cloud answers an order') ? null : answer;
  });

  const runsOn = async (attempt) => {
    const status = () => rig.list('Job')[0]?.status;
    await rig.until(() => status()?.phase === 'Running' && status().attempt === attempt);
    return status().pods[0].host.replace('-worker-0', '');
  };
  void submit();
  const first = await runsOn(1);
  const conditions = [{ name: 'preemption', severity: 'Failed', message: 'Google is taking the machine back' }];
  rig.agentsOf(first)[1].send({ type: 'conditions', conditions });
  setTimeout(() => cloud.nodes.get(first)?.state === 'READY' && cloud.preempt(first), 5000);
  const second = await runsOn(2);
  cloud.preempt(second);
  const third = await runsOn(3);
  for (const agent of rig.agentsOf(third)) for (const id of agent.pods.keys()) agent.end(id, 0);
  await rig.until(() => rig.job('train').phase === 'Succeeded' && rig.slices().length === 0);

  const made = new Set(cloud.creates.filter(({ path }) => path.includes(ZONES[1])).map(({ query }) => query.nodeId));
  expect(
    { job: rig.job('train'), made, left: cloud.resources, hosts: rig.list('Host') },
    `${moment} ${killAt}`,
  ).toMatchObject({
    job: { attempt: 3, retriesLeft: 3 },
    made: new Set([first, second, third]),
    left: [],
    hosts: [],
  });
  return moments;
}

it.each(['before a commit', 'after a commit', 'before the cloud hears an order', 'before the cloud answers an order'])(
  'a job outlasts a stock-out and two preemptions, and nothing remains, with a kill %s',
  async (moment) => {
    const moments = await tellStory(moment, 0);
    expect(moments).toBeGreaterThanOrEqual(7);
    for (let killAt = 1; killAt <= moments; killAt++) await tellStory(moment, killAt);
  },
);
