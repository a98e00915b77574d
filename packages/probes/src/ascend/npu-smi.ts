import type { Machine, Tool } from '../machine.ts';

const INSTALL_FOLDERS = ['/usr/local/bin', '/usr/local/sbin'];

export function findNpuSmi(machine: Machine): Tool | null {
  return machine.tool('npu-smi', INSTALL_FOLDERS);
}

export function npuSmi({ machine }: { machine: Machine }): Tool {
  const tool = findNpuSmi(machine);
  if (tool === null) throw new Error(`npu-smi is not on PATH or in ${INSTALL_FOLDERS.join(' or ')}`);
  return tool;
}

/** A chip's identity on its host. Where the table has no chip ids, the driver calls the only chip 0. */
export function keyOf({ card, chip }: { card: number; chip: number | null }): string {
  return `${card}/${chip ?? 0}`;
}
