import { describe, expect, test } from 'vitest';
import { cellsOfGpu, GpuHost } from './test-gpus.ts';

const HANDLE = 'Unable to determine the device handle for';
const COMPLAINTS = [
  `${HANDLE} GPU1: 0000:2B:00.0: Unknown Error`,
  `${HANDLE} GPU0000:2B:00.0: Unknown Error`,
  `${HANDLE} GPU 0000:2B:00.0: GPU is lost.  Reboot the system to recover this GPU`,
  `${HANDLE} gpu 0000:2b:00.0: Not Found`,
  `${HANDLE} GPU1: Unknown Error`,
  `${HANDLE} GPU: Unknown Error`,
  'Unable to determine the PCI bus id for the target device: GPU is lost',
];
const ERROR = '[Unknown Error]';
const UNREADABLE = 'Alarm GPU_UNREADABLE';
const rowOf = (index: number) => `${Object.values(cellsOfGpu(index)).slice(0, 10).join(', ')}\n`;

async function knownHost(count = 3): Promise<GpuHost> {
  const host = new GpuHost();
  host.show(...Array.from({ length: count }, () => ({})));
  await host.probe.readFully();
  return host;
}

function prints(host: GpuHost, stdout: string, status = 0, stderr = ''): void {
  host.write('stdout', stdout);
  host.write('stderr', stderr);
  host.tool('nvidia-smi', `cat stdout; cat stderr >&2; exit ${status}`);
}

function driverLists(host: GpuHost, ...texts: string[]): void {
  for (const [at, text] of texts.entries())
    host.write(`proc/driver/nvidia/gpus/0000:${at + 1}b:00.0/information`, text);
}

test.each(COMPLAINTS)('"%s" marks that GPU alone, however the tool goes on and ends', async (complaint) => {
  const host = await knownHost();
  const expectLost = async () => {
    expect(await host.health()).toEqual(['OK', 'UNKNOWN', 'OK']);
    expect(host.probe.chips[1]).toMatchObject({ uuid: 'GPU-1', model: 'A100-SXM4-80GB', busId: '00000000:2B:00.0' });
  };
  host.show({}, complaint, {});
  for (const behaviour of [{}, { status: 255 }, { status: 15, stops: true }]) {
    host.behave(behaviour);
    await expectLost();
  }
  prints(host, rowOf(0) + rowOf(2), 255, complaint);
  await expectLost();
});

test.each([...COMPLAINTS, 'No devices were found'])('"%s" marks the only GPU of a host', async (complaint) => {
  const host = await knownHost(1);
  prints(host, `${complaint.replace('2B', '1B').replace('2b', '1b').replace('GPU1', 'GPU0')}\n`, 6);
  expect(await host.probe.read()).toMatchObject([{ uuid: 'GPU-0', reportedHealth: 'UNKNOWN' }]);
});

describe('at first sight', () => {
  test('a lost GPU is listed with its address', async () => {
    const host = new GpuHost();
    host.show({}, COMPLAINTS[0]!);
    expect(await host.probe.read()).toMatchObject([
      { reportedHealth: 'OK' },
      { logicId: 1, busId: '0000:2B:00.0', model: 'A100-SXM4-80GB', reportedHealth: 'UNKNOWN' },
    ]);
  });

  test("the driver's list leads to the GPUs that an older tool keeps silent about", async () => {
    const host = new GpuHost();
    driverLists(host, '', 'Model: \t Unknown\nGPU UUID: \t GPU-????????-????\n', '');
    host.show({}, COMPLAINTS[1]!, {});
    host.behave({ status: 255, stops: true });
    expect(await host.health()).toEqual(['OK', 'UNKNOWN', 'OK']);
    expect(host.probe.chips.map(({ uuid }) => uuid)).toEqual(['GPU-0', undefined, 'GPU-2']);
  });

  test('a complaint that may hide any number of sound GPUs is no reading', async () => {
    const host = new GpuHost();
    prints(host, `${COMPLAINTS[1]}\n`, 255);
    await expect(host.probe.read()).rejects.toThrow('device handle');
  });

  test("the driver's record names a GPU that cannot name itself", async () => {
    const host = new GpuHost();
    driverLists(host, 'Model: \t\t NVIDIA A10G\nIRQ:   \t\t 10\nGPU UUID: \t GPU-0\n');
    host.show({ uuid: ERROR, name: ERROR, 'power.draw': ERROR });
    expect(await host.probe.read()).toMatchObject([{ uuid: 'GPU-0', model: 'A10G', reportedHealth: 'Alarm' }]);
  });
});

test('a GPU whose every cell is an error keeps its ids and its name', async () => {
  const host = new GpuHost();
  host.show({}, { name: 'Tesla T4' });
  await host.health();
  host.show({}, { ...Object.fromEntries(Object.keys(cellsOfGpu(1)).map((field) => [field, ERROR])), index: '1' });
  expect(await host.health()).toEqual(['OK', UNREADABLE]);
  expect(host.probe.chips[1]).toMatchObject({ uuid: 'GPU-1', model: 'Tesla T4' });
});

test.each<[string, string, number, string[]]>([
  ['a damaged row', `${rowOf(0)}1, GPU-1, NVID\n${rowOf(2)}`, 0, ['OK', UNREADABLE, 'OK']],
  ['nonsense in place of a row', `${rowOf(0)}%$#\n${rowOf(2)}`, 0, ['OK', UNREADABLE, 'OK']],
  [
    'a warning',
    `${[0, 1, 2].map(rowOf).join('')}WARNING: infoROM is corrupted at gpu 0000:2B:00.0\n`,
    14,
    ['OK', 'OK', 'OK'],
  ],
  ['the status for a lost GPU', rowOf(0) + rowOf(2), 15, ['OK', 'UNKNOWN', 'OK']],
  ['an error status after the first row', rowOf(0), 1, ['OK', UNREADABLE, UNREADABLE]],
  ['a cut and a line end', `${rowOf(0)}1, GP\n`, 0, ['OK', UNREADABLE, UNREADABLE]],
  ['only a complaint, whatever is asked', `${COMPLAINTS[1]}\n`, 255, [UNREADABLE, 'UNKNOWN', UNREADABLE]],
  ['a refusal', `${rowOf(0)}${HANDLE} GPU1: Insufficient Permissions\n${rowOf(2)}`, 4, ['OK', UNREADABLE, 'OK']],
])('%s loses no sound GPU', async (_what, stdout, status, health) => {
  const host = await knownHost();
  prints(host, stdout, status);
  expect(await host.health()).toEqual(health);
  expect(host.probe.chips.map(({ uuid }) => uuid)).toEqual(['GPU-0', 'GPU-1', 'GPU-2']);
});

test.each([
  [rowOf(0) + rowOf(1).slice(0, 45), 0, 'is cut short'],
  ['No devices were found\n', 6, 'No devices'],
  ['Failed to initialize NVML: Unknown Error\n', 255, 'NVML'],
])('%j is no reading of a host of several GPUs', async (stdout, status, cause) => {
  const host = await knownHost();
  prints(host, stdout, status);
  await expect(host.probe.read()).rejects.toThrow(cause);
});

test('GPUs that all go at once are lost if PCI has lost them too', async () => {
  const host = new GpuHost();
  for (const address of ['0000:1b:00.0', '0000:2b:00.0']) host.pciDevice(address, { vendor: '0x10de' });
  host.show({}, {});
  await host.probe.read();
  prints(host, 'No devices were found\n', 6);
  await expect(host.probe.read()).rejects.toThrow('No devices');
  host.remove('sys/bus/pci/devices');
  expect(await host.health()).toEqual(['UNKNOWN', 'UNKNOWN']);
});
