import { slotOf } from '../pci.ts';

const ADDRESS = String.raw`[\da-f]{4,8}:[\da-f]{2}:[\da-f]{2}`;
const XID = new RegExp(String.raw`NVRM: Xid \((?:PCI:)?(${ADDRESS})(?:\.\d)?\): (\d{1,4})\b`, 'i');
const OFF_THE_BUS = new RegExp(String.raw`NVRM: .*?(${ADDRESS}).*fallen off the bus`, 'i');

export interface Xid {
  code: string;
  slot: string;
}

/** The Xid that a line of the kernel log reports, if any. */
export function xidIn(line: string): Xid | null {
  const [, address, number = '79'] = XID.exec(line) ?? OFF_THE_BUS.exec(line) ?? [];
  return address === undefined ? null : { code: `XID${Number(number)}`, slot: slotOf(address) };
}
