import { readFileSync } from 'node:fs';

/** A process's resident memory now, and the most that it has had. */
export function memoryOf({ pid }) {
  const status = readFileSync(`/proc/${pid}/status`, 'utf8');
  return { rssMiB: /^VmRSS:\s*(\d+)/m.exec(status)[1] / 1024, peakMiB: /^VmHWM:\s*(\d+)/m.exec(status)[1] / 1024 };
}
