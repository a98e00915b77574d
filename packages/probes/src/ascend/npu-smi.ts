import { VISIBILITY_VARIABLES } from '@muster/model';
import { RepeatedTool } from '../repeated-tool.ts';
import { findTool, runEach, runTool, type ToolResult } from '../tool.ts';

const INSTALL_FOLDERS = ['/usr/local/bin', '/usr/local/sbin'];

export function findNpuSmi(): string | null {
  return findTool('npu-smi', INSTALL_FOLDERS);
}

function npuSmiPath(): string {
  const path = findNpuSmi();
  if (!path) throw new Error(`npu-smi is not on PATH or in ${INSTALL_FOLDERS.join(' or ')}`);
  return path;
}

export async function npuSmi(args: string[], signal: AbortSignal): Promise<ToolResult> {
  return runTool(npuSmiPath(), args, environment(), signal);
}

/** For the call of every round. */
export function npuSmiInfo(): (signal: AbortSignal) => Promise<ToolResult> {
  const tool = new RepeatedTool(['info'], environment(), 'npu-smi info');
  return (signal) => tool.run(npuSmiPath(), signal);
}

export async function npuSmiEach(calls: string[], signal: AbortSignal): Promise<string[]> {
  return runEach(npuSmiPath(), calls, signal, environment());
}

/** The vendor does not support the management library under this variable. */
function environment(): NodeJS.ProcessEnv {
  return { ...process.env, [VISIBILITY_VARIABLES.ascend]: undefined };
}

/** A chip's identity on its host. Where the table has no chip ids, the driver calls the only chip 0. */
export function keyOf({ card, chip }: { card: number; chip: number | null }): string {
  return `${card}/${chip ?? 0}`;
}
