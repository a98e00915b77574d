import { chipEventSchema, type ChipReading } from '@muster/model';
import { expect, test } from 'vitest';
import { Followed, TestMachine } from '../test-machine.ts';
import { KernelEvents } from './kernel-events.ts';
import { KernelLog } from './kernel-log.ts';

const ROOT = '0000:40:01.1';
/** Cards 0 and 1 share a switch. Card 2 is on another function of the same root device. */
const PATHS = [
  [ROOT, '0000:41:00.0', '0000:42:00.0', '0000:4a:00.0'],
  [ROOT, '0000:41:00.0', '0000:42:01.0', '0000:4b:00.0'],
  ['0000:40:01.2', '0000:50:00.0'],
];
const fatalOn = (address: string) =>
  `pcieport ${address}: PCIe Bus Error: severity=Uncorrected (Fatal), type=Data Link Layer`;
const CANNOT = "devdrv 0000:4b:00.0: AER: can't recover (no error_detected callback)";
const FAILED = 'pcieport 0000:42:01.0: AER: device recovery failed';

async function startHost({ hasSysfs = true } = {}) {
  const host = new TestMachine();
  for (const path of hasSysfs ? PATHS : [])
    host.link(`sys/bus/pci/devices/${path.at(-1)}`, `../../../devices/pci0000:40/${path.join('/')}`);
  const chips = PATHS.map(
    (path, card) => ({ vendor: 'ascend', card, chip: 0, busId: `0000${path.at(-1)?.toUpperCase()}` }) as ChipReading,
  );
  const log = new KernelLog(host, host.path('memory'));
  const probe = new Followed(new KernelEvents({ read: async () => chips }, log));
  await probe.read();
  const after = async (...lines: string[]) => {
    host.kernelSays(...lines);
    await probe.read();
    const events = chipEventSchema.array().parse(probe.events);
    expect(new Set(events.map(({ id }) => id)).size).toBe(events.length);
    const isDegraded = (await log.run()).some(({ severity }) => severity === 'Degraded');
    return { cards: [...new Set(events.map(({ card }) => card))], isDegraded };
  };
  return { host, probe, after };
}

test.each([
  [[fatalOn(ROOT)], [0, 1]],
  [[fatalOn('0000:42:01.0'), CANNOT, FAILED], [1]],
  [[`pcieport ${ROOT}: AER: Uncorrectable (Fatal) error message received from 0000:4a:00.1`], [0]],
  [[`pcieport ${ROOT}: AER: Uncorrected (Fatal) error received: id=4208`], [1]],
  [['pcieport 0000:40:01.2: DPC: containment event, status:0x1f01 source:0x0000'], [2]],
  [['vfio-pci 0000:50:00.0: not ready 65535ms after FLR; giving up'], [2]],
  [['{2}[Hardware Error]: event severity: fatal', '{2}[Hardware Error]:   device_id: 0000:42:00.0'], [0]],
  [["snd_hda_intel 0000:50:00.1: can't change power state from D3cold to D0 (config space inaccessible)"], []],
  [['NVRM: GPU 0000:4a:00.0: RmInitAdapter failed! (0x62:0x40:1860)'], [0]],
  [[`pcieport ${ROOT}: AER: Corrected error received: 0000:4b:00.0`], []],
  [[`pcieport ${ROOT}: AER: Uncorrected (Non-Fatal) error received: 0000:4b:00.0`, CANNOT, FAILED], []],
  [['{2}[Hardware Error]: event severity: corrected', '{2}[Hardware Error]:   device_id: 0000:4a:00.0'], []],
])('%j is a fault of the cards %j, and not of the host', async (lines, cards) => {
  const { after } = await startHost();
  expect(await after(...lines)).toEqual({ cards, isDegraded: false });
});

test("a fatal error with no chip beneath it is the host's", async () => {
  const { after } = await startHost();
  expect(await after(fatalOn('0000:42:02.0'))).toEqual({ cards: [], isDegraded: true });
});

test('without sysfs, the rest of the report says which chip it was, and a restarted agent remembers', async () => {
  const { host, probe, after } = await startHost({ hasSysfs: false });
  expect(await after(fatalOn('0000:42:01.0'))).toEqual({ cards: [], isDegraded: true });
  host.skippedMs += 30_000;
  expect(await after(CANNOT, FAILED)).toEqual({ cards: [1], isDegraded: false });
  expect(probe.events).toMatchObject([{ code: 'PCIE_FATAL' }]);
  expect(await new KernelLog(host, host.path('memory')).run()).toEqual([]);
});

test('a link that goes down is tied to its chips, though it has taken them out of sysfs', async () => {
  const { host, after } = await startHost();
  host.remove('sys/bus/pci');
  expect(await after('pcieport 0000:42:00.0: pciehp: Slot(4): Link Down')).toEqual({ cards: [0], isDegraded: false });
});

test('two chips at one address both have its fault', async () => {
  const host = new TestMachine();
  const chips = [0, 1].map((chip) => ({ vendor: 'ascend', card: 4, chip, busId: '0000:81:00.0' }) as ChipReading);
  const probe = new Followed(new KernelEvents({ read: async () => chips }, new KernelLog(host, host.path('memory'))));
  host.kernelSays(`pcieport ${ROOT}: AER: Uncorrected (Fatal) error received: 0000:81:00.0`);
  await probe.read();
  expect(probe.events).toMatchObject([{ chip: 0 }, { chip: 1 }]);
  expect(probe.events[0]?.id).not.toBe(probe.events[1]?.id);
});
