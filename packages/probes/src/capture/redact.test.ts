import { expect, test } from 'vitest';
import { type Capture, CAPTURE_FORMAT } from './format.ts';
import { redact } from './redact.ts';

const EMPTY: Capture = {
  format: CAPTURE_FORMAT,
  agentVersion: '1.2.3.4',
  vendor: 'ascend',
  tools: [],
  calls: [],
  files: {},
  folders: {},
  links: {},
  present: [],
  podPids: [],
  kernelLog: [],
};
const cleaned = (...lines: string[]) => redact({ ...EMPTY, kernelLog: lines }, 'trainer-07.lab.example').kernelLog;

test.each([
  ['ipaddr:10.20.30.41', '10.20.30.41'],
  ['address_0=192.168.100.101', '192.168.100.101'],
  ['2: eth0    inet 172.16.5.4/24 brd', '172.16.5.4'],
  ['ipaddr:fd00:ab12::7c3', 'ab12::7c3'],
  ['inet6 fe80::a288:c2ff:fe3b:4d5e/64', 'a288:c2ff'],
  ['gid fe80:0000:0000:0000:a288:c2ff:fe3b:4d5e', 'fe3b:4d5e'],
  ['| udma | 0 | 0000:0000:0041:0200:0010:7a31:df4c:0001 |', '7a31:df4c'],
  ['mlx5_core 0000:3b:00.0: node guid a088c203003b4d5e', 'a088c203003b4d5e'],
  ['a088:c203:003b:4d5e', '003b:4d5e'],
  ['mac addr: A0:88:C2:3B:4D:5E', '3B:4D:5E'],
  ['mac:a0:88:c2:3b:4d:5e', '3b:4d:5e'],
  ['0, GPU-926ecdb0-51f3-4c2a-9d3e-0a1b2c3d4e5f, NVIDIA H100', '926ecdb0'],
  ['NVRM: GPU Board Serial Number: 1324321098765', '1324321098765'],
  ['NVRM: GPU 0000:3b:00.0: GPU serial number is 1324321098765.', '1324321098765'],
  ['\tSerial Number                  : 2106030737ZEN3001234', '2106030737'],
  ['\tVDie ID : 5A1B2C3D 00E0F1A2 11223344', '11223344'],
  ['| 0  0 | 849 | /home/ada/bin/python | 117 |', 'ada'],
  ['/scratch/trainer-07/run on trainer-07-ib', 'trainer'],
  ['trainer-07.corp.example', 'corp'],
  ['mlx5_core 0000:3b:00.0 enx0c42a1b2c3d4: Link up', '0c42a1b2c3d4'],
  ['nvme nvme0: connected to trainer-07.lab.example, as Trainer-07', 'rainer'],
])('%s loses %s', (line, secret) => {
  expect(cleaned(line)[0]).not.toContain(secret);
});

test.each([
  '| npu-smi 23.0.2.1                 Version: 23.0.2.1 |',
  '| 0 | 0000:C1:00.0  | 39   0    / 0     62810/ 65536 |',
  'NVRM: Xid (PCI:0000:3b:00): 149, NETIR Fatal (0x025001c6 0x00000000)',
  '0, 00000000:3B:00.0, 535.104.05, 70.10',
  'pcieport 0000:00:03.0: AER: Uncorrected (Fatal) error received: 0000:10:00.0',
  'sd 0:0:1:0: [sda] timing out',
  '[devid 0] Mon Jan  5 10:11:12 2026  LINK DOWN',
  'ipaddr:0.0.0.0 netmask:255.255.255.0',
  'Error Code : 80E01801',
])('%s stays as it is', (line) => {
  expect(cleaned(line)).toEqual([line]);
});

test('equal values stay equal, and different ones different', () => {
  const [one, two] = ['GPU-926ecdb0-51f3-4c2a-9d3e-0a1b2c3d4e5f', 'GPU-926ecdb0-51f3-4c2a-9d3e-0a1b2c3d4e50'];
  const lines = cleaned(one, two, one, '10.0.0.1', '10.0.0.2', '10.0.0.1');
  expect([lines[0] === lines[2], lines[3] === lines[5], new Set(lines).size]).toEqual([true, true, 4]);
});

test("of the host's processes, only those that a probe looks for are named", () => {
  const files = { '/proc/2/comm': 'kthreadd', '/proc/70/comm': 'secret-project', '/proc/71/comm': 'nv-fabricmanage' };
  expect(Object.values(redact({ ...EMPTY, files }, 'a').files)).toEqual(['kthreadd', 'nv-fabricmanage']);
});
