// The real runtime against a cluster that refuses pods: by a policy, a ResourceQuota or one of Volcano's queues.
import { adopt, applyManifests, askWhy, deleteResource, listResources } from '@muster/api';
import type { Command } from '@muster/engine';
import { describe, expect, test, vi } from 'vitest';
import { Uses } from '../../../kubernetes/src/admission/uses.ts';
import { restore } from '../operations/restores.ts';
import { Dice, seededRandom } from '../random.ts';
import { manifestOf } from '../requests.ts';
import { stage } from '../test-stage.mjs';
import { commandOf, SERVER } from '../world/program.ts';
import { randomWorld } from '../world/world.ts';
import { Cluster } from './cluster.ts';
import { CHIP_RESOURCE, GROUP } from './containers.ts';
import type { Pod } from './objects.ts';
import { QUEUE } from './volcano-cycle.ts';

const HOSTS = 4;
const CHIPS = 4;

type Submission = { namespace?: string; queue?: string } & Record<string, unknown>;

/** Four hosts of four chips. */
function evenCluster(hasVolcano: boolean, tampering: object): Cluster {
  for (let seed = 0; ; seed++) {
    const { machines } = randomWorld(new Dice(seededRandom(seed)));
    if (machines.length !== HOSTS || machines.some(({ chips }) => chips.count !== CHIPS || chips.model !== '910B3'))
      continue;
    const cluster = new Cluster(new Dice(seededRandom(seed)), tampering);
    if (cluster.server.routes.has('queues') === hasVolcano) return cluster;
  }
}

async function start({ hasVolcano = false, mayReadQuotas = true } = {}) {
  const dryRuns: string[] = [];
  const api = (client) => ({
    ...client,
    call(method, path, call) {
      if (call?.query?.dryRun) dryRuns.push(path);
      return client.call(method, path, call);
    },
  });
  const cluster = evenCluster(hasVolcano, { api });
  if (!mayReadQuotas) cluster.server.routes.delete('resourcequotas');
  const { objects, admission } = cluster.server;
  const play = await stage(cluster);
  const engine = () => cluster.coordinator.serving!.plane.engine;
  const fleet = () => engine().fleet;
  const ask = async <T>(command: Command<T>) => (await Promise.all([engine().request(command), play.pass(1)]))[0];
  const job = (name: string) => [...fleet().jobs.values()].find((each) => each.name === name)!;
  const templateIn = (queue?: string) => ({
    image: 'trainer',
    command: commandOf(SERVER),
    chips: CHIPS,
    ...(queue && { podTemplate: { metadata: { annotations: { [QUEUE]: queue } } } }),
  });
  const submit = (name: string, { namespace = 'default', queue, ...spec }: Submission = {}) =>
    ask(applyManifests([manifestOf('Job', { name, namespace }, { template: templateIn(queue), ...spec })]));
  const runs = (name: string) => play.until(() => job(name)?.phase === 'Running' && job(name));
  const set = (plural: 'queues' | 'resourcequotas', object) => {
    const found = objects.get(plural, object.metadata);
    return found ? objects.update(plural, { ...found, ...object }) : objects.create(plural, object);
  };
  const created: Pod[] = [];
  objects.listen(({ plural, type, object }) => plural === 'pods' && type === 'ADDED' && created.push(object));
  return {
    ...play,
    ask,
    cluster,
    objects,
    dryRuns,
    job,
    submit,
    runs,
    templateIn,
    run: async (name: string, spec?: object) => (await submit(name, spec), runs(name)),
    held: (name: string) => [...fleet().pods.values()].filter(({ owner, holding }) => holding && owner.name === name),
    createdFor: (name: string) => created.filter(({ metadata }) => metadata!.name!.startsWith(`${name}-`)),
    why: (name: string) => engine().dryRun(askWhy(job(name))),
    statusOf: (kind, name: string) =>
      listResources(fleet(), kind, {}).find(({ metadata }) => metadata.name === name)!.status as Record<
        string,
        unknown
      >,
    deny: (namespace: string, when = (_pod: Pod) => true) => {
      const policy = (pod: Pod) =>
        pod.metadata?.namespace === namespace && when(pod) ? 'violates PodSecurity' : undefined;
      admission.policies.add(policy);
      return () => admission.policies.delete(policy);
    },
    setQuota: async (namespace: string, chips: number) => {
      set('resourcequotas', {
        metadata: { namespace, name: 'chips' },
        spec: { hard: { [`requests.${CHIP_RESOURCE}`]: String(chips) } },
      });
      await play.pass(1500);
    },
    setQueue: async (
      name: string,
      { chips, state = 'Open', ...spec }: { chips?: number; state?: string; parent?: string } = {},
    ) => {
      const capability = chips === undefined ? undefined : { [CHIP_RESOURCE]: String(chips) };
      set('queues', { metadata: { name }, spec: { weight: 1, capability, ...spec }, status: { state } });
      await play.pass(200);
    },
    crash: (name: string, rank: number) =>
      [...cluster.liveProcesses].find((process) => process.name.startsWith(`${name}-${rank}-`))!.crash('peer'),
  };
}

const UNTOUCHED = { phase: 'Running', attempt: 1, incidentCount: 0 };
const NEVER_STARTED = { phase: 'Pending', attempt: 0, queued: true, retriesLeft: 3, incidentCount: 0 };

describe('admission', () => {
  test('a job that preempts nobody costs no dry run', async () => {
    const { run, setQuota, dryRuns } = await start({ hasVolcano: true });
    await setQuota('default', 16);
    await run('train', { replicas: 2 });
    expect(dryRuns).toEqual([]);
  });

  test('a job that a policy denies preempts nobody and reserves nothing, until the policy goes', async () => {
    const { run, runs, submit, deny, pass, job, why } = await start();
    await run('low', { replicas: 4 });
    const allow = deny('guest');
    await submit('high', { namespace: 'guest', priority: 1, replicas: 2 });
    await pass(130_000);
    expect(job('low')).toMatchObject(UNTOUCHED);
    expect(job('high')).toMatchObject({
      ...NEVER_STARTED,
      reason: 'not admitted: its pod is forbidden: violates PodSecurity',
    });
    expect(job('high').reservedHosts ?? []).toEqual([]);
    expect(why('high').queue.remedies).toEqual(['correct the job, or what refuses it in Kubernetes']);

    allow();
    expect(await runs('high')).toMatchObject({ attempt: 1, victims: ['a job of another namespace'] });
  });

  test('a job that must never restart runs no rank twice when another is denied, and waits if none ran', async () => {
    const { submit, deny, pass, job, cluster } = await start();
    deny('default', ({ metadata }) => /^(some-1|all-)/.test(metadata!.name!));
    const started: string[] = [];
    cluster.listen((event) => event.type === 'processStarted' && started.push(event.process.name));
    cluster.server.faults.begin('slow');
    for (const name of ['some', 'all']) await submit(name, { replicas: 2, recovery: { restart: 'never' } });
    await pass(1_200_000);
    expect(started).toEqual([expect.stringMatching(/^some-0/)]);
    expect(job('some')).toMatchObject({ phase: 'Failed', reason: expect.stringMatching(/restart is never/) });
    expect(job('all').phase).toBe('Pending');
  });

  test('jobs that wait alike under a quota share one count of its pods', async () => {
    const { run, submit, setQuota, pass, job, objects } = await start();
    await setQuota('default', CHIPS);
    await run('first');
    for (let at = 0; at < 20; at++) await submit(`waiting-${at}`);
    await pass(5000);
    const counts = vi.spyOn(Uses.prototype, 'ofNamespace');
    objects.update(
      'pods',
      objects.list('pods').find(({ status }) => status?.phase === 'Running')!,
    );
    await pass(1000);
    expect(job('waiting-19').reason).toMatch(/ResourceQuota chips is full/);
    expect(counts).toHaveBeenCalledTimes(1);
    counts.mockRestore();
  });

  test('a refused job gives its chips to the next, and can be corrected', async () => {
    const { run, runs, submit, deny, job, held, templateIn } = await start();
    deny('default', ({ spec }) => spec?.containers[0]?.image === 'bad');
    await submit('first', { replicas: 4, template: { ...templateIn(), image: 'bad' } });
    await run('second');
    expect(job('first')).toMatchObject(NEVER_STARTED);
    expect(held('first')).toEqual([]);

    await submit('first', { replicas: 3 });
    expect(await runs('first')).toMatchObject(UNTOUCHED);
  });

  test.each([
    [0, /ResourceQuota chips allows only 0 requests.\S+, and it needs 8/],
    [4, /allows only 4/],
  ])('a quota of %i chips, too small for the gang, costs nobody a chip', async (chips, reason) => {
    const { run, runs, submit, setQuota, pass, job } = await start();
    await run('low', { replicas: 4 });
    await setQuota('guest', chips);
    await submit('high', { namespace: 'guest', priority: 1, replicas: 2 });
    await pass(60_000);
    expect(job('low')).toMatchObject(UNTOUCHED);
    expect(job('high').reason).toMatch(reason);

    await setQuota('guest', 8);
    expect(job('low').phase).toBe('Recovering');
    await runs('high');
  });

  test('no pod of a gang is created while a quota takes only some, though two gangs come at once', async () => {
    const { runs, ask, templateIn, setQuota, pass, job, held, createdFor } = await start();
    await setQuota('default', 12);
    const specs = { urgent: { priority: 1 }, other: {} };
    await ask(
      applyManifests(
        Object.entries(specs).map(([name, spec]) =>
          manifestOf('Job', { name }, { template: templateIn(), replicas: 2, ...spec }),
        ),
      ),
    );
    await runs('urgent');
    await pass(20_000);
    expect(job('other')).toMatchObject({
      ...NEVER_STARTED,
      reason: expect.stringContaining('ResourceQuota chips is full'),
    });
    expect([...held('other'), ...createdFor('other')]).toEqual([]);
  });

  test('without leave to read quotas, a gang that got in only in part is withdrawn whole', async () => {
    const { submit, setQuota, pass, until, job, held, cluster } = await start({ mayReadQuotas: false });
    await setQuota('default', 4);
    await submit('train', { replicas: 2 });
    await pass(30_000);
    await until(() => held('train').length === 0);
    expect(job('train')).toMatchObject({ ...NEVER_STARTED, reason: expect.stringContaining('exceeded quota: chips') });
    expect(cluster.liveProcesses.size).toBe(0);
  });

  test('a full quota is freed by a victim of its own namespace, and not by a cheaper one of another', async () => {
    const { run, setQuota, pass, job } = await start();
    await setQuota('default', 8);
    await run('own', { replicas: 2 });
    await pass(60_000);
    await run('foreign', { namespace: 'guest', replicas: 2, priority: -1 });
    expect(await run('high', { replicas: 2, priority: 1 })).toMatchObject({ attempt: 1, victims: ['job own'] });
    expect(job('foreign')).toMatchObject(UNTOUCHED);
    await pass(1000);
    expect(job('own').reason).toContain('ResourceQuota chips is full');
  });

  test('two jobs do not both preempt for a share that only one can have', async () => {
    const { run, runs, ask, templateIn, setQuota, pass, job } = await start();
    for (const name of ['a', 'b']) await run(name, { namespace: 'guest', replicas: 2 });
    await setQuota('default', 8);
    await ask(
      applyManifests(
        ['x', 'y'].map((name) => manifestOf('Job', { name }, { template: templateIn(), replicas: 2, priority: 1 })),
      ),
    );
    await pass(60_000);
    expect(['a', 'b'].map((name) => job(name).incidentCount).sort((a, b) => a - b)).toEqual([0, 1]);
    await runs(job('x').attempt > 0 ? 'x' : 'y');
  });

  test('a job that crashes keeps its share of a full quota from one that waits', async () => {
    const { run, submit, setQuota, pass, job, crash, createdFor } = await start();
    await setQuota('default', 8);
    await run('train', { replicas: 2 });
    await submit('next', { replicas: 2 });
    await pass(5000);
    crash('train', 1);
    await pass(60_000);
    expect(job('train')).toMatchObject({ phase: 'Running', attempt: 2 });
    expect(createdFor('next')).toEqual([]);
  });

  test('an outage is no refusal, and no leave to preempt', async () => {
    const { run, runs, submit, pass, job, cluster } = await start();
    await run('low', { replicas: 4 });
    const mend = cluster.server.faults.begin('down');
    await submit('high', { priority: 1 });
    await pass(20_000);
    expect(job('low')).toMatchObject(UNTOUCHED);
    expect(job('high').admission).toEqual({ asked: true });
    mend!();
    await runs('high');
  });

  test('a refusal that no dry run shows is not paid for by victim after victim, across a restart too', async () => {
    const { run, submit, deny, pass, job, cluster } = await start();
    await run('low', { replicas: 4 });
    deny('guest', ({ metadata }) => metadata?.labels?.['muster.dev/rank'] === '1');
    await submit('high', { namespace: 'guest', priority: 1, replicas: 2 });
    await pass(40_000);
    expect(job('low').incidentCount).toBe(1);
    cluster.coordinator.crash();
    cluster.coordinator.start();
    await pass(20_000);
    expect(job('low')).toMatchObject({ phase: 'Running', incidentCount: 1 });
    expect(job('high')).toMatchObject({ ...NEVER_STARTED, reason: expect.stringContaining('violates PodSecurity') });
  });

  test('a pool keeps the pods that its quota takes, holds no chips for the rest, and says why', async () => {
    const { apply, templateIn, setQuota, pass, held, statusOf } = await start();
    await setQuota('default', 8);
    await apply('Pool', 'warm', {
      template: templateIn(),
      capacity: { bufferMin: 0, bufferMax: 4, poolMin: 4, poolMax: 4 },
    });
    await pass(30_000);
    expect(statusOf('Pool', 'warm')).toMatchObject({
      available: 2,
      reason: expect.stringContaining('ResourceQuota chips is full'),
    });
    expect(held('warm')).toHaveLength(2);

    await setQuota('default', 16);
    await pass(10_000);
    expect(statusOf('Pool', 'warm')).toMatchObject({ available: 4, reason: '' });
  });
});

describe("Volcano's queues", () => {
  test.each([
    ['missing', /queue "?missing/],
    ['closed', /queue `?closed`? .*Closed/],
    ['small', /queue small allows only 4 \S+, and it needs 8/],
    ['child', /queue small, above queue child, allows only 4/],
  ])('a job in a %s queue preempts nobody, names it, and can be corrected', async (queue, reason) => {
    const { run, runs, submit, setQueue, pass, job, objects } = await start({ hasVolcano: true });
    await setQueue('closed', { state: 'Closed' });
    await setQueue('small', { chips: 4 });
    await setQueue('child', { parent: 'small' });
    await run('low', { replicas: 4 });
    await submit('high', { queue, priority: 1, replicas: 2 });
    await pass(60_000);
    expect(job('low')).toMatchObject(UNTOUCHED);
    expect(job('high')).toMatchObject({ ...NEVER_STARTED, reason: expect.stringMatching(reason) });
    expect(objects.list('podgroups').map(({ metadata }) => metadata?.name)).toEqual(['pg-low']);

    await submit('high', { queue: 'default', priority: 1, replicas: 2 });
    await runs('high');
  });

  test('jobs take a small queue in turn, by priority, and leave the rest of the cluster to others', async () => {
    const { run, runs, submit, setQueue, pass, job, createdFor, ask } = await start({ hasVolcano: true });
    await setQueue('small', { chips: 4 });
    await run('first', { queue: 'small', priority: 5 });
    await submit('third', { queue: 'small' });
    await submit('second', { queue: 'small', priority: 1 });
    await run('other', { replicas: 3 });
    expect(job('second').reason).toContain("Volcano's queue small is full");

    await ask(deleteResource({ kind: 'Job', namespace: 'default', name: 'first' }));
    await runs('second');
    await pass(20_000);
    expect(createdFor('third')).toEqual([]);
  });

  test("a job of a full queue takes the share of a lower one, or of another job's spare", async () => {
    const { run, setQueue, until, held, job } = await start({ hasVolcano: true });
    await setQueue('small', { chips: 8 });
    await run('low', { queue: 'small', spares: 1 });
    await until(() => held('low').some(({ state }) => state === 'waiting'));
    await run('peer', { queue: 'small' });
    expect(job('low')).toMatchObject(UNTOUCHED);
    expect((await run('high', { queue: 'small', priority: 1 })).victims).toHaveLength(1);
  });

  test('a job whose queue was closed under it lets go of its chips after a crash, and returns when it opens', async () => {
    const { run, runs, setQueue, pass, job, held, crash, objects } = await start({ hasVolcano: true });
    await setQueue('team');
    await run('train', { queue: 'team', replicas: 2 });
    await setQueue('team', { state: 'Closing' });
    crash('train', 1);
    await pass(60_000);
    expect(job('train')).toMatchObject({
      attempt: 1,
      retriesLeft: 2,
      reason: expect.stringMatching(/team.* Closing|team.*`Closing/),
    });
    expect([...held('train'), ...objects.list('podgroups')]).toEqual([]);

    await setQueue('team');
    expect(job('train').attempt).toBe(2);
    expect(await runs('train')).toMatchObject({ attempt: 2, retriesLeft: 2 });
  });

  test('a replacement that Volcano cannot bind without a rank that has no place gives up its chips', async () => {
    const { run, runs, pass, until, job, held, crash, objects } = await start({ hasVolcano: true });
    await run('train', { replicas: 4, recovery: { restart: 'pod', widen: false } });
    const podOf = (rank: number) => held('train').find((pod) => pod.rank === rank && !pod.stop);
    const node = objects.get('nodes', { name: podOf(1)!.host })!;
    objects.update('nodes', { ...node, spec: { unschedulable: true } });
    const first = podOf(0);
    crash('train', 0);
    await until(() => podOf(0) && podOf(0)!.id !== first!.id);
    crash('train', 1);
    await pass(60_000);
    expect(job('train').queued).toBe(true);
    expect(objects.list('pods').filter(({ spec }) => !spec?.nodeName)).toEqual([]);

    objects.update('nodes', { ...objects.get('nodes', node.metadata), spec: {} });
    await runs('train');
  });

  test('a job that has run can be moved out of a closed queue', async () => {
    const { run, submit, setQueue, until, job, crash } = await start({ hasVolcano: true });
    await setQueue('team');
    await run('train', { queue: 'team' });
    await setQueue('team', { state: 'Closed' });
    await expect(submit('train', { queue: 'default' })).rejects.toThrow('cannot change');
    crash('train', 0);
    await until(() => job('train').admission?.refusal && job('train').queued);
    expect(await run('train', { queue: 'default' })).toMatchObject({ attempt: 2 });
  });

  test('spares get only what their job leaves of its queue, and so never keep it from restarting', async () => {
    const { run, setQueue, pass, job, held, crash, statusOf } = await start({ hasVolcano: true });
    await setQueue('small', { chips: 8 });
    await run('train', { queue: 'small', replicas: 2, spares: 2 });
    await pass(10_000);
    expect(statusOf('Job', 'train').sparesReason).toContain("Volcano's queue small is full");
    expect(held('train')).toHaveLength(2);
    crash('train', 1);
    await pass(60_000);
    expect(job('train')).toMatchObject({ phase: 'Running', attempt: 2 });
  });

  test('spares that run give way when their queue has shrunk', async () => {
    const { run, setQueue, pass, job, held, crash } = await start({ hasVolcano: true });
    await setQueue('small', { chips: 16 });
    await run('train', { queue: 'small', replicas: 2, spares: 2 });
    await pass(10_000);
    expect(held('train')).toHaveLength(4);
    await setQueue('small', { chips: 8 });
    crash('train', 1);
    await pass(60_000);
    expect(job('train')).toMatchObject({ phase: 'Running', attempt: 2, retriesLeft: 2 });
  });

  /** Admitted, and without pods, as one whose pods fit nowhere. The stand-in serves only the groups of such names. */
  const waitingGroup = (chips: number, phase: string) => ({
    metadata: { namespace: 'other', name: 'podgroup-waiting' },
    spec: { minMember: 1, queue: 'default', minResources: { [CHIP_RESOURCE]: String(chips) } },
    status: { phase },
  });
  const keptWaiting = (objects: Cluster['server']['objects'], chips: number, phase = 'Inqueue') => {
    const metadata = { namespace: 'other', name: 'waiting', annotations: { [GROUP]: 'podgroup-waiting' } };
    objects.create('pods', {
      metadata,
      spec: { schedulerName: 'volcano', schedulingGates: [{ name: 'held' }], containers: [] },
    });
    const group = objects.create('podgroups', waitingGroup(chips, phase));
    return () => objects.remove('podgroups', group);
  };

  test('a gang that Volcano leaves Pending gives up its chips and its group, and returns when the other has gone', async () => {
    const { run, submit, setQueue, until, pass, job, held, objects } = await start({ hasVolcano: true });
    await setQueue('team');
    const remove = keptWaiting(objects, 12);
    await submit('big', { queue: 'team', replicas: 4 });
    await run('small', { queue: 'team' });
    await submit('big', { queue: 'team', replicas: 3 });
    await pass(40_000);
    await until(() => job('big').queued && held('big').length === 0);
    await pass(500);
    expect(job('big')).toMatchObject({
      ...NEVER_STARTED,
      reason: expect.stringContaining('PodGroup Pending in queue team'),
    });
    expect(objects.get('podgroups', { namespace: 'default', name: 'pg-big' })).toBeUndefined();

    remove();
    await pass(500);
    expect(job('big').attempt).toBe(1);
  });

  test("a job beyond its queue's share is told so, and starts as soon as another queue asks for less", async () => {
    const { run, submit, setQueue, until, pass, job, objects } = await start({ hasVolcano: true });
    await setQueue('team');
    await run('first', { queue: 'team', replicas: 2 });
    const [surplus] = ['a', 'b'].map((name) =>
      objects.create('pods', {
        metadata: { namespace: 'other', name, annotations: { [GROUP]: 'podgroup-waiting' } },
        spec: {
          schedulerName: 'volcano',
          containers: [{ name: 'main', resources: { limits: { [CHIP_RESOURCE]: name === 'a' ? '8' : '4' } } }],
        },
      }),
    );
    const group = waitingGroup(0, 'Inqueue');
    objects.create('podgroups', { ...group, spec: { ...group.spec, minMember: 2 } });
    await submit('second', { queue: 'team' });
    await pass(60_000);
    await until(() => !job('second').queued);
    await until(() => job('second').queued);
    await pass(1000);
    expect(job('second').reason).toContain('its share by weight');

    objects.remove('pods', surplus);
    await pass(5000);
    expect(job('second').phase).toBe('Running');
  });

  test('nobody is preempted for chips that Volcano has set aside for a waiting group', async () => {
    const { run, runs, submit, setQueue, pass, job, objects } = await start({ hasVolcano: true });
    await setQueue('team');
    await run('low', { queue: 'team', replicas: 2 });
    const remove = keptWaiting(objects, 8);
    await submit('high', { queue: 'team', replicas: 4, priority: 1 });
    await pass(60_000);
    expect(job('low')).toMatchObject(UNTOUCHED);
    expect(job('high').reason).toContain('aside for groups that are Inqueue');
    remove();
    await runs('high');
  });

  test.each([
    [2, 'Inqueue'],
    [8, 'Pending'],
  ])('nobody is preempted for room of which a waiting group would take %i chips (%s)', async (chips, phase) => {
    const { run, runs, submit, pass, job, objects } = await start({ hasVolcano: true });
    await run('low', { replicas: 4 });
    const remove = keptWaiting(objects, chips, phase);
    await submit('high', { replicas: 4, priority: 1 });
    await pass(60_000);
    expect(job('low')).toMatchObject(UNTOUCHED);
    expect(job('high').reason).toContain(`would first give ${chips} ${CHIP_RESOURCE} to groups that wait`);
    remove();
    await runs('high');
  });

  test('spares give way to a job though a waiting group might get their chips', async () => {
    const { run, setQueue, pass, job, held, objects } = await start({ hasVolcano: true });
    await setQueue('team');
    await run('first', { queue: 'team', replicas: 2, spares: 2 });
    await pass(5000);
    expect(held('first')).toHaveLength(4);
    keptWaiting(objects, 2, 'Pending');
    expect(await run('second', { queue: 'team', replicas: 2 })).toMatchObject({ attempt: 1 });
    expect(job('first')).toMatchObject(UNTOUCHED);
  });

  test('nobody is preempted for room that waiting pods would take, though their group names no chips', async () => {
    const { run, submit, pass, job, objects } = await start({ hasVolcano: true });
    await run('low', { replicas: 4 });
    const containers = [{ name: 'main', resources: { limits: { [CHIP_RESOURCE]: '4' } } }];
    objects.create('pods', {
      metadata: { namespace: 'other', name: 'waiting', annotations: { [GROUP]: 'podgroup-waiting' } },
      spec: { schedulerName: 'volcano', containers },
    });
    objects.create('podgroups', waitingGroup(0, 'Inqueue'));
    await submit('high', { replicas: 4, priority: 1 });
    await pass(10_000);
    expect([job('low'), job('high')]).toMatchObject([UNTOUCHED, { reason: expect.stringContaining('first give 4') }]);
  });

  test.each([
    ['leaves it enough', 2, {}],
    ['is too large for its queue', 4, { chips: 4 }],
  ])('a job preempts beside a waiting group that %s', async (_, replicas, queue) => {
    const { run, setQueue, objects } = await start({ hasVolcano: true });
    await setQueue('team');
    await setQueue('default', queue);
    await run('low', { queue: 'team', replicas: 4 });
    keptWaiting(objects, 8, 'Pending');
    expect(await run('high', { queue: 'team', replicas, priority: 1 })).toMatchObject({ attempt: 1 });
  });

  test("a pool's pods follow its queue, each in a group that goes with it", async () => {
    const { apply, templateIn, setQueue, pass, held, statusOf, objects } = await start({ hasVolcano: true });
    const configure = async (queue: string) => {
      await apply('Pool', 'warm', {
        template: templateIn(queue),
        capacity: { bufferMin: 0, bufferMax: 4, poolMin: 2, poolMax: 2 },
      });
      await pass(60_000);
      return objects.list('podgroups').map(({ spec }) => spec?.queue);
    };
    expect(await configure('missing')).toEqual([]);
    expect(statusOf('Pool', 'warm').reason).toMatch(/^not admitted: .*missing/);
    expect(held('warm')).toEqual([]);
    expect(await configure('default')).toEqual(['default', 'default']);
    await setQueue('team');
    expect(await configure('team')).toEqual(['team', 'team']);
  });

  test("a job's group sets nothing aside against the replacement of its last unfinished rank", async () => {
    const { run, setQueue, until, pass, crash, job, cluster, objects } = await start({ hasVolcano: true });
    await setQueue('team', { chips: 8 });
    await run('train', { queue: 'team', replicas: 2, recovery: { restart: 'pod', widen: false } });
    [...cluster.liveProcesses].find(({ name }) => name.startsWith('train-1-'))!.finish();
    await pass(60_000);
    await setQueue('team', { chips: 8, state: 'Closed' });
    crash('train', 0);
    await until(() => job('train').queued && objects.list('podgroups').length === 0);
    await setQueue('team', { chips: 8 });
    await pass(120_000);
    expect(job('train').phase).toBe('Running');
    expect(objects.list('podgroups').map(({ metadata }) => metadata?.name)).toEqual([
      expect.stringMatching(/^pg-train-0-/),
    ]);
  });

  test('a failed pod that is kept for its log is no member of the group', async () => {
    const { run, pass, crash, objects } = await start({ hasVolcano: true });
    await run('train', { replicas: 2 });
    crash('train', 1);
    await pass(60_000);
    const phasesIn = (isMember: boolean) =>
      objects
        .list('pods')
        .flatMap(({ metadata, status }) =>
          (metadata?.annotations?.[GROUP] === 'pg-train') === isMember ? status?.phase : [],
        );
    expect(phasesIn(true)).toEqual(['Running', 'Running']);
    expect(phasesIn(false)).toContain('Failed');
  });
});

test("why does not advise more hosts when other people's pods are in the way", async () => {
  const { submit, pass, why, objects } = await start();
  const containers = [
    { name: 'main', command: commandOf(SERVER), resources: { limits: { [CHIP_RESOURCE]: String(CHIPS) } } },
  ];
  objects.create('pods', {
    metadata: { namespace: 'other', name: 'theirs' },
    spec: { nodeName: 'host-1', containers },
  });
  await pass(1000);
  await submit('train', { replicas: 4 });
  expect(why('train').queue.remedies[0]).toBe(
    'wait for room on host-1, held by pods that Muster did not place, which no priority preempts',
  );
});

test('why says what a placed job waits for', async () => {
  const { submit, templateIn, pass, why } = await start();
  await submit('train', { template: { ...templateIn(), podTemplate: { spec: { schedulerName: 'stopped' } } } });
  await pass(5000);
  expect(why('train').reason).toContain('waiting for the scheduler stopped');
});

test("a pool's pod that is restarted under its name has a group of its own, which goes with it", async () => {
  const { objects, apply, ask, pass, templateIn } = await start({ hasVolcano: true });
  const capacity = { bufferMin: 1, bufferMax: 1, poolMin: 0, poolMax: 1 };
  const idsOf = (plural: 'pods' | 'podgroups') =>
    objects.list(plural).map(({ metadata }) => metadata?.labels?.['muster.dev/pod-id']);
  apply('Pool', 'warm', { template: templateIn(), capacity, recycle: 'Restart' });
  apply('Claim', 'mine', { pool: 'warm' });
  await pass(10_000);
  const before = idsOf('pods');
  await ask(deleteResource({ kind: 'Claim', namespace: 'default', name: 'mine' }));
  await pass(10_000);
  expect(idsOf('pods')).not.toEqual(before);
  expect([idsOf('podgroups'), objects.list('pods')[0]?.status?.phase]).toEqual([idsOf('pods'), 'Running']);
  await ask(deleteResource({ kind: 'Pool', namespace: 'default', name: 'warm' }));
  await pass(10_000);
  expect(objects.list('podgroups')).toEqual([]);
});

test('pods that are adopted after a restore run on, though the cluster would refuse new ones', async () => {
  const { cluster, run, submit, ask, job, pass, until } = await start();
  const backup = cluster.store.load();
  await run('train');
  const [process] = cluster.liveProcesses;
  restore(cluster, backup);
  cluster.server.admission.policies.add(() => 'no new pods');
  await pass(5000);
  await submit('train');
  await until(() => job('train').admission?.refusal);
  await ask(adopt({ all: true }));
  await pass(10_000);
  expect([job('train').phase, process!.ending]).toEqual(['Running', null]);
});

test('a pod that was deleted before it had a node is no unknown pod, however long it lingers', async () => {
  const { submit, templateIn, ask, pass, createdFor, held, objects } = await start();
  await submit('train', { template: { ...templateIn(), podTemplate: { spec: { schedulerName: 'stopped' } } } });
  await pass(1000);
  await ask(deleteResource({ kind: 'Job', namespace: 'default', name: 'train' }));
  await pass(5000);
  const [{ metadata, spec }] = createdFor('train');
  const lingering = { deletionTimestamp: new Date(0), finalizers: ['example.com/hold'] };
  objects.create('pods', { metadata: { ...metadata, ...lingering }, spec });
  await pass(1000);
  expect([objects.list('pods').length, held('train')]).toEqual([1, []]);
});
