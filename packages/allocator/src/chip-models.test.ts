import { describe, expect, it } from 'vitest';
import { PoolRig } from '../../../test/support/rigs/pool-rig.mjs';
import { job, manifest } from '../../../test/support/rigs/rig.mjs';
import { explainJob } from './queue/why.ts';

const MODELS = { a: ['nvidia', 'A100'], h: ['nvidia', 'H100'], n: ['ascend', '910B3'] };

/** A host's first letter gives its chips. */
function optionsOf(name, more = {}) {
  const [vendor, model] = MODELS[name[0]];
  return { vendor, model, ...more };
}

function fleetOf(names, settings) {
  return PoolRig.start(Object.fromEntries(names.split(' ').map((name) => [name, optionsOf(name)])), settings);
}

const on = (host, spec) => ({ hostSelector: { 'muster.dev/host': host }, ...spec });
const lettersOf = (rig, name) =>
  rig
    .hostsOf(name)
    .map((host) => host[0])
    .join('');
const sparesOf = (rig) =>
  rig
    .list('Pod')
    .filter(({ spec, status }) => spec.owner.kind === 'Spares' && status.phase === 'Waiting')
    .map(({ status }) => status.host);

async function addHosts(rig, names) {
  for (const name of names.split(' ')) await rig.addHost(name, optionsOf(name));
}

async function failChip(rig, host) {
  await rig.drill(host, 0);
  await rig.pass(2000);
}

describe('a new gang', () => {
  it.each([[{}], [{ chipModels: ['a100', 'H100', '910b3'] }]])('gets one model (%o)', async (spec) => {
    const rig = await fleetOf('a1 h1 h2 n1');
    await rig.submit('train', { replicas: 2, ...spec });
    expect(rig.hostsOf('train')).toEqual(['h1', 'h2']);
  });

  it('waits rather than span models, and says so when submitted and when asked why', async () => {
    const rig = await fleetOf('h1 h2 n1');
    const why =
      'at most 2 of its 3 pods could ever run together: a gang gets one chip model, and the room is split among 910B3, H100';
    const [{ warnings }] = await rig.submit('train', { replicas: 3 });
    expect(warnings).toEqual([why]);
    expect(rig.job('train').reason).toBe(`waiting for room: 2 of 3 pods would fit (3 hosts with room); ${why}`);
    const { fleet } = rig.plane.engine;
    const world = { fleet, now: Date.now(), random: Math.random, settings: rig.settings };
    expect(explainJob(world, fleet.queuedJobs()[0]).queue.remedies).toEqual([
      `add, uncordon or bring back hosts that suit it: ${why}`,
      'ask for 2 replicas',
    ]);
    await addHosts(rig, 'h3');
    expect(lettersOf(rig, 'train')).toBe('hhh');
  });

  it('says that the free room is split, and reserves hosts of one model', async () => {
    const rig = await fleetOf('h1 h2 n1 n2', { reserveAfterMs: 0 });
    await rig.apply(job('big', on('h1')), job('small', on('n1', { chips: 1 })));
    await rig.submit('train', { replicas: 2 });
    expect(rig.job('train').reason).toMatch(/1 of 2 pods would fit.*the room is split among 910B3, H100/);
    expect(rig.plane.engine.fleet.queuedJobs()[0].reservedHosts).toEqual(['n1', 'n2']);
  });

  it('preempts within the model where that hurts least', async () => {
    const rig = await fleetOf('h1 h2 n1 n2');
    await rig.apply(job('dear', on('n1', { priority: 2 })), job('cheap', on('h1', { priority: 1 })));
    await rig.submit('train', { replicas: 2, priority: 5 });
    await rig.pass(1000);
    expect(lettersOf(rig, 'train')).toBe('hh');
    expect(rig.job('dear')).toMatchObject({ phase: 'Running', attempt: 1 });
  });

  it('takes the model that it packs best, and one that displaces no spare', async () => {
    const rig = await fleetOf('h1 n1');
    await rig.submit('most', on('h1', { chips: 6 }));
    await rig.submit('pair', { replicas: 2, chips: 1 });
    expect(rig.hostsOf('pair')).toEqual(['h1', 'h1']);

    await addHosts(rig, 'n2 n3 a1 a2');
    await rig.submit('covered', { chipModels: ['910B3'], spares: 1 });
    await rig.pass(2000);
    const spares = sparesOf(rig);
    await rig.submit('train', { replicas: 2 });
    expect([lettersOf(rig, 'train'), spares.length, sparesOf(rig)]).toEqual(['aa', 1, spares]);
  });

  it('gets one model on a host that has two', async () => {
    const rig = await fleetOf('h1');
    await rig.addHost('mixed', { vendor: 'nvidia', chips: 0 });
    const { h1, mixed } = rig.agents;
    mixed.chips = h1.chips.slice(0, 4).map((chip, at) => ({ ...chip, model: at % 2 ? 'H100' : 'A100' }));
    mixed.reportChips();
    await rig.submit('train', on('mixed', { replicas: 2, chips: 1 }));
    const [first, second] = rig.job('train').pods.map(({ chips }) => mixed.chips[chips[0]].model);
    expect(first).toBe(second);
  });

  it.each([true, false])('gets one model across its blocks (required: %s)', async (required) => {
    const racks = { h1: 'x', n1: 'x', h2: 'y', n2: 'z', n3: 'z' };
    const rig = await PoolRig.start(
      Object.fromEntries(Object.entries(racks).map(([name, rack]) => [name, optionsOf(name, { labels: { rack } })])),
    );
    const template = { command: ['train'], chips: 8 };
    await rig.apply(manifest('Job', 'train', { replicas: 2, template, topology: { domain: 'rack', required } }));
    expect(rig.hostsOf('train')).toEqual(['n2', 'n3']);
  });

  it('may span any hosts if it has no chips', async () => {
    const rig = await fleetOf('h1 n1');
    await rig.submit('feed', { replicas: 2, chips: 0, cpu: 64 });
    expect(rig.hostsOf('feed').sort()).toEqual(['h1', 'n1']);
  });
});

describe('a recovery', () => {
  it.each([1, 2])('of %i pods prefers the same model, then the same vendor, and else waits', async (replicas) => {
    const rig = await fleetOf(replicas === 1 ? 'h1' : 'h1 h2');
    await rig.submit('train', { replicas });
    await addHosts(rig, replicas === 1 ? 'a1 h3 n1 n2' : 'a1 a2 h3 n1 n2');
    await failChip(rig, 'h1');
    expect(lettersOf(rig, 'train')).toBe('h'.repeat(replicas));
    await failChip(rig, 'h3');
    expect(lettersOf(rig, 'train')).toBe('a'.repeat(replicas));
    await failChip(rig, 'a1');
    expect(rig.job('train')).toMatchObject({ phase: 'Recovering', attempt: 3 });
    expect(rig.job('train').reason).toContain('2 hosts with chips of another vendor than the nvidia');
  });

  it("of one rank keeps to the others' model", async () => {
    const rig = await fleetOf('h1 h2');
    await rig.submit('train', { replicas: 2, recovery: { restart: 'pod' } });
    await addHosts(rig, 'a1 a2');
    await failChip(rig, 'h2');
    expect(rig.job('train').reason).toContain("2 hosts with another chip model than the H100 of the job's other ranks");
    await addHosts(rig, 'h3');
    expect(rig.hostsOf('train')).toEqual(['h1', 'h3']);
  });

  it.each([false, true])('keeps the vendor when its hosts are gone (stored without it: %s)', async (isOld) => {
    const rig = await fleetOf('h1');
    await rig.submit('train');
    if (isOld) {
      const { chipModel: _model, ...after } = rig.store.load().jobs[0];
      rig.store.commit(rig.store.load().revision, [{ table: 'jobs', id: after.id, after }]);
      await rig.restartAndReconnect();
    }
    await rig.delete('Host', 'h1');
    delete rig.agents.h1;
    await rig.pass(12_000);
    await rig.submit('behind');
    await rig.restartAndReconnect();
    await addHosts(rig, 'n1');
    // Its refusal is not taken for that of a job that only looks the same.
    expect(rig.hostsOf('behind')).toEqual(['n1']);
    await rig.pass(12_000);
    expect(rig.job('train').reason).toContain('no host has nvidia chips for it, and a job keeps to the vendor');
    await addHosts(rig, 'a1');
    expect(rig.hostsOf('train')).toEqual(['a1']);
  });

  it("has spares only of its ranks' model, also after it has changed model", async () => {
    const rig = await fleetOf('h1 h2');
    await rig.submit('train', { replicas: 2, spares: 1 });
    await addHosts(rig, 'a1 a2 a3 n1');
    await rig.pass(2000);
    expect(sparesOf(rig)).toEqual([]);
    await addHosts(rig, 'h3');
    expect(sparesOf(rig)).toEqual(['h3']);

    for (const host of ['h1', 'h2']) rig.agents[host].chips[0].reportedHealth = 'Critical';
    for (const host of ['h1', 'h2']) rig.agents[host].reportChips();
    await rig.pass(5000);
    expect([lettersOf(rig, 'train'), sparesOf(rig)]).toEqual(['aa', ['a3']]);
  });

  it("of a lone pod has a spare of its own model if it can, and else of its vendor's", async () => {
    const rig = await fleetOf('h1');
    await rig.submit('train');
    await addHosts(rig, 'a1 h2 n1');
    await rig.submit('train', { spares: 1 });
    await rig.pass(2000);
    expect(sparesOf(rig)).toEqual(['h2']);
    await rig.submit('train', { spares: 3 });
    await rig.pass(2000);
    expect(sparesOf(rig).sort()).toEqual(['a1', 'h2']);
  });
});

it.each([
  ['warns when only another vendor has room to spare', 'h1 h2 n1', 1],
  ['does not when a restart could take another model', 'h1 h2 a1 a2', 0],
])('submitting a gang %s', async (_, hosts, amount) => {
  const rig = await fleetOf(hosts);
  const [{ warnings }] = await rig.submit('train', { replicas: 2 });
  expect(warnings).toEqual(Array(amount).fill(expect.stringContaining('no host could replace a rank')));
});
