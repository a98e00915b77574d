import { chipEventSchema } from '@muster/model';
import { expect, test } from 'vitest';
import { KernelEvents } from '../host/kernel-events.ts';
import { KernelLog } from '../host/kernel-log.ts';
import { Followed, until } from '../test-machine.ts';
import { NvidiaProbe } from './probe.ts';
import { GpuHost } from './test-gpus.ts';
import { xidIn } from './xid.ts';

const XID = 'NVRM: Xid (PCI:0000:1b:00): ';
const LINK = 'XC0 i0 Link 03 (0x00000007 0x00000001 0x00000000 0x00000000)';
const CHANGED = `${XID}154, GPU recovery action changed from`;
const SXID = 'nvidia-nvswitch2: SXid (PCI:0000:c5:00.0): ';

function startHost() {
  const host = new GpuHost();
  host.show({}, { 'pci.bus_id': '00000001:1B:00.0' });
  const log = new KernelLog(host, host.path('memory'));
  return { host, log, probe: new Followed(new KernelEvents(new NvidiaProbe(host), log)) };
}

test.each([
  [`${XID}13, pid='<unknown>', name=<unknown>, Graphics Exception`, 'XID13', null],
  ['NVRM: Xid (0000:1b:00): 119, Timeout waiting for RPC', 'XID119', null],
  ['NVRM: Xid (PCI:0000:1b:00 GPU-I:05): 94, pid=7, name=python, Contained: SM (0x1)', 'XID94', null],
  ['NVRM: Xid (PCI:0000:1b:00 GPU-I:05 GPU-CI:00): 109, pid=7, name=python, CTX SWITCH TIMEOUT', 'XID109', null],
  ['NVRM: GPU 0000:1b:00.0: GPU has fallen off the bus.', 'XID79', null],
  [
    'NVRM: The NVIDIA GPU 0000:1b:00.0 NVRM: (PCI ID: 10de:26b5) installed in this system has NVRM: fallen off the bus',
    'XID79',
    null,
  ],
  [`${XID}144, SAW_MVB  Fatal   ${LINK}`, 'XID144', 2],
  [`${XID}150, pid=7, name=python, MSE_WATCHDOG Fatal ${LINK}`, 'XID150', 2],
  [`${XID}145, pid=7, name=fatal, RLW_RXPIPE Nonfatal ${LINK}`, 'XID145', 0],
  [`${XID}146, TLW_CTRL Non-fatal ${LINK}`, 'XID146', 0],
  [`${CHANGED} 0x0 (None) to 0x1 (GPU Reset Required)`, 'XID154', 2],
  [`${CHANGED} 0x1 (GPU Reset Required) to 0x2 (Node Reboot Required)`, 'XID154', 3],
  [`${CHANGED} 0x0 (None) to 0x3 (Drain P2P)`, 'XID154', 2],
  [`${CHANGED} 0x3 (Drain P2P) to 0x4 (Drain and Reset)`, 'XID154', 2],
  [`${CHANGED} 0x0 (None) to 0x5 (Recover IMEX Domain)`, 'XID154', 1],
  [`${CHANGED} 0x1 (GPU Reset Required) to 0x0 (None)`, 'XID154', 0],
])('%s reads as %s of severity %s', (line, code, severity) => {
  expect(xidIn(line)).toEqual({ code, severity, slot: ':1b:00' });
});

test.each(['NVRM: GPU at PCI:0000:1b:00: GPU-926ecdb0', `${SXID}12028, Non-fatal`])('%s is no Xid', (line) => {
  expect(xidIn(line)).toBeNull();
});

test('an Xid becomes an event of its GPU with no further reading, and a flood of others does not push it out', async () => {
  const { host, probe } = startHost();
  await probe.readFully();
  host.kernelSays(
    'NVRM: Xid (PCI:0001:1b:00): 79, GPU has fallen off the bus.',
    'NVRM: GPU 0001:1b:00.0: GPU has fallen off the bus.',
  );
  host.kernelSays(...Array<string>(500).fill(`${XID}13, Graphics Exception`));
  await until(() => probe.events.length > 0);
  expect(chipEventSchema.array().parse(probe.events)).toMatchObject([
    { id: 'first-boot/0', code: 'XID79', uuid: 'GPU-1' },
    { code: 'XID13', uuid: 'GPU-0' },
  ]);
});

test('a harmless line does not hide a fatal one of the same number', async () => {
  const { host, probe } = startHost();
  host.kernelSays(...['Nonfatal', 'Fatal', 'Nonfatal'].map((word) => `${XID}145, RLW_REMAP ${word} ${LINK}`));
  await probe.read();
  expect(probe.events.map(({ severity }) => severity)).toEqual([0, 2]);
});

test.each([
  [['24007, Fatal, Link 12 sourcetrack timeout error'], ['Degraded']],
  [['10003, Fatal, unhandled interrupt in service(12)'], ['Degraded']],
  [['10005, TSENSE OVERT Threshold reached. Shutting Down'], ['Degraded']],
  [['12028, Non-fatal, Link 3 egress error', '19084, Severity 0 Engine instance 03'], ['Note']],
  [
    ['11013, Non-fatal, Link 3 ingress error', '11013, Fatal, Link 3 ingress error'],
    ['Note', 'Degraded'],
  ],
  [['20001, Correctable, Link 3 replay', '12028, Data {0x00000001}'], []],
])('the SXids %j give the host %j', async (lines, severities) => {
  const { host, log } = startHost();
  host.kernelSays(...lines.map((line) => SXID + line));
  expect((await log.run()).map(({ severity }) => severity)).toEqual(severities);
});

test('an address without its domain is in the first one', () => {
  expect(xidIn('NVRM: GPU 1a:00.0: GPU has fallen off the bus.')).toEqual(
    xidIn('NVRM: GPU 0000:1a:00.0: GPU has fallen off the bus.'),
  );
});
