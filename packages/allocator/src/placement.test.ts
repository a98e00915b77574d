import { applyManifests } from '@muster/api';
import { describe, expect, it } from 'vitest';
import { job, Rig } from '../../../test/support/rigs/rig.mjs';

describe('placing a gang', () => {
  it('starts no pod until all fit, says why, and starts them once room appears', async () => {
    const rig = await Rig.start(['a', 'b']);
    await rig.submit('train', { replicas: 3 });
    expect(rig.job('train')).toMatchObject({ phase: 'Pending', attempt: 0, pods: [] });
    expect(rig.job('train').reason).toBe('waiting for room: 2 of 3 pods would fit (2 hosts with room)');
    expect(rig.agents.a.orders('start')).toEqual([]);

    await rig.addHost('c');
    expect(rig.job('train')).toMatchObject({ phase: 'Running', attempt: 1 });
    expect(rig.hostsOf('train')).toEqual(['a', 'b', 'c']);
  });

  it('fills the fullest host first, keeping whole hosts whole', async () => {
    const rig = await Rig.start(['a', 'b', 'c']);
    await rig.submit('five', { chips: 5 });
    await rig.submit('six', { chips: 6 });
    await rig.submit('two', { chips: 2 });
    await rig.submit('ones', { chips: 1, replicas: 3 });
    expect(rig.job('two').pods).toMatchObject([{ host: 'b', chips: [6, 7] }]);
    expect(rig.hostsOf('ones')).toEqual(['a', 'a', 'a']);
  });

  it('packs shares onto the fullest chip that has room, and never past a whole', async () => {
    const rig = await Rig.start({ a: { chips: 2 } });
    await rig.submit('half', { chips: 0.5 });
    await rig.submit('most', { chips: 0.7 });
    await rig.submit('tenths', { chips: 0.1, replicas: 8 });
    await rig.submit('crumb', { chips: 0.001 });
    expect(rig.job('tenths').pods.map(({ chips }) => chips[0])).toEqual([1, 1, 1, 0, 0, 0, 0, 0]);
    expect(rig.job('crumb').reason).toContain('1 host short of free chips');
  });

  it('does not give a whole-chip pod a chip that is partly taken', async () => {
    const rig = await Rig.start({ a: { chips: 2 } });
    await rig.submit('share', { chips: 0.25 });
    await rig.submit('pair', { chips: 2 });
    expect(rig.job('pair').phase).toBe('Pending');
  });

  it('honours CPU, memory, models and selectors, and counts the hosts that each rules out', async () => {
    const labels = { rack: 'r1' };
    const rig = await Rig.start({
      weak: { labels, cpu: 2 },
      small: { labels, memoryMiB: 1024 },
      older: { labels, model: '910A' },
      far: { labels: { rack: 'r2' } },
      bare: { labels, chips: 0 },
    });
    await rig.submit('picky', { chips: 1, cpu: '2500m', memory: '2Gi', chipModels: ['910b3'], hostSelector: labels });
    expect(rig.job('picky').reason).toBe(
      'waiting for room: 0 of 1 pod would fit (1 host not matching hostSelector, 1 host short of CPU, ' +
        '1 host short of memory, 1 host with other chip models, 1 host with too few chips); ' +
        'no host could ever give this pod 2 GiB of memory: the most that fits is 1 GiB',
    );
    await rig.addHost('right', { labels });
    expect(rig.hostsOf('picky')).toEqual(['right']);
  });

  it('counts the CPU of earlier pods, its own included', async () => {
    const rig = await Rig.start({ a: { cpu: 4 }, b: { cpu: 4 } });
    await rig.submit('first', { chips: 0, cpu: 1 });
    await rig.submit('second', { chips: 0, cpu: 2, replicas: 3 });
    expect(rig.hostsOf('second')).toEqual(['a', 'b', 'b']);
  });

  it("selects by the operator's labels over the agent's, and by host name", async () => {
    const rig = await Rig.start({ a: { labels: { tier: 'old' } }, b: { labels: { tier: 'old' } } });
    await rig.submit('new', { chips: 1, hostSelector: { tier: 'new' } });
    await rig.apply({ apiVersion: 'muster.dev/v1', kind: 'Host', metadata: { name: 'b', labels: { tier: 'new' } } });
    await rig.submit('pinned', { chips: 1, hostSelector: { 'muster.dev/host': 'a' } });
    expect([...rig.hostsOf('new'), ...rig.hostsOf('pinned')]).toEqual(['b', 'a']);
  });

  it('uses a chip with a warning, but none that is degraded, critical or unrecognised', async () => {
    const rig = await Rig.start({ a: { chips: 5 } });
    for (const [card, word] of ['Alarm', 'Critical', 'Smoking', 'Warning'].entries())
      await rig.setChip('a', card, word);
    await rig.submit('train', { chips: 2 });
    expect(rig.host('a').chips.map(({ health }) => health)).toEqual([
      'Degraded',
      'Unhealthy',
      'Degraded',
      'Healthy',
      'Healthy',
    ]);
    expect(rig.job('train').pods[0].chips).toEqual([3, 4]);
  });

  it('withholds a chip whose network is down from gangs only, and evicts nothing for it', async () => {
    const rig = await Rig.start({ a: { chips: 2 }, b: { chips: 1 } });
    await rig.submit('running', { chips: 1, hostSelector: { 'muster.dev/host': 'b' } });
    await rig.setChip('b', 0, { networkUp: false });
    await rig.setChip('a', 0, { networkUp: false });
    await rig.submit('gang', { chips: 1, replicas: 2 });
    await rig.submit('single', { chips: 2 });
    expect(rig.host('a').health).toBe('CardNetworkUnhealthy');
    expect(rig.job('running')).toMatchObject({ phase: 'Running', attempt: 1 });
    expect([rig.job('gang').phase, rig.job('single').phase]).toEqual(['Pending', 'Running']);
  });

  it('places nothing on a host that is disconnected or whose probe keeps failing, and evicts nothing', async () => {
    const rig = await Rig.start(['a', 'b']);
    await rig.submit('old', { chips: 4, replicas: 3 });
    rig.agents.a.disconnect();
    rig.agents.b.reportChips({ error: 'npu-smi hung' });
    await rig.submit('new', { chips: 1 });
    expect(rig.job('new').reason).toContain('1 host disconnected, 1 host without a chip reading');
    expect(rig.job('old')).toMatchObject({ phase: 'Running', attempt: 1 });
  });

  it('gives freed room to the highest priority, then to the oldest', async () => {
    const rig = await Rig.start(['a'], { preemption: false });
    for (const [name, priority] of [
      ['grant', 0],
      ['older', 0],
      ['newer', 0],
      ['urgent', 5],
    ])
      await rig.submit(name, { priority });
    const order = [];
    for (
      let running = 'grant';
      running;
      running = rig.list('Job').find(({ status }) => status.phase === 'Running')?.metadata.name
    ) {
      order.push(running);
      await rig.exit(running, 0, 0);
    }
    expect(order).toEqual(['grant', 'urgent', 'older', 'newer']);
  });

  it("keeps a waiting job's reason up to date", async () => {
    const rig = await Rig.start(['a']);
    await rig.submit('train', { replicas: 3 });
    await rig.addHost('b');
    await rig.pass(1100);
    expect(rig.job('train').reason).toContain('2 of 3 pods');
  });

  it('gives pods at one address different ports, and waits when they run out', async () => {
    const rig = await Rig.start(['a'], { podPorts: { first: 2000, last: 2005 } });
    await rig.submit('three', { chips: 0, replicas: 3 });
    await rig.submit('fourth', { chips: 0 });
    expect(new Set(rig.job('three').pods.map(({ port }) => port))).toEqual(new Set([2000, 2002, 2004]));
    expect(rig.job('fourth').reason).toBe('waiting for a free pod port on a');
  });

  it('is running only once every rank is ready, and has succeeded only once every rank has', async () => {
    const rig = await Rig.start(['a', 'b']);
    rig.agents.b.becomesReady = false;
    await rig.submit('train', { replicas: 2 });
    expect(rig.job('train').phase).toBe('Pending');
    rig.agents.b.update([...rig.agents.b.pods.keys()][0], { ready: true });
    await rig.exit('train', 0, 0);
    expect(rig.job('train').phase).toBe('Running');
    await rig.exit('train', 1, 0);
    expect(rig.job('train').phase).toBe('Succeeded');
    expect(rig.host('b').chips[0].allocated).toBe(0);
  });

  it('shows the placement in a dry run and keeps nothing', async () => {
    const rig = await Rig.start(['a']);
    const commits = rig.store.commits.length;
    const [{ resource }] = rig.plane.engine.dryRun(applyManifests([job('train')]));
    await rig.pass();
    expect(resource).toMatchObject({ status: { pods: [{ host: 'a' }] } });
    expect([rig.list('Job'), rig.agents.a.orders('start'), rig.store.commits.length]).toEqual([[], [], commits]);
    expect(rig.host('a').chips[0].allocated).toBe(0);
  });
});

describe("a pod's variables", () => {
  it('name its rank, its chips and where rank 0 is', async () => {
    const rig = await Rig.start(['a', 'b']);
    await rig.submit('train', {
      replicas: 2,
      env: { LOCAL_RANK: '7' },
    });
    const rendezvous = String(rig.job('train').pods[0].port + 1);
    expect(rig.agents.b.orders('start')[0].env).toMatchObject({
      MUSTER_JOB: 'train',
      MUSTER_RANK: '1',
      MUSTER_REPLICAS: '2',
      MUSTER_ATTEMPT: '1',
      MUSTER_HOST: 'b',
      MUSTER_CHIPS: '0,1,2,3,4,5,6,7',
      ASCEND_RT_VISIBLE_DEVICES: '0,1,2,3,4,5,6,7',
      RANK: '1',
      WORLD_SIZE: '2',
      LOCAL_RANK: '7',
      MASTER_ADDR: 'a.test',
      MASTER_PORT: rendezvous,
      JAX_COORDINATOR_ADDRESS: `a.test:${rendezvous}`,
    });
  });

  it("follow the driver's renumbering after a card drops, while Muster's ids stay", async () => {
    const rig = await Rig.start({ a: { chips: 3 } });
    const agent = rig.agents.a;
    agent.chips = agent.chips.slice(1).map((chip, logicId) => ({ ...chip, logicId }));
    agent.reportChips();
    await rig.submit('train', { chips: 2 });
    expect(rig.host('a').chips[0]).toMatchObject({
      id: 0,
      health: 'Unhealthy',
      reason: 'missing from the latest reading',
    });
    expect(agent.orders('start')[0].env).toMatchObject({ MUSTER_CHIPS: '1,2', ASCEND_RT_VISIBLE_DEVICES: '0,1' });
  });
});
