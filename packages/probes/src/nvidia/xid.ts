import { slotOf } from '../pci.ts';

const ADDRESS = String.raw`[\da-f]{4,8}:[\da-f]{2}:[\da-f]{2}`;
/** Under MIG the brackets also name the instances, and the program's name can be anything. */
const XID = new RegExp(
  String.raw`NVRM: Xid \((?:PCI:)?(${ADDRESS})[^)]{0,40}\): (\d{1,4})\b(?:, pid=[^,]*, name=[^,]*)?(.*)`,
  'i',
);
const OFF_THE_BUS = new RegExp(
  String.raw`NVRM: .*?(${ADDRESS}|(?<=GPU )[\da-f]{2}:[\da-f]{2}(?=\.)).*fallen off the bus`,
  'i',
);

export interface Xid {
  code: string;
  slot: string;
  /** Only where the text decides: 0 asks for nothing, 1 for a pause, 2 for a reset and 3 for a reboot. */
  severity: number | null;
}

/** The Xid that a line of the kernel log reports, if any. */
export function xidIn(line: string): Xid | null {
  const [, address, digits = '79', text = ''] = XID.exec(line) ?? OFF_THE_BUS.exec(line) ?? [];
  if (address === undefined) return null;
  const number = Number(digits);
  return {
    code: `XID${number}`,
    slot: slotOf(address.length === 5 ? `0000:${address}` : address),
    severity: severityOf(number, text),
  };
}

function severityOf(number: number, text: string): number | null {
  if (number >= 144 && number <= 150) return /(?<!non-)\bfatal\b/i.test(text) ? 2 : 0;
  if (number !== 154) return null;
  const [, action] = /\bto 0x[\da-f]+ \(([^)]*)/i.exec(text) ?? [];
  return action === undefined ? 0 : severityOfAction(action);
}

/** The kernel log and nvidia-smi word a recovery action differently, as `GPU Reset Required` and `Reset`. */
export function severityOfAction(action: string): 0 | 1 | 2 | 3 {
  if (/^none$/i.test(action)) return 0;
  if (/reboot/i.test(action)) return 3;
  return /reset|drain/i.test(action) ? 2 : 1;
}
