import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { type ChipReading, systemClock } from '@muster/model';
import { expect, test } from 'vitest';
import { parseInfo } from './ascend/info.ts';
import { ForeignHolders, type ProcessKind } from './foreign-holders.ts';

const [POD, STRANGER, GONE] = [10, 20, 30];
const KINDS: Record<number, ProcessKind> = { [POD]: 'pod', [STRANGER]: 'foreign', [GONE]: 'unseen' };
const IDLE = {
  vendor: 'nvidia',
  card: 0,
  chip: null,
  model: 'H100',
  busId: '0000:10:00.0',
  memoryUsedMb: 4,
  memoryTotalMb: 81_559,
};
const FULL = { memoryUsedMb: 79_000 };
const running = (pid: number, name = 'python') => ({ processes: [{ pid, name, memoryMb: 400 }] });

function setUp() {
  const host = { nowMs: 0, isGiven: false };
  const holders = new ForeignHolders(
    { ...systemClock, now: () => host.nowMs },
    { kindOf: (pid) => KINDS[pid]!, isGiven: () => host.isGiven },
  );
  const pidsOn = (chip: object) =>
    holders.mark([{ ...IDLE, ...chip } as ChipReading])[0]!.foreignHolders!.map(({ pid }) => pid);
  return { host, pidsOn };
}

test.each([
  ['nothing', {}, []],
  ["a stranger's process", running(STRANGER), [STRANGER]],
  ['a process of another namespace', running(GONE), [GONE]],
  ['memory that no process explains', FULL, [null]],
  ["a pod's process that fills it", { ...FULL, ...running(POD) }, []],
  ["NVIDIA's MPS server", running(STRANGER, '/usr/bin/nvidia-cuda-mps-server'), []],
  ['a desktop', { ...running(STRANGER, '/usr/lib/xorg/Xorg'), memoryUsedMb: 2500, memoryTotalMb: 8192 }, []],
  ['a process with too little memory to compute', { processes: [{ pid: STRANGER, name: 'sway', memoryMb: 25 }] }, []],
  ['a process of unknown size', { processes: [{ pid: STRANGER, name: '', memoryMb: null }] }, [STRANGER]],
  ['a program in a folder named like a service', running(STRANGER, '/opt/gnome-lab/python'), [STRANGER]],
  ["the host's page cache", { ...FULL, model: 'GH200 480GB' }, []],
  ["the host's own memory", { busId: null, memoryUsedMb: 12_000, memoryTotalMb: 23_673 }, []],
])('an idle chip with %s', (_what, chip, pids) => {
  expect(setUp().pidsOn(chip)).toEqual(pids);
});

test("what may be a pod's counts only once the pod has been gone a while, and a known stranger at once", () => {
  const { host, pidsOn } = setUp();
  host.isGiven = true;
  expect([pidsOn(FULL), pidsOn(running(GONE)), pidsOn(running(STRANGER))]).toEqual([[], [], [STRANGER]]);
  Object.assign(host, { isGiven: false, nowMs: 29_000 });
  expect([pidsOn(FULL), pidsOn(running(GONE))]).toEqual([[], []]);
  host.nowMs = 30_000;
  expect([pidsOn(FULL), pidsOn(running(GONE)), pidsOn({})]).toEqual([[null], [GONE], []]);
});

test.skipIf(!process.env.MUSTER_TEST_DATA)('no published Ascend chip without a process reads as held', () => {
  const folder = join(process.env.MUSTER_TEST_DATA!, 'npu-smi');
  const idle = readdirSync(folder)
    .filter((name) => name.endsWith('.txt') && !name.startsWith('error'))
    .flatMap((name) => parseInfo(readFileSync(join(folder, name), 'utf8')).chips)
    .filter(({ processes }) => processes?.length === 0);
  expect(idle.length).toBeGreaterThan(20);
  expect(idle.filter((chip) => setUp().pidsOn(chip).length > 0)).toEqual([]);
});
