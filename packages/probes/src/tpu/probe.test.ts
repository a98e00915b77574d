import { spawn } from 'node:child_process';
import { existsSync, openSync, closeSync, utimesSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { Followed, TestMachine } from '../test-machine.ts';
import { findHolders } from './holders.ts';
import { TpuProbe } from './probe.ts';

const POD_PID = 300;
const LOCKFILE = 'tmp/libtpu_lockfile';
const follow = (machine: TestMachine, removesLockfile = true) =>
  new Followed(new TpuProbe(machine, { removesLockfile }));

function twoChips() {
  const machine = new TestMachine();
  machine.vfioTpu('0000:00:04.0', '0x006f', 9);
  machine.vfioTpu('0000:00:05.0', '0x006f', 0);
  return machine;
}

function holds(machine: TestMachine, pid: number, path: string) {
  machine.write(`proc/${pid}/comm`, 'python3\n');
  machine.link(`proc/${pid}/fd/7`, path);
}

test.each([
  [{ device: '0x0027', subsystem_device: '0x004e' }, 'v2', 16],
  [{ device: '0x0027', subsystem_device: '0x004f' }, 'v3', 32],
  [{ device: '0x005e' }, 'v4', 32],
])('%j is a %s with an accel node', async (ids, model, hbmGiB) => {
  const machine = new TestMachine();
  machine.pciDevice('0000:00:04.0', { vendor: '0x1ae0', ...ids });
  const probe = follow(machine);
  expect(await probe.readFully()).toMatchObject([{ model, memoryTotalMb: hbmGiB * 1024, reportedHealth: 'UNKNOWN' }]);
  machine.write('dev/accel0', '');
  expect(await probe.readFully()).toMatchObject([{ reportedHealth: 'OK' }]);
});

test("Google's other devices and other passed-through devices are no chips", async () => {
  const machine = new TestMachine();
  machine.vfioTpu('0000:00:03.0', '0x0042', 1);
  machine.pciDevice('0000:00:04.0', { vendor: '0x8086', device: '0x0063' });
  await expect(follow(machine).read()).rejects.toThrow('no PCI device is a TPU');
});

test.each([
  ['7x', '0x0076'],
  ['8i', '0x0083'],
  ['8t', '0x007c'],
])('the functions of a %s are one chip, which needs all its nodes', async (model, device) => {
  const machine = new TestMachine();
  for (const [group, address] of ['04.0', '04.1', '05.0', '05.1'].entries())
    machine.vfioTpu(`0000:00:${address}`, device, group);
  machine.remove('dev/vfio/3');
  expect(await follow(machine).readFully()).toMatchObject([
    { model, logicId: 0, reportedHealth: 'OK' },
    { model, logicId: 1, reportedHealth: 'UNKNOWN' },
  ]);
});

test("a holder is reported on the chip of the node's IOMMU group, until it lets go", async () => {
  const machine = twoChips();
  holds(machine, 200, '/dev/vfio/0');
  holds(machine, 400, '/dev/vfio/vfio');
  const probe = follow(machine);
  expect((await probe.readFully()).map((chip) => chip.processes)).toMatchObject([[], [{ pid: 200, name: 'python3' }]]);
  machine.remove('proc/200');
  expect((await probe.read())[1]?.processes).toEqual([]);
});

test('holders are found in the real /proc', async () => {
  const machine = twoChips();
  const path = machine.path('dev/vfio/9');
  const descriptor = openSync(path, 'r');
  const child = spawn('sleep', ['60'], { stdio: [descriptor, 'ignore', 'ignore'] });
  closeSync(descriptor);
  onTestFinished(() => void child.kill());
  expect((await findHolders('/', new Set([path]))).holders).toMatchObject([{ pid: child.pid, name: 'sleep' }]);
});

test.each([
  ['removed when nobody holds anything', false, () => {}],
  ['kept while a pod holds a chip', true, (machine: TestMachine) => holds(machine, POD_PID, '/dev/vfio/9')],
  ['kept while a process has it open', true, (machine: TestMachine) => holds(machine, 200, `/${LOCKFILE}`)],
  ['kept when it is new', true, (machine: TestMachine) => machine.write(LOCKFILE, '')],
  ["kept when a process's files cannot be seen", true, (machine: TestMachine) => machine.write('proc/200/fd', '')],
])('the lockfile is %s', async (_what, kept, arrange) => {
  const machine = twoChips();
  machine.write(LOCKFILE, '');
  utimesSync(machine.path(LOCKFILE), 1000, 1000);
  arrange(machine);
  await follow(machine, false).readFully();
  expect(existsSync(machine.path(LOCKFILE))).toBe(true);
  await follow(machine).readFully();
  expect(existsSync(machine.path(LOCKFILE))).toBe(kept);
});
