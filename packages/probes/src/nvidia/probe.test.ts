import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { chipEventSchema } from '@muster/model';
import { describe, expect, test } from 'vitest';
import { KernelEvents } from '../host/kernel-events.ts';
import { KernelLog } from '../host/kernel-log.ts';
import { Followed, TestMachine, until } from '../test-machine.ts';
import { NvidiaProbe } from './probe.ts';
import { parseGpus } from './query.ts';
import { xidIn } from './xid.ts';

const ROW_A = '0, GPU-a, NVIDIA A100-SXM4-80GB, 00000000:3B:00.0, 41, [N/A], 7, 10, 81920, [Not Supported]\n';
const ROW_B = '1, GPU-b, Tesla T4, 00000001:3B:00.0, 41, 9.5, 7, 10, 15360, 2\n';
const data = process.env.MUSTER_TEST_DATA;

function startHost(rows = ROW_A + ROW_B) {
  const machine = new TestMachine();
  machine.write('rows', rows);
  machine.tool('nvidia-smi', 'case $1 in *remapped*) cat remapped;; *) cat rows;; esac');
  return {
    machine,
    probe: new Followed(new KernelEvents(new NvidiaProbe(machine), new KernelLog(machine, machine.path('memory')))),
  };
}

describe.skipIf(!data)('on captured output', () => {
  const sample = (name: string) => readFileSync(join(data!, 'nvidia-smi', name), 'utf8');

  test('an H200 reads as it was', () => {
    const measured = { temperatureC: 45, powerW: 139.24, utilizationPercent: 0, memoryTotalMb: 143_771 };
    expect(parseGpus(sample('query.csv'))).toMatchObject([
      { model: 'H200', reportedHealth: 'OK', ecc: { doubleBit: 0 }, ...measured },
    ]);
  });

  test.each(['bad-field.txt', 'no-device.txt'])('%s is no reading', (name) => {
    expect(() => parseGpus(sample(name))).toThrow("is not a GPU's row");
  });
});

test('cells that are not supported, and fields that the driver lacks, cost only themselves', async () => {
  const { machine, probe } = startHost();
  machine.write('remapped', 'Field "remapped_rows.pending" is not a valid field to query.\n');
  expect(await probe.readFully()).toMatchObject([
    { uuid: 'GPU-a', model: 'A100-SXM4-80GB', reportedHealth: 'OK', powerW: null },
    { uuid: 'GPU-b', model: 'Tesla T4', reportedHealth: 'OK', ecc: { doubleBit: 2 } },
  ]);
});

test('a pending row remapping is an alarm, and a failed one is critical', async () => {
  const { machine, probe } = startHost();
  machine.write('remapped', 'GPU-b, Yes, Yes\nGPU-a, Yes, No\n');
  expect((await probe.readFully()).map(({ reportedHealth }) => reportedHealth)).toEqual(['Alarm', 'Critical']);
});

test('a GPU that the driver has lost is left out or unknown, and a row cut short fails the reading', () => {
  const lost = 'Unable to determine the device handle for GPU0: 0000:3B:00.0: Unknown Error\n';
  expect(parseGpus(lost + ROW_B)).toMatchObject([{ uuid: 'GPU-b' }]);
  expect(parseGpus(ROW_A.replace('41', '[GPU is lost]'))).toMatchObject([{ reportedHealth: 'UNKNOWN' }]);
  expect(() => parseGpus(lost)).toThrow('no GPU rows');
  expect(() => parseGpus(ROW_A + ROW_B.slice(0, 45))).toThrow("is not a GPU's row");
});

test.each([
  ["NVRM: Xid (PCI:0000:3b:00): 13, pid='<unknown>', name=<unknown>, Graphics Exception", 'XID13'],
  ['NVRM: Xid (0000:3b:00): 119, Timeout waiting for RPC', 'XID119'],
  ['NVRM: GPU 0000:3b:00.0: GPU has fallen off the bus.', 'XID79'],
  [
    'NVRM: The NVIDIA GPU 0000:3b:00.0 NVRM: (PCI ID: 10de:26b5) installed in this system has NVRM: fallen off the bus',
    'XID79',
  ],
  ['NVRM: GPU at PCI:0000:3b:00: GPU-926ecdb0', undefined],
  ['nvidia-nvswitch0: SXid (PCI:0000:3b:00.0): 12028, Non-fatal', undefined],
])('%s reads as %s', (line, code) => {
  expect(xidIn(line)?.code).toBe(code);
});

test('an Xid becomes an event of its GPU with no further reading, and a flood of others does not push it out', async () => {
  const { machine, probe } = startHost();
  await probe.readFully();
  machine.kernelSays(
    'NVRM: Xid (PCI:0001:3b:00): 79, GPU has fallen off the bus.',
    'NVRM: GPU 0001:3b:00.0: GPU has fallen off the bus.',
  );
  machine.kernelSays(...Array<string>(500).fill('NVRM: Xid (PCI:0000:3b:00): 13, Graphics Exception'));
  await until(() => probe.events.length > 0);
  expect(chipEventSchema.array().parse(probe.events)).toMatchObject([
    { id: 'first-boot/0', code: 'XID79', uuid: 'GPU-b' },
    { code: 'XID13', uuid: 'GPU-a' },
  ]);
});
