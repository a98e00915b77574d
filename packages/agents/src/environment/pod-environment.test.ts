import { describe, expect, it } from 'vitest';
import { job, Rig, ScriptedAgent } from '../../../../test/support/rigs/rig.mjs';

async function start(vendor = 'ascend', facts = {}) {
  const rig = await Rig.start([]);
  for (const name of ['a', 'b', 'c']) {
    const agent = (rig.agents[name] = new ScriptedAgent(rig, name, { chips: 2 }));
    Object.assign(agent.facts, facts);
    for (const chip of agent.chips) chip.vendor = vendor;
    await rig.addHost(name);
  }
  return rig;
}

async function secondPodOf(rig: Rig, spec: object) {
  await rig.submit('train', { replicas: 2, chips: 2, ...spec });
  return rig.agents[rig.hostsOf('train')[1]].orders('start')[0].env;
}

const nodes = {
  ...{ MUSTER_RANK: '1', NODE_RANK: '1', GROUP_RANK: '1', CROSS_RANK: '1', PET_NODE_RANK: '1' },
  ...{ MUSTER_REPLICAS: '2', NNODES: '2', GROUP_WORLD_SIZE: '2', CROSS_SIZE: '2', PET_NNODES: '2' },
  ...{ NPROC_PER_NODE: '2', PET_NPROC_PER_NODE: '2', LOCAL_RANK: '0' },
};

describe.each(['ascend', 'nvidia', 'tpu'])('on %s chips', (vendor) => {
  it('a pod is one process', async () => {
    const env = await secondPodOf(await start(vendor), {});
    const sizes = { WORLD_SIZE: '2', JAX_NUM_PROCESSES: '2', LOCAL_WORLD_SIZE: '1' };
    expect(env).toMatchObject({ ...nodes, ...sizes, RANK: '1', JAX_PROCESS_ID: '1' });
    for (const name of ['LOCAL_SIZE', 'TORCHELASTIC_RUN_ID', 'PET_RDZV_ENDPOINT']) expect(env).not.toHaveProperty(name);
  });

  it('or one for each chip', async () => {
    const env = await secondPodOf(await start(vendor), { processes: 'perChip' });
    const sizes = { WORLD_SIZE: '4', JAX_NUM_PROCESSES: '4', LOCAL_WORLD_SIZE: '2', LOCAL_SIZE: '2' };
    expect(env).toMatchObject({ ...nodes, ...sizes, RANK: '2', JAX_PROCESS_ID: '2' });
  });
});

it('gives torchrun what the job has set under the usual names', async () => {
  const env = await secondPodOf(await start(), { env: { NPROC_PER_NODE: '1', MASTER_PORT: '12998' } });
  expect(env).toMatchObject({ PET_NPROC_PER_NODE: '1', PET_MASTER_PORT: '12998', PET_MASTER_ADDR: env.MASTER_ADDR });
});

it.each([
  [['torchrun', '--standalone', '--nproc_per_node', '2', 'train.py']],
  [['sh', '-c', 'uv run torchrun --standalone train.py']],
])('refuses %j on two pods, which would each wait for the other', async (command) => {
  const rig = await start();
  await expect(async () => rig.submit('two', { replicas: 2, chips: 1, command })).rejects.toThrow(/--standalone/);
  await rig.submit('one', { chips: 1, command });
  await rig.submit('apart', { replicas: 2, chips: 1, command: ['torchrun', '--standalone', '--nnodes=1', 'train.py'] });
  await rig.submit('own', { replicas: 2, chips: 1, command: ['torchrun', 'train.py', '--standalone'] });
  expect(['one', 'apart', 'own'].map((name) => rig.job(name).phase)).toEqual(['Running', 'Running', 'Running']);
});

it('gives torchrun the grace in whole seconds', async () => {
  const env = await secondPodOf(await start(), { recovery: { graceSeconds: 90.5 } });
  expect(env.TORCH_ELASTIC_SHUTDOWN_TIMEOUT).toBe('91');
});

it('gives a rendezvous endpoint to a launcher that ignores MASTER_PORT, unless the job names its own master', async () => {
  const command = ['accelerate', 'launch', 'train.py'];
  const env = await secondPodOf(await start(), { command });
  expect(env.PET_RDZV_ENDPOINT).toBe(`${env.MASTER_ADDR}:${env.MASTER_PORT}`);
  const own = await secondPodOf(await start(), { command, env: { PET_MASTER_ADDR: 'elsewhere.test' } });
  expect(own).not.toHaveProperty('PET_RDZV_ENDPOINT');
});

it("leaves the host's GPU numbers out of a container", async () => {
  const containers = { engine: 'docker', version: '1', allowedMounts: [] };
  const plain = await secondPodOf(await start('nvidia'), {});
  expect(plain).toMatchObject({ CUDA_VISIBLE_DEVICES: '0,1', CUDA_DEVICE_ORDER: 'PCI_BUS_ID' });
  const contained = await secondPodOf(await start('nvidia', { containers }), { image: 'trainer' });
  expect(contained).not.toHaveProperty('CUDA_VISIBLE_DEVICES');
});

it('runs a stored job whose env names what Muster sets', async () => {
  const rig = await start();
  const stored = job('train', { chips: 2 });
  stored.spec.template.env = { MUSTER_RANK: 'x', ASCEND_RT_VISIBLE_DEVICES: '9' };
  await rig.apply(stored);
  await rig.restartAndReconnect();
  await rig.exit('train', 0, 1);
  expect(rig.job('train')).toMatchObject({ phase: 'Running', attempt: 2 });
  const { env } = rig.agents[rig.hostsOf('train')[0]].orders('start').at(-1);
  expect(env).toMatchObject({ MUSTER_RANK: '0', ASCEND_RT_VISIBLE_DEVICES: '0,1' });
});

describe("the pod's interface", () => {
  it('is named exactly, unless the job names one', async () => {
    const env = await secondPodOf(await start('ascend', { interface: 'eth1' }), { env: { GLOO_SOCKET_IFNAME: 'ib0' } });
    expect(env).toMatchObject({ GLOO_SOCKET_IFNAME: 'ib0', NCCL_SOCKET_IFNAME: '=eth1', HCCL_SOCKET_IFNAME: '=eth1' });
    expect(env).not.toHaveProperty('HCCL_IF_IP');
  });

  it('is left to the libraries when no interface carries the address', async () => {
    expect(Object.keys(await secondPodOf(await start(), {})).join()).not.toContain('IFNAME');
  });

  it('reaches a spare before its setup, and is not in the assignment that follows', async () => {
    const rig = await start('ascend', { interface: 'eth1' });
    await secondPodOf(rig, { spares: 1 });
    await rig.pass(2000);
    const spare = rig.agents[rig.job('train').spares[0].host];
    await rig.drill(rig.hostsOf('train')[1], 0);
    await rig.pass(1000);
    expect(spare.orders('start')[0].env.GLOO_SOCKET_IFNAME).toBe('eth1');
    expect(spare.orders('assign')[0].env).toHaveProperty('NODE_RANK', '1');
    expect(spare.orders('assign')[0].env).not.toHaveProperty('GLOO_SOCKET_IFNAME');
  });
});
