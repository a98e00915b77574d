import { applyManifests, askWhy, deleteResource } from '@muster/api';
import { expect, it } from 'vitest';
import { job, manifest, Rig } from '../../../../test/support/rigs/rig.mjs';

const ADMIN = {};
const operator = (maxPriority = 0) => ({ maxPriority, unprivileged: true });
const within = (namespace, each) => ({ ...each, metadata: { ...each.metadata, namespace } });
const submit = (rig, who, namespace, name, spec) =>
  rig.request(applyManifests([within(namespace, job(name, spec))], who));
const find = (rig, name) => rig.list('Job', { name })[0];
const running = (rig) =>
  rig.list('Job').flatMap(({ metadata, status }) => (status.phase === 'Running' ? [metadata.name] : []));
const record = (rig, name) => [...rig.plane.engine.fleet.jobs.values()].find((each) => each.name === name);
const why = (rig, name) =>
  rig.plane.engine.dryRun(askWhy({ kind: 'Job', namespace: record(rig, name).namespace, name }));

async function finish(rig, name) {
  const [{ metadata, status }] = rig.list('Pod', { job: name }).filter((pod) => pod.status.phase === 'Running');
  rig.agents[status.host].end(metadata.uid, 0);
  await rig.pass();
}

it.each([
  [0, 0, 'theirs'],
  [0, -1, 'mine'],
  [10, 10, 'theirs'],
  [10, 9, 'mine'],
])('with a limit of %i, against a priority of %i elsewhere, %s runs', async (limit, priority, winner) => {
  const rig = await Rig.start(['a']);
  await submit(rig, ADMIN, 'speech', 'theirs', { priority });
  const [{ warnings }] = await submit(rig, operator(limit), 'vision', 'mine', { priority: 999_999 });
  await rig.pass(5000);
  expect(running(rig)).toEqual([winner]);
  expect(warnings[0]).toContain(`against others it counts as ${limit}`);
  expect(JSON.stringify([find(rig, 'mine'), why(rig, 'mine')])).not.toMatch(/speech|theirs|raise its priority/);
  expect(JSON.stringify([find(rig, 'theirs'), rig.list('Incident')])).not.toMatch(/vision|mine|999999/);
});

it('protects a running job only up to the limit, and preempts within the namespace past it', async () => {
  const rig = await Rig.start(['a']);
  await submit(rig, operator(), 'vision', 'low', { priority: 5 });
  await submit(rig, operator(), 'vision', 'high', { priority: 6 });
  expect(running(rig)).toEqual(['high']);
  await submit(rig, ADMIN, 'speech', 'theirs', { priority: 1 });
  expect(running(rig)).toEqual(['theirs']);
});

it("orders a namespace's own jobs, and moves none of them ahead of another's or onto its reserved hosts", async () => {
  const rig = await Rig.start(['a']);
  await submit(rig, ADMIN, 'other', 'half', { chips: 4 });
  await submit(rig, operator(), 'vision', 'old');
  await submit(rig, operator(), 'speech', 'theirs');
  await rig.pass(6000);
  await submit(rig, operator(), 'vision', 'urgent', { priority: 100, chips: 4 });
  await rig.pass(6000);
  expect(running(rig)).toEqual(['half']);
  expect(['theirs', 'urgent', 'old'].map((name) => why(rig, name).queue.position)).toEqual([1, 2, 3]);
  await finish(rig, 'half');
  expect(running(rig)).toEqual(['theirs']);
  await finish(rig, 'theirs');
  expect(running(rig)).toEqual(['urgent']);
});

it("takes the room of an admin's job in its namespace only while that starts no circle", async () => {
  const rig = await Rig.start(['a']);
  await submit(rig, ADMIN, 'vision', 'admins', { priority: 50 });
  await submit(rig, ADMIN, 'speech', 'theirs', { priority: 10 });
  await submit(rig, operator(), 'vision', 'mine', { priority: 100 });
  await rig.pass(60_000);
  expect([running(rig), rig.list('Incident')]).toEqual([['admins'], []]);
  await rig.request(deleteResource({ kind: 'Job', namespace: 'speech', name: 'theirs' }));
  await rig.pass(60_000);
  expect(running(rig)).toEqual(['mine']);
});

it('lets no edit borrow or lend rights', async () => {
  const rig = await Rig.start([]);
  const edit = async (who, spec) => {
    await submit(rig, who, 'vision', 'train', spec);
    const { maxPriority, unprivileged } = record(rig, 'train');
    return [maxPriority, unprivileged];
  };
  expect(await edit(ADMIN, { priority: 50 })).toEqual([undefined, undefined]);
  expect(await edit(operator(), { priority: 50 })).toEqual([undefined, undefined]);
  expect(await edit(operator(3), { priority: 50, replicas: 9 })).toEqual([3, undefined]);
  expect(await edit(operator(7), { priority: 50, command: ['mine'] })).toEqual([3, true]);
  expect(await edit(ADMIN, { priority: 50, command: ['mine'], replicas: 2 })).toEqual([3, true]);
  expect(await edit(ADMIN, { priority: 51, command: ['mine'] })).toEqual([undefined, true]);
  expect(await edit(operator(), { priority: 52, command: ['mine'] })).toEqual([0, true]);
  expect(await edit(ADMIN, { priority: 52 })).toEqual([0, undefined]);
});

it("passes a set's limit on to its instances, also when it is edited", async () => {
  const rig = await Rig.start(['a']);
  const set = (priority) =>
    within(
      'vision',
      manifest('InstanceSet', 'chat', {
        role: 'server',
        instances: 1,
        priority,
        template: { command: ['serve'], chips: 8 },
      }),
    );
  await submit(rig, ADMIN, 'speech', 'theirs', { priority: 5 });
  await rig.request(applyManifests([set(10)], operator()));
  await rig.request(applyManifests([set(20)], operator(5)));
  await rig.pass(5000);
  expect(running(rig)).toEqual(['theirs']);
  await rig.request(applyManifests([set(30)], operator(6)));
  await rig.pass(5000);
  expect(running(rig)).toEqual([expect.stringContaining('chat')]);
});
