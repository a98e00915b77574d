import { describe, expect, it } from 'vitest';
import { PoolRig } from '../../../test/support/rigs/pool-rig.mjs';

const machine = (id) => ({ bootId: id, loopbackId: `${id} net` });
const local = (id, facts) => ({ facts: { ...machine(id), address: '127.0.0.1', interface: 'lo', ...facts } });
const remote = (number, facts) => ({ facts: { ...machine(`m${number}`), address: `192.0.2.${number}`, ...facts } });
const BRIDGE = { address: '172.17.0.1', interface: 'docker0' };
const HEAD = local('m1', { otherAddresses: [BRIDGE, { address: '192.0.2.1', interface: 'eth0' }] });
const DIALS_HEAD = { coordinatorAddress: '192.0.2.1' };

const masterOf = (rig, host) => rig.agents[host].orders('start').at(-1).env.MASTER_ADDR;
const peersOf = (rig, host) =>
  rig.agents[host]
    .orders('peers')
    .at(-1)
    .peers.map(({ address }) => address);

async function move(rig, host, address) {
  rig.agents[host].facts.address = address;
  rig.agents[host].connect();
  await rig.pass();
}

describe('a host that joined by loopback', () => {
  it.each([
    ['first', { head: HEAD, worker: remote(2, DIALS_HEAD) }],
    ['last', { worker: remote(2, DIALS_HEAD), head: HEAD }],
  ])('gets the address at which the others reach the coordinator, if it joins %s', async (_, hosts) => {
    const rig = await PoolRig.start(hosts);
    await rig.submit('train', { replicas: 2 });
    expect(masterOf(rig, 'worker')).toBe('192.0.2.1');
    await rig.delete('Host', 'worker');
    delete rig.agents.worker;
    await rig.restartAndReconnect();
    expect(rig.plane.engine.fleet.hosts.get('head').facts).toMatchObject({ address: '192.0.2.1', interface: 'eth0' });
  });

  it('keeps a gang that met on loopback there', async () => {
    const rig = await PoolRig.start({ head: HEAD });
    await rig.submit('train', { replicas: 2, chips: 4, recovery: { restart: 'pod' } });
    await rig.addHost('worker', remote(2, DIALS_HEAD));
    await rig.setChip('head', 7, 'Critical');
    await rig.pass(2000);
    expect(rig.host('head').address).toBe('192.0.2.1');
    expect(rig.agents.worker.orders('start')).toEqual([]);
    expect(rig.job('train').reason).toContain('1 host that cannot reach the loopback address of the other ranks');
  });

  it('does not take an address that another machine has too', async () => {
    const rig = await PoolRig.start({
      head: HEAD,
      tunnelled: local('m3', { otherAddresses: [BRIDGE] }),
      boxed: remote(2, { coordinatorAddress: BRIDGE.address }),
    });
    expect(['head', 'tunnelled'].map((name) => rig.host(name).address)).toEqual(['127.0.0.1', '127.0.0.1']);
  });

  it.each([
    ['a host with a real address', remote(2)],
    ['another machine on loopback', local('m2')],
    ['another network namespace', local('m1', { loopbackId: 'm1 other' })],
  ])('is otherwise not ganged with %s, and the reason names --address', async (_, other) => {
    const rig = await PoolRig.start({ head: local('m1'), other });
    const [{ warnings }] = await rig.submit('train', { replicas: 2 });
    expect(rig.job('train').pods).toEqual([]);
    for (const text of [warnings[0], rig.job('train').reason]) expect(text).toMatch(/cannot reach head.*--address/);
    await rig.submit('small', { replicas: 2, chips: 4 });
    expect(new Set(rig.hostsOf('small')).size).toBe(1);
  });

  it.each([[{}], [{ loopbackId: undefined }], [{ address: '192.0.2.1' }]])(
    'is ganged with the agents of its own machine (%o)',
    async (facts) => {
      const rig = await PoolRig.start({ a: local('m1'), b: remote(2), c: local('m1', facts) });
      await rig.submit('busy', { hostSelector: { 'muster.dev/host': 'b' } });
      await rig.submit('train', { replicas: 2 });
      expect(rig.hostsOf('train')).toEqual(['a', 'c']);
    },
  );

  it('gets neither a rank nor a spare of a gang that runs elsewhere', async () => {
    const rig = await PoolRig.start({ a: remote(2), b: remote(3), head: local('m1') });
    await rig.submit('train', { replicas: 2, spares: 1, recovery: { restart: 'pod' } });
    await rig.pass(2000);
    await rig.setChip('b', 0, 'Critical');
    await rig.pass(2000);
    expect(rig.agents.head.orders('start')).toEqual([]);
    expect(rig.job('train').reason).toMatch(/1 host with a loopback address .*--address/);
  });
});

describe('a host whose address changes', () => {
  it('ends no running rank, and all hear of it, one that was away too', async () => {
    const rig = await PoolRig.start({ a: remote(1), b: remote(2), c: remote(3) });
    await rig.submit('train', { replicas: 3, recovery: { restart: 'pod' } });
    rig.agents.c.disconnect();
    await move(rig, 'a', '192.0.2.9');
    rig.agents.c.connect();
    await rig.pass();
    const addresses = ['192.0.2.9', '192.0.2.2', '192.0.2.3'];
    expect(['a', 'b', 'c'].map((host) => peersOf(rig, host))).toEqual([addresses, addresses, addresses]);
    expect(rig.job('train')).toMatchObject({ attempt: 1, pods: addresses.map((address) => ({ address })) });

    await rig.exit('train', 1, 1);
    await rig.pass(2000);
    expect([rig.job('train').attempt, masterOf(rig, rig.hostsOf('train')[1])]).toEqual([2, '192.0.2.9']);
  });

  it('has its spare started afresh, which takes over at the new one', async () => {
    const rig = await PoolRig.start({ a: remote(1), b: remote(2), c: remote(3) });
    await rig.submit('train', { replicas: 2, spares: 1 });
    await rig.pass(2000);
    await move(rig, 'c', '192.0.2.9');
    expect(rig.agents.c.orders('start')).toHaveLength(2);
    await rig.setChip('a', 0, 'Critical');
    await rig.pass(2000);
    expect(rig.agents.c.orders('assign').at(-1).env.MASTER_ADDR).toBe('192.0.2.9');
    expect(masterOf(rig, 'b')).toBe('192.0.2.9');
  });

  it('starts the gang again, for free, if the others were told where rank 0 would be', async () => {
    const rig = await PoolRig.start({ a: remote(1), b: remote(2) });
    rig.agents.a.goSilent();
    await rig.submit('train', { replicas: 2 });
    expect(masterOf(rig, 'b')).toBe('192.0.2.1');
    const { retriesLeft } = rig.job('train');
    await move(rig, 'a', '192.0.2.9');
    await rig.pass(2000);
    expect(rig.job('train')).toMatchObject({ phase: 'Running', attempt: 2, retriesLeft });
    expect(masterOf(rig, 'b')).toBe(rig.job('train').pods[0].address);
    expect(peersOf(rig, 'b')).toContain('192.0.2.9');
  });

  it('does not send ranks elsewhere to its loopback', async () => {
    const rig = await PoolRig.start({ a: remote(1), b: remote(2) });
    await rig.submit('train', { replicas: 2 });
    await move(rig, 'a', '127.0.0.1');
    expect(peersOf(rig, 'b')).toEqual(['192.0.2.1', '192.0.2.2']);
  });
});
