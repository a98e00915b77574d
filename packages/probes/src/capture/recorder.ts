import { messageOf } from '@muster/model';
import { topicOf } from '../host/kernel-patterns.ts';
import type { KernelRecords } from '../host/kmsg.ts';
import type { Machine, Tool } from '../machine.ts';
import type { ToolResult } from '../tool.ts';
import type { Call, Capture } from './format.ts';
import { recordsOf } from './replay.ts';

/** These are kept even if no pattern knows them, since that is how one is found to be missing. */
const OF_A_DRIVER =
  /^(NVRM|nvidia|\[ascend\]|accel|gasket|vfio|pcieport|mlx\d|hns3|hinic|bnxt|infiniband|EDAC|mce:|nvme|sd \d|\{\d+\}\[Hardware Error\])/;
const MOST_LINES = 5000;
const UNANSWERED = { stdout: '', stderr: '', status: null, failure: null };

/** A machine that keeps the first answer to all that it is asked. */
export class Recorder implements Machine {
  readonly record: Omit<Capture, 'format' | 'agentVersion' | 'vendor' | 'podPids'> = {
    tools: [],
    calls: [],
    files: {},
    folders: {},
    links: {},
    present: [],
    kernelLog: [],
  };
  readonly #machine: Machine;

  constructor(machine: Machine) {
    this.#machine = machine;
  }

  text(path: string): string | null {
    return this.#keepFile(path, this.#machine.text(path));
  }

  async slowText(path: string): Promise<string | null> {
    return this.#keepFile(path, await this.#machine.slowText(path));
  }

  names(folder: string): string[] {
    const names = this.#machine.names(folder);
    if (names.length > 0) this.record.folders[folder] ??= names;
    return names;
  }

  target(link: string): string | null {
    const target = this.#machine.target(link);
    if (target !== null) this.record.links[link] ??= target;
    return target;
  }

  exists(path: string): boolean {
    const exists = this.#machine.exists(path);
    if (exists && !this.record.present.includes(path)) this.record.present.push(path);
    return exists;
  }

  /** The whole of it so far, less what is none of the hardware's business. */
  kernelLog(): KernelRecords {
    const lines = [...this.#machine.kernelLog().newRecords()].map(({ text }) => text);
    this.record.kernelLog = lines.filter((line) => OF_A_DRIVER.test(line) || topicOf(line) !== null).slice(-MOST_LINES);
    return recordsOf(this.record.kernelLog);
  }

  tool(name: string, folders: string[]): Tool | null {
    const tool = this.#machine.tool(name, folders);
    if (tool === null) return null;
    if (!this.record.tools.includes(name)) this.record.tools.push(name);
    return {
      run: (args, signal) => this.#keep(name, args.join(' '), tool.run(args, signal)),
      runOften: (args, signal) => this.#keep(name, args.join(' '), tool.runOften(args, signal)),
      runEach: async (calls, signal) => {
        const outputs = tool.runEach(calls, signal);
        const resultAt = async (at: number): Promise<ToolResult> => ({
          ...UNANSWERED,
          stdout: (await outputs)[at] ?? '',
        });
        await Promise.all(calls.map((args, at) => this.#keep(name, args, resultAt(at))));
        return outputs;
      },
    };
  }

  #keepFile(path: string, text: string | null): string | null {
    if (text !== null) this.record.files[path] ??= text;
    return text;
  }

  /** A tool that is stuck in a driver never settles, and that is worth a record too. */
  async #keep(tool: string, args: string, running: Promise<ToolResult>): Promise<ToolResult> {
    const { calls } = this.record;
    if (calls.some((call) => call.tool === tool && call.args === args)) return running;
    const unfinished: Call = { tool, args, ...UNANSWERED, error: `${tool} did not finish in time` };
    const at = calls.push(unfinished) - 1;
    try {
      const result = await running;
      calls[at] = { tool, args, ...result };
      return result;
    } catch (error) {
      calls[at] = { ...unfinished, error: messageOf(error) };
      throw error;
    }
  }
}
