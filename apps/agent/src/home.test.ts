import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { readMachine } from './home.ts';

test('a machine is known by its UUID and its own cards, and not by USB, virtual or random ones', () => {
  const sys = mkdtempSync(join(tmpdir(), 'muster-sys-'));
  onTestFinished(() => rmSync(sys, { recursive: true }));
  const folder = (path: string): string => (mkdirSync(join(sys, path), { recursive: true }), join(sys, path));
  for (const [address, device, assigned] of [
    ['aa', 'pci0/0', '0'],
    ['bb', 'pci0/1/usb1/1-1', '0'],
    ['cc', 'pci0/2', '1'],
    ['dd', '', '0'],
  ] as const) {
    const card = folder(`class/net/${address}`);
    writeFileSync(`${card}/address`, `${address}\n`);
    writeFileSync(`${card}/addr_assign_type`, `${assigned}\n`);
    if (device) symlinkSync(folder(`devices/${device}`), `${card}/device`);
  }
  expect(readMachine(sys)).toEqual({ hardware: ['aa'] });
  writeFileSync(`${folder('class/dmi/id')}/product_uuid`, '12ab\n');
  expect(readMachine(sys)).toEqual({ hardware: ['aa'], firmwareUuid: '12ab' });
});
