import { describe, expect, it } from 'vitest';
import { Rig } from '../../../../test/support/rigs/rig.mjs';

async function start(hosts, factsOf) {
  const rig = await Rig.start(Object.fromEntries(hosts.map((name) => [name, { chips: 2 }])));
  for (const [at, host] of hosts.entries()) {
    for (const card of [0, 1]) await rig.setChip(host, card, { physicalId: card + 4, ...factsOf(at, card) });
  }
  return rig;
}

const withAddresses = (host, card) => ({ deviceIp: `192.0.2.${host * 10 + card}` });
const tableOn = (rig, host) => JSON.parse(rig.agents[host].orders('peers').at(-1).rankTable ?? 'null');

describe('an Ascend job', () => {
  it('gets a rank table of strings, with one server for each pod', async () => {
    const rig = await start(['a', 'b'], withAddresses);
    await rig.submit('train', { replicas: 2, chips: 2 });
    const server = (host, rank) => ({
      server_id: `${host}-${rank}`,
      host_ip: `${host}.test`,
      container_ip: `${host}.test`,
      device: [0, 1].map((card) => ({
        device_id: `${card + 4}`,
        device_ip: `192.0.2.${(host === 'a' ? 0 : 10) + card}`,
        rank_id: `${rank * 2 + card}`,
      })),
    });
    const server_list = rig.hostsOf('train').map(server);
    expect(tableOn(rig, 'a')).toEqual({ status: 'completed', version: '1.0', server_count: '2', server_list });
  });

  it('gets the variables of its vendor, while RANK and WORLD_SIZE count pods', async () => {
    const rig = await start(['a', 'b'], withAddresses);
    await rig.submit('train', { replicas: 2, chips: 2 });
    const [first, second] = rig.hostsOf('train');
    const { env } = rig.agents[second].orders('start')[0];
    expect(env).toMatchObject({
      RANK: '1',
      WORLD_SIZE: '2',
      ASCEND_VISIBLE_DEVICES: '4,5',
      ASCEND_RT_VISIBLE_DEVICES: '0,1',
      MINDX_TASK_ID: rig.get('Job', 'train').metadata.uid,
      REPLICA_TYPE: 'worker',
      HCCL_LOGIC_SUPERPOD_ID: '0',
      LOCAL_WORLD_SIZE: '1',
      LOCAL_RANK: '0',
      MS_SCHED_HOST: `${first}.test`,
      MS_SCHED_PORT: env.MASTER_PORT,
      MS_ROLE: 'MS_WORKER',
      MS_NODE_RANK: '1',
      MS_WORKER_NUM: '4',
      MS_LOCAL_WORKER: '2',
      MS_SERVER_NUM: '0',
      NPU_POD: 'true',
    });
  });

  it('has its table rewritten on the surviving hosts when a rank moves', async () => {
    const rig = await start(['a', 'b', 'c'], withAddresses);
    await rig.submit('train', { replicas: 2, chips: 2, recovery: { restart: 'pod' } });
    const [first, second] = rig.hostsOf('train');
    await rig.drill(second, 0);
    const moved = rig.hostsOf('train')[1];
    expect(moved).not.toBe(second);
    expect(tableOn(rig, first).server_list.map(({ host_ip }) => host_ip)).toEqual([`${first}.test`, `${moved}.test`]);
  });

  it('gets no table while a chip has no address', async () => {
    const rig = await start(['a', 'b'], (host, card) => (host === 0 ? withAddresses(host, card) : {}));
    await rig.submit('train', { replicas: 2, chips: 2 });
    expect(tableOn(rig, 'a')).toBeNull();
  });

  it('needs no addresses within one super-pod', async () => {
    const one = await start(['a', 'b'], (host, card) => ({ superPod: { id: 7, deviceId: host * 100 + card } }));
    await one.submit('train', { replicas: 2, chips: 2 });
    expect(tableOn(one, 'a')).toMatchObject({ version: '1.2', super_pod_list: [{ super_pod_id: '0' }] });
    expect(
      tableOn(one, 'a')
        .server_list.flatMap(({ device }) => device.map((each) => each.super_device_id))
        .sort(),
    ).toEqual(['0', '1', '100', '101']);
  });
});

describe('a job on Ascend 950s', () => {
  const layer = (at, address, more = {}) => ({
    layer: at,
    addresses: [{ type: at < 2 ? 'EID' : 'IPV4', address, ports: ['1/8'], plane: '1' }],
    ...more,
  });
  const level = (at, id, address) => ({
    net_layer: at,
    net_instance_id: id,
    net_type: at === 0 ? 'TOPO_FILE_DESC' : 'CLOS',
    net_attr: '',
    rank_addr_list: [{ addr_type: at < 2 ? 'EID' : 'IPV4', addr: address, ports: ['1/8'], plane_id: '1' }],
  });
  async function tableWith(layersOf) {
    const rig = await Rig.start({ a: { chips: 2, model: 'Ascend950PR' }, b: { chips: 2, model: 'Ascend950PR' } });
    for (const host of ['a', 'b']) {
      for (const card of [0, 1])
        await rig.setChip(host, card, { physicalId: card + 4, networkLayers: layersOf(host, card) });
    }
    await rig.submit('train', { replicas: 2, chips: 2 });
    return { table: tableOn(rig, 'a'), hosts: rig.hostsOf('train') };
  }

  it('gets version 2.0, with a rank of numbers for each chip', async () => {
    const { table, hosts } = await tableWith((host, card) => [
      layer(0, `mesh-${host}${card}`),
      layer(1, `up-${host}${card}`, { instance: '7' }),
      layer(2, `10.0.0.${card}`),
    ]);
    const rank_list = hosts.flatMap((host, pod) =>
      [0, 1].map((card) => ({
        rank_id: pod * 2 + card,
        local_id: card + 4,
        device_id: card + 4,
        level_list: [
          level(0, `${host}.test`, `mesh-${host}${card}`),
          level(1, '7', `up-${host}${card}`),
          level(2, 'CLUSTER1', `10.0.0.${card}`),
        ],
      })),
    );
    expect(table).toEqual({ status: 'completed', version: '2.0', rank_list, rank_count: 4 });
  });

  it('goes by RoCE in place of UB over Ethernet if any chip has it', async () => {
    const { table } = await tableWith((_host, card) => [layer(2, '10.0.0.1'), ...(card ? [layer(3, '10.9.0.1')] : [])]);
    const roce = level(3, 'CLUSTER1', '10.9.0.1');
    expect(table.rank_list.slice(0, 2).map(({ level_list }) => level_list)).toEqual([
      [{ ...roce, rank_addr_list: [] }],
      [roce],
    ]);
  });

  it("gets none while a chip's addresses have not been read", async () => {
    expect((await tableWith((host) => (host === 'a' ? [] : undefined))).table).toBeNull();
  });
});
