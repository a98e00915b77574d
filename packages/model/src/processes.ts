// A pod with `processes: perChip` runs its command once for each chip. These are the lines by which its log tells them apart.
import type { Template } from './template.ts';

export function processesPerPod({ processes, chips }: Pick<Template, 'processes' | 'chips'>): number {
  return processes === 'perChip' ? chips : 1;
}

/** What each line of a process's output starts with. */
export function markOfRank(rank: number): string {
  return `[rank ${rank}] `;
}

/** The rank of the process whose failure ended the pod's command. */
export function failedProcessOf(log: string): number | undefined {
  const rank = /^muster: rank (\d{1,9}) ended with status \d+$/m.exec(log)?.[1];
  return rank === undefined ? undefined : Number(rank);
}
