import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { chipFactsSchema } from '@muster/model';
import { describe, expect, test } from 'vitest';
import { cellsOfGpu, GpuHost } from './test-gpus.ts';

const ERROR = '[Unknown Error]';
const THERMAL = 'clocks_event_reasons.hw_thermal_slowdown';
const data = process.env.MUSTER_TEST_DATA;

describe.skipIf(!data)('on captured output', () => {
  const path = (name: string) => join(data!, 'nvidia-smi', name);

  test('an H200 reads as it was', async () => {
    const host = new GpuHost();
    const [header = [], row = []] = readFileSync(path('query.csv'), 'utf8')
      .split('\n')
      .map((line) => line.split(', '));
    host.show(Object.fromEntries(header.map((field, at) => [field.replace(/ .*/, ''), row[at]!])));
    const measured = { temperatureC: 45, powerW: 139.24, utilizationPercent: 0, memoryTotalMb: 143_771 };
    expect(await host.probe.read()).toMatchObject([
      { model: 'H200', reportedHealth: 'OK', ecc: { doubleBit: 0 }, ...measured },
    ]);
  });

  test.each(['bad-field.txt', 'no-device.txt'])('%s is no reading', async (name) => {
    const host = new GpuHost();
    host.tool('nvidia-smi', `cat '${path(name)}'`);
    await expect(host.probe.read()).rejects.toThrow('gave no reading');
  });
});

test.each<[Record<string, string>, string]>([
  [{ gpu_recovery_action: 'Reset' }, 'Critical GPU_NEEDS_RESET'],
  [{ gpu_recovery_action: 'Drain and Reset' }, 'Critical GPU_NEEDS_RESET'],
  [{ gpu_recovery_action: 'Drain P2P' }, 'Critical GPU_NEEDS_RESET'],
  [{ gpu_recovery_action: 'Reboot' }, 'Critical GPU_NEEDS_REBOOT'],
  [{ gpu_recovery_action: 'Recover IMEX Domain' }, 'Alarm GPU_NEEDS_RECOVERY'],
  [{ gpu_recovery_action: '[N/A]' }, 'OK'],
  [{ gpu_recovery_action: ERROR }, 'OK'],
  [{ 'temperature.gpu': '[GPU requires reset]', 'power.draw': '[GPU requires reset]' }, 'Critical GPU_NEEDS_RESET'],
  [{ 'temperature.gpu': '[GPU is lost]' }, 'UNKNOWN'],
  [{ 'temperature.gpu': ERROR, 'power.draw': ERROR }, 'Alarm GPU_UNREADABLE'],
  [{ 'temperature.gpu': 'ERR!', 'power.draw': 'ERR!' }, 'Alarm GPU_UNREADABLE'],
  [{ 'power.draw': ERROR }, 'OK'],
  [{ 'memory.used': '[Insufficient Permissions]', 'memory.total': '[Insufficient Permissions]' }, 'OK'],
  [{ 'remapped_rows.pending': 'Yes' }, 'Alarm ROW_REMAP_PENDING'],
  [{ 'remapped_rows.failure': 'Yes' }, 'Critical ROW_REMAP_FAILED'],
  [{ 'mig.mode.current': 'Enabled', 'utilization.gpu': '[N/A]' }, 'Alarm MIG_ENABLED'],
  [{ 'mig.mode.current': 'Enabled', name: 'GRID A100D-2-20C' }, 'OK'],
  [{ [THERMAL]: 'Active' }, 'Warning HW_SLOWDOWN'],
  [{ 'clocks_event_reasons.hw_power_brake_slowdown': 'Active' }, 'Warning HW_SLOWDOWN'],
  [{ 'clocks_event_reasons.sw_power_cap': 'Active' }, 'OK'],
  [{ [THERMAL]: 'Active', gpu_recovery_action: 'Reset' }, 'Critical GPU_NEEDS_RESET HW_SLOWDOWN'],
  [{ 'fabric.state': 'In Progress' }, 'Alarm FABRIC_NOT_READY'],
  [{ 'fabric.state': 'Not Started' }, 'Alarm FABRIC_NOT_READY'],
  [{ 'fabric.state': 'Completed', 'fabric.status': 'Insufficient Resources' }, 'Alarm FABRIC_NOT_READY'],
  [{ 'fabric.state': 'Completed', 'fabric.status': 'Success' }, 'OK'],
  [{ 'fabric.state': 'Not Supported', 'fabric.status': 'Unknown Error' }, 'OK'],
])('the first reading of %j is %s', async (cells, health) => {
  const host = new GpuHost();
  host.show({}, cells);
  expect(await host.health()).toEqual(['OK', health]);
  expect(chipFactsSchema.array().safeParse(host.probe.chips).error).toBeUndefined();
});

test('boards that lack values or ids, or have a comma in their name, read', async () => {
  const host = new GpuHost();
  const nothing = Object.fromEntries(Object.keys(cellsOfGpu(0)).map((field) => [field, '[N/A]']));
  const uuid = '0a1b2c3d-1111-5222-8333-444455556666';
  host.show(
    { ...nothing, index: '0', uuid, name: 'Orin (nvgpu)' },
    { name: 'NVIDIA GB10', 'pci.bus_id': '0000000F:01:00.0', 'memory.used': '[N/A]', 'memory.total': '[N/A]' },
    { name: 'Maker, Inc. T4', 'power.draw': '[Not Supported]', 'mig.mode.current': 'Enabled' },
  );
  expect(await host.probe.read()).toMatchObject([
    { uuid, model: 'Orin (nvgpu)', busId: null, reportedHealth: 'OK' },
    { model: 'GB10', memoryTotalMb: null, reportedHealth: 'OK' },
    { model: 'Maker, Inc. T4', temperatureC: 41, powerW: null, codes: [{ code: 'MIG_ENABLED' }] },
  ]);
});

describe('an older driver', () => {
  const faulty = [
    { 'remapped_rows.failure': 'Yes' },
    { gpu_recovery_action: 'Reset' },
    { 'mig.mode.current': 'Enabled' },
    { [THERMAL]: 'Active', 'clocks_throttle_reasons.hw_thermal_slowdown': 'Active' },
    { 'fabric.state': 'In Progress' },
  ] as Record<string, string>[];

  test.each([
    [/^gpu_recovery/, [1]],
    [/^mig/, [2]],
    [/^clocks_event/, []],
    [/^clocks/, [3]],
    [/^fabric.status/, []],
    [/^ecc/, []],
    [/^remapped/, []],
    [/^(remapped|gpu_recovery|clocks_event|fabric)/, [1, 4]],
  ])('that lacks %s misses only the faults of GPUs %j, and is then asked once a round', async (lacks, missed) => {
    const host = new GpuHost();
    host.lacks = lacks;
    host.show(...faulty);
    host.write('remapped', 'GPU-0, 0, 1\nGPU-1, 0, 0\nGPU-2, [N/A], [N/A]\n');
    expect((await host.health()).flatMap((health, at) => (health === 'OK' ? at : []))).toEqual(missed);
    host.remove('nvidia-smi.calls');
    await host.probe.readFully();
    expect(host.lines('nvidia-smi.calls')).toHaveLength(1);
  });

  test('is asked for every field again once it has been replaced', async () => {
    const host = new GpuHost();
    host.lacks = /^gpu_recovery/;
    host.show({});
    await host.health();
    host.tool('nvidia-smi', 'echo Failed to initialize NVML: Driver/library version mismatch; exit 18');
    await expect(host.health()).rejects.toThrow('version mismatch');
    host.behave({});
    host.lacks = /^$/;
    host.show({ gpu_recovery_action: 'Reset' });
    expect(await host.health()).toEqual(['Critical GPU_NEEDS_RESET']);
  });
});

test('a slowdown that comes and goes is one fault, and a change of clocks is none', async () => {
  const host = new GpuHost();
  const slow = { 'clocks_event_reasons.hw_slowdown': 'Active' };
  const seen: string[] = [];
  for (const cells of [slow, {}, { [THERMAL]: 'Active' }, {}, { [THERMAL]: 'Active' }, {}, {}, slow, slow]) {
    host.show(cells);
    seen.push((await host.health())[0]!.split(' ')[0]!);
    host.skippedMs += 16_000;
  }
  expect(seen).toEqual(['OK', 'OK', 'Warning', 'Warning', 'Warning', 'Warning', 'OK', 'OK', 'Warning']);
});

describe('Fabric Manager', () => {
  const SWITCH = 'proc/driver/nvidia-nvswitch/devices/0000:07:00.0/information';

  test('withholds the GPUs of a host with NVSwitches while it is not running', async () => {
    const host = new GpuHost();
    host.show({});
    host.write(SWITCH, '');
    host.write('proc/2/comm', 'kthreadd\n');
    expect(await host.health()).toEqual(['Alarm FABRIC_MANAGER_DOWN']);
    host.write('proc/900/comm', 'nv-fabricmanage\n');
    host.skippedMs += 5000;
    expect(await host.health()).toEqual(['OK']);
    host.remove('proc/900');
    expect(await host.health()).toEqual(['Alarm FABRIC_MANAGER_DOWN']);
  });

  test.each([
    ['without NVSwitches', { 'proc/2/comm': 'kthreadd\n' }],
    ['in a container', { [SWITCH]: '', 'proc/2/comm': 'sh\n' }],
    ["where others' processes are hidden", { [SWITCH]: '' }],
  ])('is not missed %s', async (_where, files) => {
    const host = new GpuHost();
    host.show({});
    for (const [name, text] of Object.entries(files)) host.write(name, text);
    expect(await host.health()).toEqual(['OK']);
  });
});

describe('processes', () => {
  const pids = async (host: GpuHost) => (await host.probe.readFully())[0]?.processes?.map(({ pid }) => pid);

  test('are in the first reading', async () => {
    const host = new GpuHost();
    host.show({}, {});
    host.write('apps', "echo 'GPU-1, 70, /opt/a, b/python, 900'; echo 'GPU-1, 71, [Not Found], [N/A]'");
    expect((await host.probe.read()).map(({ processes }) => processes)).toEqual([
      [],
      [
        { pid: 70, name: '/opt/a, b/python', memoryMb: 900 },
        { pid: 71, name: '[Not Found]', memoryMb: null },
      ],
    ]);
  });

  test('are read again when memory moves or time passes, and are left out when they cannot be read', async () => {
    const host = new GpuHost();
    host.show({});
    expect(await pids(host)).toEqual([]);
    host.write('apps', 'echo GPU-0, 70, python, 900');
    expect(await pids(host)).toEqual([]);
    host.show({ 'memory.used': '904' });
    expect(await pids(host)).toEqual([70]);
    host.write('apps', 'exit 3');
    host.skippedMs += 15_000;
    expect(await pids(host)).toBeUndefined();
  });

  test('do not keep the first reading from coming when their query hangs', async () => {
    const host = new GpuHost();
    host.timeoutMs = 2000;
    host.show({});
    host.write('apps', 'sleep 60');
    expect(await host.health()).toEqual(['OK']);
    expect(host.warnings).toEqual([]);
  });
});

test('an older GPU with a memory page still to retire is an alarm', async () => {
  const host = new GpuHost();
  host.show({ 'retired_pages.pending': 'Yes' }, { 'retired_pages.pending': 'No' });
  expect(await host.health()).toEqual(['Alarm PAGE_RETIREMENT_PENDING', 'OK']);
});
