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
