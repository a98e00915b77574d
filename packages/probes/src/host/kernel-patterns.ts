import { xidIn } from '../nvidia/xid.ts';

export interface KernelPattern {
  name: string;
  /** A line proves trouble at one moment only, so none moves work. */
  severity: 'Degraded' | 'Note';
  /** What it tells of does not heal, so the condition stays until the host reboots or an operator releases it. */
  lasting?: true;
  pattern: RegExp;
}

const PATTERNS: KernelPattern[] = [
  // Errors on devices that come and go say nothing about the host's disks.
  { name: 'kernel/read-only', severity: 'Degraded', pattern: /^(?!.*\bloop\d).*Remounting filesystem read-only/ },
  {
    name: 'kernel/io-error',
    severity: 'Degraded',
    pattern: /Buffer I\/O error on dev(ice)? (?!loop|nbd|sr\d|fd\d|zram)/,
  },
  { name: 'kernel/nvme-reset', severity: 'Degraded', pattern: /^nvme .*timeout, (reset|disable) controller/ },
  { name: 'kernel/nvme-timeout', severity: 'Note', pattern: /^nvme .*\btimeout\b/ },
  { name: 'kernel/soft-lockup', severity: 'Note', pattern: /soft lockup/ },
  { name: 'kernel/hung-task', severity: 'Note', pattern: /blocked for more than/ },
  { name: 'kernel/out-of-memory', severity: 'Note', pattern: /Killed process/ },
  { name: 'kernel/chip-driver', severity: 'Note', pattern: /^(\[ascend\]|accel|gasket|vfio-pci).*\b(error|failed)\b/i },
];

export function patternIn(line: string): KernelPattern | undefined {
  return PATTERNS.find(({ pattern }) => pattern.test(line));
}

/** Lines with the same topic say the same thing; null for a line of no interest. */
export function topicOf(line: string): string | null {
  const xid = xidIn(line);
  return xid === null ? (patternIn(line)?.name ?? null) : `${xid.code} ${xid.slot}`;
}
