// What nvidia-smi tells only in a query of its own.
import type { ChipProcess } from '@muster/model';
import { excerpt } from '../excerpt.ts';
import { errorOutputOf, type ToolResult } from '../tool.ts';
import { CSV } from './fields.ts';
import { cellsOf, linesOf, numberIn, type Sighting, UUID } from './query.ts';

export const PROCESS_QUERY = ['--query-compute-apps=gpu_uuid,pid,process_name,used_memory', CSV];
/** For drivers that do not have these fields in `--query-gpu`. */
export const REMAP_QUERY = ['--query-remapped-rows=gpu_uuid,remapped_rows.pending,remapped_rows.failure', CSV];

/** By UUID. Only a whole answer proves that the rest of `uuids` have none. */
export function parseProcesses(result: ToolResult, uuids: string[]): Map<string, ChipProcess[]> {
  const lines = linesOf(result.stdout).filter((line) => !/^(No running|WARNING)/i.test(line));
  const rows = lines
    .map(cellsOf)
    .filter(([uuid = '', pid = '', ...rest]) => UUID.test(uuid) && /^\d{1,10}$/.test(pid) && rest.length >= 2);
  const isWhole = result.failure === null && rows.length === lines.length;
  if (!isWhole && rows.length === 0) throw new Error(`nvidia-smi gave no list: ${errorOutputOf(result)}`);
  const byUuid = new Map((isWhole ? uuids : []).map((uuid): [string, ChipProcess[]] => [uuid, []]));
  for (const [uuid = '', pid, ...rest] of rows) {
    const processes = byUuid.get(uuid) ?? [];
    processes.push({ pid: Number(pid), name: rest.slice(0, -1).join(', '), memoryMb: numberIn(rest.at(-1)) });
    byUuid.set(uuid, processes);
  }
  return byUuid;
}

/** By UUID. */
export function parseRemapping(output: string): Map<string, Sighting['cells']> {
  const rows = linesOf(output)
    .map(cellsOf)
    .filter(([uuid = '']) => UUID.test(uuid));
  if (rows.length === 0) throw new Error(`nvidia-smi printed ${excerpt(output)}`);
  return new Map(
    rows.map(([uuid = '', pending, failure]) => [
      uuid,
      { 'remapped_rows.pending': pending, 'remapped_rows.failure': failure },
    ]),
  );
}
