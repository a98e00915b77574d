import { applyManifests } from '@muster/api';
import { newPod, put } from '@muster/fleet';
import { describe, expect, it, vi } from 'vitest';
import { job, Rig } from '../../../test/support/rigs/rig.mjs';

describe('the writer', () => {
  it('commits requests that arrive together, and their placement, in one transaction', async () => {
    const rig = await Rig.start(['a']);
    const from = rig.store.commits.length;
    await Promise.all([
      ...['x', 'y', 'z'].map((name) => rig.plane.engine.request(applyManifests([job(name, { chips: 1 })]))),
      rig.pass(),
    ]);
    expect(rig.store.commits[from].map(({ table }) => table)).toEqual(['jobs', 'jobs', 'jobs', 'pods', 'pods', 'pods']);
  });

  it('refuses one bad request without failing the others in its batch', async () => {
    const rig = await Rig.start(['a']);
    const bad = rig.plane.engine
      .request(applyManifests([job('x'), job('twice'), job('twice')]))
      .catch((error) => error);
    await rig.submit('good');
    expect((await bad).problems).toEqual([
      { path: ['items', 2, 'metadata', 'name'], message: 'Job default/twice appears twice' },
    ]);
    expect(rig.list('Job').map(({ metadata }) => metadata.name)).toEqual(['good']);
  });

  it('undoes a batch that fails to commit: nothing is sent or shown, and its requests fail', async () => {
    const rig = await Rig.start(['a']);
    const listener = vi.fn();
    rig.plane.engine.onCommit(listener);
    rig.store.failing = true;
    await expect(rig.submit('train')).rejects.toMatchObject({
      code: 'unavailable',
      message: expect.stringContaining('disk is full'),
    });
    await rig.pass(3000);
    expect([rig.list('Job'), rig.agents.a.orders('start'), rig.host('a').chips[0].allocated]).toEqual([[], [], 0]);
    expect(listener).not.toHaveBeenCalled();
  });

  it('keeps facts through failed commits, and lets the agent forget an exit only once it is stored', async () => {
    const rig = await Rig.start(['a']);
    await rig.submit('train');
    rig.store.failing = true;
    await rig.exit('train', 0, 0);
    await rig.pass(2500);
    expect([rig.job('train').phase, rig.agents.a.orders('forget')]).toEqual(['Running', []]);
    rig.store.failing = false;
    await rig.pass(1100);
    expect([rig.job('train').phase, rig.agents.a.orders('forget').length, rig.plane.engine.commitError]).toEqual([
      'Succeeded',
      1,
      null,
    ]);
  });

  it('grants a freed chip only after the commit that frees it', async () => {
    const rig = await Rig.start(['a']);
    await rig.submit('first');
    await rig.submit('second');
    const from = rig.store.commits.length;
    await rig.exit('first', 0, 0);
    const holders = rig.store.commits
      .slice(from, from + 2)
      .map((changes) => changes.filter(({ table }) => table === 'pods'));
    expect(holders).toMatchObject([[{ after: { holding: false } }], [{ after: { owner: { name: 'second' } } }]]);
  });

  it('refuses a plan that would over-commit a chip', async () => {
    const rig = await Rig.start(['a']);
    await rig.submit('train');
    const [pod] = rig.plane.engine.fleet.pods.values();
    const twin = newPod({ ...pod, id: 'twin', rank: 1 }, { host: 'a', address: 'a', createdAt: 0, placement: '' });
    await expect(rig.request(() => ({ plan: [put('pods', twin)], reply() {} }))).rejects.toThrow(
      'chip 0 of a is over-committed',
    );
    expect(rig.list('Pod')).toHaveLength(1);
  });

  it("leaves the packer's weights as they were after a dry run, however large", async () => {
    const rig = await Rig.start(['a']);
    await rig.submit('train', { chips: 1 });
    const { engine } = rig.plane;
    const before = engine.fleet.mix.current();
    engine.dryRun(applyManifests(Array.from({ length: 50 }, (_, index) => job(`trial-${index}`, { chips: 4 }))));
    expect(engine.fleet.mix.current()).toBe(before);
    await rig.submit('real', { chips: 4 });
    expect(engine.fleet.mix.current().pods).toHaveLength(2);
  });

  it('writes nothing while the fleet is idle, a waiting job included', async () => {
    const rig = await Rig.start(['a']);
    await rig.apply(job('running'), job('waiting'));
    await rig.pass(2000);
    // By then it has reserved its host.
    await rig.pass(6000);
    const commits = rig.store.commits.length;
    rig.agents.a.reportChips();
    await rig.pass(600_000);
    expect(rig.store.commits).toHaveLength(commits);
  });

  it('carries a recovery, its clock, its charge and its history across a restart', async () => {
    const rig = await Rig.start(['a', 'b', 'c']);
    await rig.submit('train', { replicas: 2 });
    rig.agents.b.diesOn = ['SIGKILL'];
    await rig.exit('train', 0, 9, { logTail: 'boom' });
    await rig.pass(20_000);
    rig.restart();
    for (const agent of Object.values(rig.agents)) agent.connect();
    await rig.pass(9000);
    expect(rig.job('train').phase).toBe('Recovering');
    await rig.pass(1100);
    expect(rig.job('train')).toMatchObject({ phase: 'Running', attempt: 2, retriesLeft: 2 });
    expect(rig.hostsOf('train')).toEqual(['c', 'b']);
    expect(rig.incidents('train')).toMatchObject([{ charge: 'Spent', faults: [{ logTail: 'boom' }] }]);
  });
});

describe('applying a job again', () => {
  it('changes anything before it is placed, and only what running pods do not depend on afterwards', async () => {
    const rig = await Rig.start(['a']);
    await rig.submit('train', { chips: 16 });
    expect(await rig.submit('train')).toMatchObject([{ outcome: 'configured', resource: { status: { attempt: 1 } } }]);
    expect(await rig.submit('train')).toMatchObject([{ outcome: 'unchanged' }]);
    expect(await rig.submit('train', { priority: 1 })).toMatchObject([{ outcome: 'configured' }]);
    await expect(rig.submit('train', { chips: 4 })).rejects.toThrow('spec.template: cannot change');
  });
});

it('lets an agent keep an exit that a later hello in the same commit has made an unknown pod of', async () => {
  const rig = await Rig.start(['a']);
  await rig.submit('train');
  const agent = rig.agents.a;
  const [[id, pod]] = agent.pods;
  await rig.delete('Job', 'train');
  expect(rig.plane.engine.fleet.pods.size).toBe(0);
  // As if the order to forget it had been lost.
  agent.pods.set(id, pod);
  agent.disconnect();
  await rig.pass();
  rig.store.failing = true;
  agent.connect();
  await rig.pass();
  const repeat = vi.spyOn(agent, 'update').mockImplementation(() => {});
  rig.store.failing = false;
  agent.connect();
  await rig.pass();
  expect([rig.plane.engine.fleet.pods.get(id).kind, agent.pods.has(id)]).toEqual(['unknown', true]);
  repeat.mockRestore();
  agent.update(id, {});
  await rig.pass();
  expect([rig.plane.engine.fleet.pods.size, agent.pods.size]).toEqual([0, 0]);
});
