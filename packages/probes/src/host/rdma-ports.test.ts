import { HOUR_MS, hostConditionSchema } from '@muster/model';
import { expect, test } from 'vitest';
import { TestMachine } from '../test-machine.ts';
import { examineRdma } from './rdma-findings.ts';
import { RdmaPorts } from './rdma-ports.ts';

const UP = { state: '4: ACTIVE', phys_state: '5: LinkUp', rate: '400 Gb/sec (4X NDR)', 'counters/link_downed': '7' };
const DOWN = { state: '1: DOWN', phys_state: '2: Polling', rate: '10 Gb/sec (4X SDR)' };
const PCI = 'sys/bus/pci/devices/0000:4b:00.0';

class Fabric extends TestMachine {
  ports = this.start();

  start(options?: { readOnly: boolean }): RdmaPorts {
    return new RdmaPorts(this, this.path('memory'), options);
  }

  plug(adapter: string, address: string, files: Record<string, string>): void {
    this.pciDevice(address, { vendor: '0x15b3' });
    this.link(`sys/class/infiniband/${adapter}/device`, `../../../bus/pci/devices/${address}`);
    this.set(adapter, files);
  }

  set(adapter: string, files: Record<string, string>): void {
    for (const [name, text] of Object.entries(files))
      this.write(`sys/class/infiniband/${adapter}/ports/1/${name}`, `${text}\n`);
  }

  async says(): Promise<string[]> {
    const conditions = hostConditionSchema.array().parse(await this.ports.run());
    return conditions.map(
      ({ severity, message, blameless }) => `${blameless ? 'blameless' : severity}: ${message.split(';')[0]}`,
    );
  }

  async release(): Promise<void> {
    for (const { releaseId = '' } of await this.ports.run()) this.ports.release(releaseId);
  }
}

/** With one port up, and one that never had a cable. */
async function startFabric(): Promise<Fabric> {
  const host = new Fabric();
  host.plug('mlx5_0', '0000:4b:00.0', UP);
  host.plug('mlx5_1', '0000:4b:00.1', DOWN);
  expect(await host.says()).toEqual([]);
  return host;
}

test.each([
  [DOWN, 'DOWN, Polling'],
  [{ state: '2: INIT' }, 'INIT, LinkUp'],
  [{ phys_state: '3: Disabled' }, 'ACTIVE, Disabled'],
  [{ state: '' }, 'unreadable, LinkUp'],
])('a port that turns %j stops new work, across a restart, until it is up', async (files, state) => {
  const host = await startFabric();
  host.set('mlx5_0', files);
  host.ports = host.start();
  expect(await host.says()).toEqual([`Degraded: port mlx5_0:1 was up and is now down (${state})`]);
  host.skippedMs += 100 * HOUR_MS;
  expect(await host.says()).toHaveLength(1);
  host.set('mlx5_0', UP);
  expect(await host.says()).toEqual([]);
});

test('an adapter that has vanished is missed, even when another has taken its name', async () => {
  const host = await startFabric();
  host.set('mlx5_1', UP);
  await host.says();
  host.remove('sys/class/infiniband');
  host.plug('mlx5_0', '0000:4b:00.1', UP);
  host.ports = host.start();
  expect(await host.says()).toEqual(['Degraded: port mlx5_0:1 was up, and its adapter is gone']);
});

test.each([
  ['has a new address', (host) => host.plug('mlx5_0', '0101:00:00.0', UP)],
  ['went to a virtual machine', (host) => host.link(`${PCI}/driver`, '../../drivers/vfio-pci')],
  [
    "went to a pod's network namespace",
    (host) => {
      for (const name of ['net', 'infiniband']) host.write(`${PCI}/${name}/it`, '');
      for (const name of ['net', 'infiniband']) host.remove(`${PCI}/${name}/it`);
    },
  ],
] as [string, (host: Fabric) => void][])('one that %s is not missed', async (_what, arrange) => {
  const host = await startFabric();
  host.remove('sys/class/infiniband/mlx5_0');
  arrange(host);
  expect(await host.says()).toEqual([]);
});

test.each([
  ['a virtual function', 'mlx5_4', (host) => host.link('sys/bus/pci/devices/0000:05:00.1/physfn', '../0000:05:00.0')],
  ['for subnet management', 'smi2', () => {}],
  ["an NVSwitch's bridge", 'mlx5_4', (host) => host.pciDevice('0000:05:00.0', { vpd: 'V0\u0010SMDL=SW_MNG' })],
] as [string, string, (host: Fabric) => void][])('a device that is %s may go down', async (_what, name, arrange) => {
  const host = await startFabric();
  host.plug(name, '0000:05:00.1', UP);
  arrange(host);
  await host.says();
  host.set(name, DOWN);
  expect(await host.says()).toEqual([]);
});

test.each([
  [
    'is seen down',
    async (host) => {
      host.set('mlx5_0', DOWN);
      await host.says();
      host.set('mlx5_0', UP);
    },
  ],
  ['counts a lost link', async (host, count) => host.set('mlx5_0', { 'counters/link_downed': `${7 + count}` })],
] as [string, (host: Fabric, count: number) => Promise<void>][])(
  'a port that %s three times is flapping, until it has been steady',
  async (_what, drop) => {
    const host = await startFabric();
    for (const count of [1, 2, 3]) {
      expect(await host.says()).toEqual([]);
      host.skippedMs += 300_000;
      await drop(host, count);
    }
    const flapping = ['Degraded: port mlx5_0:1 is flapping: it keeps losing its link'];
    expect(await host.says()).toEqual(flapping);
    host.ports = host.start();
    expect(await host.says()).toEqual(flapping);
    host.skippedMs += 600_000;
    expect(await host.says()).toEqual([]);
  },
);

test("a RoCE port's flaps are counted by its interface", async () => {
  const host = new Fabric();
  host.plug('mlx5_0', '0000:4b:00.0', { ...UP, link_layer: 'Ethernet' });
  host.write(`${PCI}/net/eth2/carrier_down_count`, '2');
  await host.says();
  host.write(`${PCI}/net/eth2/carrier_down_count`, '900000000000');
  expect(await host.says()).toEqual([expect.stringContaining('flapping')]);
});

test('rare drops, a cleared counter and what it gained while no agent ran are no flapping', async () => {
  const host = await startFabric();
  for (const count of ['8', '9', '10', '0']) {
    host.skippedMs += HOUR_MS;
    host.set('mlx5_0', { 'counters/link_downed': count });
    expect(await host.says()).toEqual([]);
  }
  host.set('mlx5_0', { 'counters/link_downed': '40' });
  host.ports = host.start();
  expect(await host.says()).toEqual([]);
});

test('a lower rate is noted until it is released', async () => {
  const host = await startFabric();
  host.set('mlx5_0', { rate: '200 Gb/sec (2X NDR)' });
  expect(await host.says()).toEqual(['Note: port mlx5_0:1 runs at 200 Gb/s, and has run at 400']);
  await host.release();
  expect(await host.says()).toEqual([]);
});

test('a released port stays forgotten until it is up again, and its next outage needs another release', async () => {
  const host = await startFabric();
  host.set('mlx5_0', DOWN);
  const [{ releaseId = '' } = {}] = await host.ports.run();
  host.ports.release(releaseId);
  host.ports = host.start();
  expect(await host.says()).toEqual([]);
  host.skippedMs += HOUR_MS;
  host.set('mlx5_0', UP);
  await host.says();
  host.set('mlx5_0', DOWN);
  await host.says();
  host.ports.release(releaseId);
  expect(await host.says()).toHaveLength(1);
});

test("doctor shows every port by the agent's memory, and leaves that alone", async () => {
  const host = await startFabric();
  host.set('mlx5_0', DOWN);
  host.plug('mlx5_2', '0000:9a:00.0', UP);
  const memory = host.lines('memory');
  expect(await examineRdma(host.start({ readOnly: true }))).toEqual([
    { status: 'problem', text: expect.stringContaining('mlx5_0:1 was up and is now down') },
    { status: 'ok', text: 'port mlx5_1:1 is taken to be unused (DOWN, Polling)' },
    { status: 'ok', text: 'port mlx5_2:1 is up at 400 Gb/s' },
  ]);
  expect(host.lines('memory')).toEqual(memory);
});
