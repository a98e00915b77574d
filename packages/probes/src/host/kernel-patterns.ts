import { type Xid, xidIn } from '../nvidia/xid.ts';
import { KERNEL_TABLE, type KernelPattern } from './kernel-table.ts';

/** A program's name has up to 15 bytes, some of which the log may escape. */
const PROGRAM = String.raw`(\\x..|[^\\]){0,15}`;
/** These begin with a name that a user chooses and go on to others, such as a library's. They may seem to say anything. */
const ABOUT_A_PROGRAM = new RegExp(
  String.raw`^${PROGRAM}(\[\d+\]:? (segfault|trap|general protection|unhandled|bad frame|vsyscall)| \(\d+\): (drop_caches|/proc/)| invoked oom-killer|: page allocation failure)`,
);

const ROWS_BY_NAME = new Map(KERNEL_TABLE.map((row) => [row.name, row]));

/** A line that says something, and the PCI address or disk that it says it of. */
export interface Match {
  row: KernelPattern;
  device: string | undefined;
}

export function xidLoggedIn(line: string): Xid | null {
  return line.startsWith('NVRM') && !ABOUT_A_PROGRAM.test(line) ? xidIn(line) : null;
}

export function faultIn(line: string): Match | undefined {
  return matchesIn(line, 'pattern')[0];
}

export function recoveriesIn(line: string): Match[] {
  return matchesIn(line, 'healedBy');
}

/** Lines with the same topic say the same thing; null for a line of no interest. */
export function topicOf(line: string): string | null {
  const xid = xidLoggedIn(line);
  if (xid !== null) return `${xid.code} ${xid.slot}${xid.severity ? `/${xid.severity}` : ''}`;
  const match = faultIn(line);
  return match === undefined ? null : `${match.row.name} ${match.device ?? ''}`.trim();
}

/** Undefined for an Xid's topic. */
export function rowOf(topic: string): KernelPattern | undefined {
  return ROWS_BY_NAME.get(topic.split(' ', 1)[0] ?? '');
}

function matchesIn(line: string, column: 'pattern' | 'healedBy'): Match[] {
  if (ABOUT_A_PROGRAM.test(line)) return [];
  return KERNEL_TABLE.flatMap((row) => {
    const found = row[column]?.exec(line);
    return found ? { row, device: deviceIn(found.groups ?? {}) } : [];
  });
}

function deviceIn({ pci, disk, port, id }: Partial<Record<string, string>>): string | undefined {
  if (port === undefined || id === undefined) return pci ?? disk;
  const slotAndFunction = Number.parseInt(id.slice(2), 16);
  const slot = (slotAndFunction >> 3).toString(16).padStart(2, '0');
  return `${port.split(':')[0]}:${id.slice(0, 2)}:${slot}.${slotAndFunction & 7}`;
}
