import type { Template } from '@muster/model';
import perChipScript from './per-chip.sh';

/** What a pod runs, and the variables that this needs besides the pod's own. */
export function commandOf({ command, processes, chips }: Template): { command: string[]; env: Record<string, string> } {
  if (processes !== 'perChip') return { command, env: {} };
  // The script travels in a variable, which keeps its lines in `ps` short.
  return {
    command: ['/bin/sh', '-c', 'eval "$MUSTER_PER_CHIP"', 'muster-per-chip', String(chips), ...command],
    env: { MUSTER_PER_CHIP: perChipScript },
  };
}
