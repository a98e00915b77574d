import type { ChipReading } from '@muster/model';
import { expect, test } from 'vitest';
import { TestMachine } from '../test-machine.ts';
import { UnlistedChips } from './unlisted-chips.ts';

const GPU = { vendor: '0x10de', device: '0x2330', class: '0x030200' };
const NPU = { vendor: '0x19e5', device: '0xd802' };

async function messagesOn(host: TestMachine, vendor: string, busIds: (string | null)[]) {
  const check = new UnlistedChips(host.machine);
  check.observe(busIds.map((busId) => ({ vendor, busId }) as ChipReading));
  return (await check.run()).map(({ message }) => message);
}

function twoOf(ids: Record<string, string>) {
  const host = new TestMachine();
  for (const address of ['0000:3b:00.0', '0000:c1:00.0']) host.pciDevice(address, ids);
  return host;
}

test.each([
  ['nvidia', GPU, '00000000:3B:00.0', 'PCI has an NVIDIA GPU that nvidia-smi does not list, at 0000:c1:00.0'],
  ['ascend', NPU, '0000:3B:00.0', 'PCI has an Ascend chip that npu-smi does not list, at 0000:c1:00.0'],
])('a chip of %s that its tool has never listed is named', async (vendor, ids, busId, message) => {
  const host = twoOf(ids);
  expect(await messagesOn(host, vendor, [busId])).toEqual([message]);
  expect(await messagesOn(host, vendor, [])).toEqual([expect.stringContaining('0000:3b:00.0, 0000:c1:00.0')]);
  expect(await messagesOn(host, vendor, [busId, '0000:C1:00.0'])).toEqual([]);
  expect(await messagesOn(host, vendor, [busId, null])).toEqual([]);
});

test.each([
  ['an NVSwitch', (host) => host.pciDevice('0000:c1:00.0', { class: '0x068000' })],
  ['passed through', (host) => host.link('sys/bus/pci/devices/0000:c1:00.0/driver', '../drivers/vfio-pci')],
  ['a virtual function', (host) => host.link('sys/bus/pci/devices/0000:c1:00.0/physfn', '../0000:3b:00.0')],
  ["outside the agent's container", (host) => host.link('proc/self/ns/pid', 'pid:[4026532500]')],
] as [string, (host: TestMachine) => void][])('a device that is %s is not missed', async (_what, arrange) => {
  const host = twoOf(GPU);
  arrange(host);
  expect(await messagesOn(host, 'nvidia', ['0000:3b:00.0'])).toEqual([]);
});

test("Huawei's adapters, and a GPU that drives an Ascend host's screen, are not missed", async () => {
  const host = twoOf(GPU);
  host.pciDevice('0000:7d:00.0', { vendor: '0x19e5', device: '0xa222' });
  expect(await messagesOn(host, 'ascend', ['0000:01:00.0'])).toEqual([]);
});
