import { writeFileSync } from 'node:fs';
import { chipFactsSchema, hostConditionSchema, limits, MusterError } from '@muster/model';
import fc from 'fast-check';
import { expect, it } from 'vitest';
import {
  asSaved,
  damaged,
  forAll,
  forSome,
  expectNoHang,
  valueOrRefusal,
  withoutHanging,
} from '../../../test/support/properties.mjs';
import { parseEcc, parseHealth, parseSuperPod } from './ascend/details.ts';
import { parseDeviceInfo } from './ascend/device-info.ts';
import { driverErrorIn } from './ascend/driver-error.ts';
import { parseDeviceIp, parseHccnConf, parseLinkDowns, parseLinkUp, parseNetHealthy } from './ascend/hccn.ts';
import { parseInfo } from './ascend/info.ts';
import { logicIdsOf, mappedAs, parseMapping } from './ascend/mapping.ts';
import { diskCheck } from './host/disk.ts';
import { KernelLog } from './host/kernel-log.ts';
import { topicOf } from './host/kernel-patterns.ts';
import { BASIC_FIELDS } from './nvidia/fields.ts';
import { parseComplaints, parseRows } from './nvidia/query.ts';
import { readingOf } from './nvidia/reading.ts';
import { parseProcesses, parseRemapping } from './nvidia/side-queries.ts';
import { xidIn } from './nvidia/xid.ts';
import { slotOf } from './pci.ts';
import { readFaults } from './simulated-faults.ts';
import { simulatedProbe } from './simulated.ts';
import { patience, TestMachine } from './test-machine.ts';

const RULE = '+============+==============+============================+';
const INFO = `${RULE}
| NPU   Name | Health       | Power(W)   Temp(C)         |
| Chip       | Bus-Id       | AICore(%)  HBM-Usage(MB)   |
${RULE}
| 0     910B3 | OK          | 90.5       41              |
| 0          | 0000:1A:00.0 | 7          51200/ 65536    |
${RULE}
`;
const CHIP = {
  vendor: 'ascend',
  card: 0,
  chip: 0,
  logicId: 0,
  physicalId: null,
  model: '910B3',
  reportedHealth: 'OK',
  networkUp: null,
  simulated: false,
};
const GPU_ROW = '0, GPU-5e8f, NVIDIA H100 80GB HBM3, 00000000:3B:00.0, 41, 70.12, 0, 1, 81559, 0\n';
const parseGpus = (output: string) =>
  [...parseRows(output, BASIC_FIELDS), ...parseComplaints(output)].map((gpu) =>
    readingOf({ ...gpu, index: gpu.index ?? 0 }, []),
  );
const XID = 'NVRM: Xid (PCI:0000:3b:00): 79, pid=1, GPU has fallen off the bus.';

/** Each with a sound output, its parser, and the facts of chips that the result becomes, if it does. */
const OUTPUTS: [string, string, (output: string) => unknown, ((result) => object[])?][] = [
  ['npu-smi info', INFO, parseInfo, ({ chips }) => chips],
  [
    'npu-smi info -m',
    '\tNPU ID    Chip ID    Chip Logic ID    Chip Name\n\t0         0          5                Ascend 910B3\n',
    (output) => logicIdsOf([CHIP], (chip) => mappedAs(parseMapping(output), chip)?.logicId),
    ([logicId]) => [{ logicId }],
  ],
  [
    'npu-smi -t health',
    '\tHealth Status : Alarm\n\tError Code : 80E01801 8C084E00\n\tError Information : multiple bits\n\t : a link\n',
    parseHealth,
    ({ codes }) => codes.map((code) => ({ codes: [code] })),
  ],
  [
    'npu-smi -t ecc',
    '\tHBM Single Bit Error Count : 3\n\tHBM Double Bit Error Count : 1\n\tChip ID : 0\n',
    parseEcc,
    (byChip) => [...byChip.values()].map((ecc) => ({ ecc })),
  ],
  ['npu-smi -t spod-info', '\tSDID : 4194304\n\tSuper Pod ID : 7\n', parseSuperPod, (superPod) => [{ superPod }]],
  ["npu-smi's errors", 'dcmi module initialize failed. ret is -8005\n', driverErrorIn],
  ['hccn_tool -link', 'link status: UP\n', parseLinkUp],
  ['hccn_tool -net_health', 'net health status: Success\n', parseNetHealthy],
  ['hccn_tool -ip', 'ipaddr:192.168.100.101\nnetmask:255.255.255.0\n', parseDeviceIp, (deviceIp) => [{ deviceIp }]],
  ['hccn_tool -link_stat', '[devid 0]    Tue Aug 22 10:02:13 2023    LINK DOWN\n', parseLinkDowns],
  [
    'hccn_tool -dev_info',
    '| Interface Name | IP Address |\n| bond0 | 10.1.2.3 |\n| Name | EID |\n| udma1 | 0000:0000:0000:0000:0010:0000:dfdf:0028 |\n',
    parseDeviceInfo,
    ({ deviceIp }) => [{ deviceIp: deviceIp ?? undefined }],
  ],
  ['hccn.conf', 'address_0=192.168.100.101\nnetmask_0=255.255.255.0\naddress_1 = fe80::1\n', parseHccnConf],
  ['nvidia-smi', GPU_ROW, parseGpus, (gpus) => gpus],
  [
    "nvidia-smi's complaint",
    'Unable to determine the device handle for GPU1: 0000:3B:00.0: Unknown Error\n',
    parseGpus,
    (gpus) => gpus,
  ],
  [
    "nvidia-smi's processes",
    'GPU-5e8f, 70, python, 900\n',
    (stdout) => parseProcesses({ stdout, stderr: '', failure: null, status: 0 }, []),
  ],
  ["nvidia-smi's remapped rows", 'GPU-5e8f, Yes, No\n', parseRemapping],
];

it.each(OUTPUTS)('reads %s with any line ends and trailing blanks', (_name, sound, read) => {
  expect(read(sound)).not.toEqual(valueOrRefusal(Error, () => read('')));
  forSome(0.3, asSaved, (save) => expect(read(save(sound).replace('\uFEFF', ''))).toEqual(read(sound)));
});

// A report that the coordinator refuses would cost the host its connection, again and again.
it.each(OUTPUTS)(
  'makes of damaged or runaway %s a refusal, or facts that the coordinator takes',
  (_name, sound, read, factsOf) => {
    forAll(damaged(sound), (output) => {
      const result = valueOrRefusal(Error, () => read(output));
      for (const facts of (result && factsOf?.(result)) || [])
        expect(chipFactsSchema.safeParse({ ...CHIP, ...facts }).error).toBeUndefined();
    });
  },
);

it.each(OUTPUTS)('does not hang on runaway output of %s', (_name, sound, read) => {
  expectNoHang(sound, read, Error);
  forSome(0.01, fc.constantFrom(...sound.split('\n')), (line) => {
    const output = sound.replace(line, `${line}\n`.repeat(2 ** 18 / (line.length + 1)));
    expect(() => withoutHanging(() => valueOrRefusal(Error, () => read(output)))).not.toThrow();
  });
});

it('reads back the rows of any GPUs', () => {
  const gpu = fc.record({
    uuid: fc.uuid().map((id) => `GPU-${id}`),
    temperatureC: fc.option(fc.nat(120)),
    memoryUsedMb: fc.option(fc.nat()),
  });
  forAll(fc.uniqueArray(gpu, { minLength: 1, selector: ({ uuid }) => uuid }), (gpus) => {
    const rows = gpus.map(({ uuid, temperatureC, memoryUsedMb }, at) =>
      [at, uuid, 'NVIDIA L4', '00000000:3B:00.0', temperatureC, 1.5, 0, memoryUsedMb, 9, null]
        .map((cell) => cell ?? '[N/A]')
        .join(', '),
    );
    expect(parseGpus(rows.join('\n'))).toMatchObject(gpus.map((each, logicId) => ({ ...each, logicId, model: 'L4' })));
  });
});

it("ties an Xid to the GPU at any address, in the kernel's spelling and nvidia-smi's", () => {
  const hex = (number: number, digits: number) => number.toString(16).padStart(digits, '0');
  forAll(fc.nat(0xffff), fc.nat(0xff), fc.nat(0x1f), fc.nat(200), (domain, bus, device, number) => {
    const address = (digits: number) => `${hex(domain, digits)}:${hex(bus, 2)}:${hex(device, 2)}`;
    expect(xidIn(`NVRM: Xid (PCI:${address(4)}): ${number}, pid=1`)).toMatchObject({
      code: `XID${number}`,
      slot: slotOf(`${address(8).toUpperCase()}.0`),
    });
  });
  forAll(damaged(XID), (line) => expect(topicOf(line) ?? 'XID1 none').toMatch(/^XID\d+ \S+$/));
});

it('finds a fault in the kernel log after any damaged records', () => {
  const machine = new TestMachine();
  forAll(fc.array(damaged(`3,1,1000,-;${XID}`)), (records) => {
    machine.write('memory', JSON.stringify({ bootId: 'another', sequence: 0, lines: [] }));
    machine.write(
      'dev/kmsg',
      `${records.join('\n')}\n3,999999999999999,1000,-;EXT4-fs (sda1): Remounting filesystem read-only\n`,
    );
    const log = new KernelLog(machine, machine.path('memory'));
    log.catchUp();
    expect(log.lines.at(-1)?.topic).toBe('kernel/read-only sda1');
  });
});

it('takes or refuses a damaged file of simulated faults', () => {
  const file = new TestMachine().path('faults.json');
  const read = (text: string) => (writeFileSync(file, text), readFaults(file, limits.chipsPerHost));
  const sound = JSON.stringify({ 0: 'Critical 80E01801', 3: 'event xid79' }, null, 2);
  const { byChip } = read(sound);
  forAll(asSaved, damaged(sound), (save, text) => {
    expect(read(save(sound)).byChip).toEqual(byChip);
    valueOrRefusal(Error, () => read(text));
  });
});

it('simulates as many chips as MODEL:COUNT says, and of any other text nothing that the coordinator refuses', async () => {
  await forAll(fc.integer({ min: 1, max: limits.chipsPerHost }), damaged('910b:8'), async (count, text) => {
    expect(await simulatedProbe(`910b:${count}`).read(patience())).toHaveLength(count);
    const chips = await valueOrRefusal(MusterError, () => simulatedProbe(text).read(patience()));
    expect(chipFactsSchema.array().safeParse(chips ?? []).error).toBeUndefined();
  });
});

it('calls a disk full by the figures of stat alone, and makes of damaged ones a refusal or a condition', async () => {
  const machine = new TestMachine();
  machine.tool('stat', 'cat figures');
  const check = (figures: string) => (machine.write('figures', figures), diskCheck(machine.root).run(patience()));
  await forSome(0.1, fc.nat(200), damaged('4096 1000 500 1000 500\n'), async (freeBlocks, text) => {
    const severities = (await check(`4096 1000 ${freeBlocks} 1000 500\n`)).map(({ severity }) => severity);
    expect(severities).toEqual(freeBlocks < 100 ? ['Degraded'] : []);
    const conditions = await valueOrRefusal(Error, () => check(text));
    expect(hostConditionSchema.array().safeParse(conditions ?? []).error).toBeUndefined();
  });
});
