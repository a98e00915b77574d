import type { KernelRecords } from '../host/kmsg.ts';
import type { Machine } from '../machine.ts';
import type { ToolResult } from '../tool.ts';
import type { Capture } from './format.ts';

/** Answers from the capture alone. It runs nothing and reads no file, so a stranger's capture is safe to try. */
export function replayedMachine({ tools, calls, files, folders, links, present, kernelLog }: Capture): Machine {
  return {
    text: (path) => files[path] ?? null,
    slowText: async (path) => files[path] ?? null,
    names: (folder) => folders[folder] ?? [],
    target: (link) => links[link] ?? null,
    exists: (path) => present.includes(path),
    kernelLog: () => recordsOf(kernelLog),
    tool(name) {
      if (!tools.includes(name)) return null;
      const answer = async (args: string): Promise<ToolResult> => {
        const call = calls.find((each) => each.tool === name && each.args === args);
        if (call === undefined) throw new Error(`the capture has no answer to \`${name} ${args}\``);
        if (call.error !== undefined) throw new Error(call.error);
        return call;
      };
      return {
        run: (args) => answer(args.join(' ')),
        runOften: (args) => answer(args.join(' ')),
        runEach: async (each) => (await Promise.all(each.map(answer))).map(({ stdout, stderr }) => stdout + stderr),
      };
    },
  };
}

export function recordsOf(lines: string[]): KernelRecords {
  const records = lines.map((text, sequence) => ({ sequence, text }));
  return { newRecords: () => records.splice(0) };
}
