import type { ChipFacts } from '@muster/model';
import type { Machine, Tool } from '../machine.ts';

export type Place = Pick<ChipFacts, 'card' | 'chip'>;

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
export function keyOf({ card, chip }: Place): string {
  return `${card}/${chip ?? 0}`;
}

export function nameOf({ card, chip }: Place): string {
  return chip === null ? `card ${card}` : `card ${card}, chip ${chip}`;
}

/** Only the 950's table has no chip ids, and its other tools and calls differ too. */
export function is950({ chip }: Pick<Place, 'chip'>): boolean {
  return chip === null;
}

/** The 950's npu-smi refuses `-c`. */
export function detailCall(type: string, { card, chip }: Place): string {
  return `info -t ${type} -i ${card}${chip === null ? '' : ` -c ${chip}`}`;
}
