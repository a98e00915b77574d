import { join } from 'node:path';
import { chipIdSchema, type ChipReading } from '@muster/model';
import { namesIn } from '../files.ts';
import { findHccnTool } from './hccn.ts';

/** The numbers of /dev/davinciN, ascending. */
function deviceNodeIds(root: string): number[] {
  return namesIn(join(root, 'dev'))
    .flatMap((name) => chipIdSchema.safeParse(Number(/^davinci(\d+)$/.exec(name)?.[1])).data ?? [])
    .sort((a, b) => a - b);
}

/** Physical ids by logic id, for tables that show none. Empty when they cannot be worked out. */
export function inferPhysicalIds(chips: Pick<ChipReading, 'card' | 'logicId'>[], root: string): number[] {
  const nodes = deviceNodeIds(root);
  // The driver counts its chips in the order of their nodes.
  if (nodes.length > 0) return nodes.length === chips.length ? nodes : [];
  // Only hccn_tool needs the id so badly that a plain host's agreeing numbers will do.
  const plain = chips.every(({ card, logicId }, position) => card === position && logicId === position);
  return plain && findHccnTool() !== null ? chips.map(({ card }) => card) : [];
}
