import {
  clearFaults,
  cordon,
  deleteResource,
  injectFault,
  pauseAutomation,
  resumeAutomation,
  uncordon,
} from '@muster/api';
import { type ApiClient, ApiError } from '@muster/kubernetes';
import { expect, test } from 'vitest';
import { Dice, seededRandom } from '../random.ts';
import { stage } from '../test-stage.mjs';
import { commandOf, SERVER } from '../world/program.ts';
import { Cluster } from './cluster.ts';
import { CHIP_RESOURCE, chipIdsOf } from './containers.ts';

const KEY = 'muster.dev/unhealthy';
const CRITICAL = { symptom: 'Critical', showsAt: 0, crashesPrograms: false } as const;
const DRILL = { chip: 0, code: '80E01801' };

/** At least five nodes, and Volcano. `intercept` may answer a write to a Node's taints in the server's place. */
async function fleet(intercept: () => Promise<never> | undefined = () => undefined) {
  const api = (client: ApiClient): ApiClient => ({
    ...client,
    call: (method, path, call) =>
      (method === 'PATCH' && /nodes\/[^/]+$/.test(path) && intercept()) || client.call(method, path, call),
  });
  const cluster = Array.from({ length: 60 }, (_, seed) => new Cluster(new Dice(seededRandom(seed)), { api })).find(
    ({ server, machines }) => server.routes.has('podgroups') && machines.length >= 5,
  )!;
  const play = await stage(cluster);
  const { objects } = cluster.server;
  const nodeOf = (name: string) => objects.get('nodes', { name })!;
  const tainted = () =>
    Object.fromEntries(
      objects
        .list('nodes')
        .flatMap(
          ({ metadata, spec }) =>
            spec?.taints?.filter(({ key }) => key === KEY).map(({ value }) => [metadata!.name, value]) ?? [],
        ),
    );
  /** The taints a while after its first argument was worked out. */
  async function after(_act: unknown, ms = 5000) {
    await play.pass(ms);
    return tainted();
  }
  async function protectedPod(labels = {}) {
    const theirs = {
      name: 'theirs',
      labelsOn: 'group',
      replicas: 1,
      chips: 1,
      onFailure: 'leave',
      program: SERVER,
    } as const;
    const job = { ...theirs, labels: { 'fault-scheduling': 'force', ...labels } };
    cluster.owner.submit(job);
    await play.until(() => play.job()?.phase === 'Running');
    const [pod] = cluster.owner.podsOf(job);
    const atDeletion: object[] = [];
    cluster.server.onWrite.push(
      ({ method, plural }) => method === 'DELETE' && plural === 'pods' && atDeletion.push(tainted()),
    );
    return {
      node: pod!.spec!.nodeName!,
      chip: chipIdsOf(pod!)[0]!,
      atDeletion,
      now: () => cluster.owner.podsOf(job)[0]!,
    };
  }
  return { ...play, cluster, objects, nodeOf, tainted, after, protectedPod, first: cluster.machines[0]! };
}

test("a drill's taint comes and goes beside someone else's, though that is added at the same moment", async () => {
  const theirs = { key: 'team', value: 'red', effect: 'NoSchedule' };
  let race = (): void => {};
  const { objects, nodeOf, ask, pass } = await fleet(() => {
    race();
    return undefined;
  });
  race = () => {
    race = () => {};
    objects.update('nodes', { ...nodeOf('host-0'), spec: { taints: [theirs] } });
  };
  ask(injectFault('host-0', DRILL));
  await pass(2000);
  expect(nodeOf('host-0').spec!.taints).toEqual([theirs, { key: KEY, value: 'Unhealthy', effect: 'NoSchedule' }]);
  ask(clearFaults('host-0', undefined));
  await pass(2000);
  expect(nodeOf('host-0').spec!.taints).toEqual([theirs]);
});

test('a node is open to others once its device plugin withholds every bad chip', async () => {
  const { cluster, objects, nodeOf, after, first } = await fleet();
  const offer = (count: number) => {
    const node = nodeOf('host-0');
    const allocatable = { ...node.status!.allocatable, [CHIP_RESOURCE]: String(count) };
    objects.update('nodes', { ...node, status: { ...node.status, allocatable } });
  };
  expect(await after(cluster.failChip(first, 0, CRITICAL))).toEqual({ 'host-0': 'Unhealthy' });
  expect(await after(offer(first.chips.count - 1))).toEqual({});
  expect(await after(cluster.failChip(first, 1, CRITICAL), 10_000)).toEqual({ 'host-0': 'Unhealthy' });
});

test.each([
  ['offers no chip, so that its driver can come back', 1, () => 0, undefined],
  [
    'offers each chip four times, and withholds one of two bad ones',
    4,
    (count: number) => 4 * (count - 1),
    'Unhealthy',
  ],
])('a node that %s', async (_, shares, offered, expected) => {
  const { cluster, objects, nodeOf, ask, after } = await fleet();
  const machine = cluster.machines.find(({ chips }) => chips.count > 2)!;
  const [{ count }, node] = [machine.chips, nodeOf(machine.name)];
  const amounts = (chips: number) => ({ ...node.status!.capacity, [CHIP_RESOURCE]: String(chips) });
  const status = { ...node.status, capacity: amounts(count * shares), allocatable: amounts(offered(count)) };
  objects.update('nodes', { ...node, status });
  ask(cordon({ hosts: [machine.name], selector: {}, reason: '', drain: false }));
  for (const chip of [0, 1]) cluster.failChip(machine, chip, CRITICAL);
  expect((await after(undefined, 10_000))[machine.name]).toBe(expected);
});

test("Muster's own pods go on using the good chips of a tainted node", async () => {
  const { ask, submit, until, job, tainted, objects } = await fleet();
  ask(injectFault('host-0', DRILL));
  await until(() => tainted()['host-0']);
  submit({ image: 'trainer', hostSelector: { 'muster.dev/host': 'host-0' } });
  await until(() => job()?.phase === 'Running');
  expect(objects.list('pods').map((pod) => [pod.spec!.nodeName, chipIdsOf(pod).includes(0)])).toEqual([
    ['host-0', false],
  ]);
});

test('a cordon of a host or of a chip taints its node, until it is lifted or the host is deleted', async () => {
  const { ask, after, cluster } = await fleet();
  ask(cordon({ hosts: ['host-0'], selector: {}, reason: '', drain: false }));
  const both = await after(ask(cordon({ hosts: ['host-1'], selector: {}, chip: 1, reason: '', drain: false })));
  expect(both).toEqual({ 'host-0': 'Cordoned', 'host-1': 'Cordoned' });
  expect(await after(ask(uncordon({ hosts: ['host-0'], selector: {} })))).toEqual({ 'host-1': 'Cordoned' });
  cluster.machines[1]!.powerOff();
  expect(await after(ask(deleteResource({ kind: 'Host', name: 'host-1' })))).toEqual({});
});

test('a repair keeps others off its node, though the device plugin withholds the chip', async () => {
  const { cluster, objects, nodeOf, apply, after, first } = await fleet();
  const node = nodeOf('host-0');
  const allocatable = { ...node.status!.allocatable, [CHIP_RESOURCE]: String(first.chips.count - 1) };
  objects.update('nodes', { ...node, status: { ...node.status, allocatable } });
  apply('HealthPolicy', 'default', {
    words: [{ word: 'Critical', level: 'RestartNPU' }],
    repair: { command: commandOf(SERVER) },
  });
  expect(await after(cluster.failChip(first, 0, CRITICAL), 20_000)).toEqual({ 'host-0': 'Repairing' });
});

test('a pause leaves the taints as they are', async () => {
  const { ask, after } = await fleet();
  await after(ask(injectFault('host-0', DRILL)));
  ask(pauseAutomation({ reason: '' }));
  ask(clearFaults('host-0', undefined));
  expect(await after(ask(injectFault('host-1', DRILL)))).toEqual({ 'host-0': 'Unhealthy' });
  expect(await after(ask(resumeAutomation()))).toEqual({ 'host-1': 'Unhealthy' });
});

test('a fault that spreads over the fleet leaves no taint, not even on its first node', async () => {
  const { cluster, after, first } = await fleet();
  expect(await after(cluster.failChip(first, 0, CRITICAL))).toEqual({ 'host-0': 'Unhealthy' });
  for (const machine of cluster.machines) cluster.failChip(machine, 0, CRITICAL);
  expect(await after(undefined, 20_000)).toEqual({});
});

test('only a few nodes are tainted for being degraded, and the next takes the place of one that is well', async () => {
  const { cluster, apply, after } = await fleet();
  apply('HealthPolicy', 'default', { words: [{ word: 'Critical', level: 'PreSeparateNPU' }] });
  for (const machine of cluster.machines) cluster.failChip(machine, 0, CRITICAL);
  const before = await after(undefined, 20_000);
  expect(Object.values(before)).toEqual(['Degraded', 'Degraded']);
  const [mended] = Object.keys(before);
  const later = await after(cluster.repairChip(cluster.machine(mended!)!, 0), 120_000);
  expect([Object.values(later), later[mended!]]).toEqual([['Degraded', 'Degraded'], undefined]);
});

test('a protected pod is deleted only once its node is tainted, and so is moved once', async () => {
  let refusals = 3;
  const { ask, pass, job, protectedPod } = await fleet(() =>
    refusals-- > 0 ? Promise.reject(new ApiError(500, 'busy')) : undefined,
  );
  const { node, chip, atDeletion, now } = await protectedPod();
  ask(injectFault(node, { ...DRILL, chip }));
  await pass(60_000);
  expect(atDeletion).toEqual([{ [node]: 'Unhealthy' }]);
  expect([job().phase, now().spec!.nodeName === node]).toEqual(['Running', false]);
});

test('a sub-healthy node is tainted only while a protected pod moves off it', async () => {
  const { cluster, apply, after, job, protectedPod } = await fleet();
  apply('HealthPolicy', 'default', { words: [{ word: 'Critical', level: 'SubHealthFault' }] });
  const { node, chip, atDeletion } = await protectedPod({ subHealthyStrategy: 'forceExit' });
  expect(await after(cluster.failChip(cluster.machine(node)!, chip, CRITICAL), 60_000)).toEqual({});
  expect([atDeletion, job().phase]).toEqual([[{ [node]: 'SubHealthy' }], 'Running']);
});

test.each([403, 500])('a protected pod is deleted all the same if the taint is refused with %i', async (status) => {
  const { ask, pass, protectedPod } = await fleet(() => Promise.reject(new ApiError(status, 'refused')));
  const { node, chip, atDeletion } = await protectedPod();
  ask(injectFault(node, { ...DRILL, chip }));
  await pass(status === 403 ? 1000 : 6000);
  expect(atDeletion).toEqual([{}]);
});
