import { existsSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { VISIBILITY_VARIABLES } from '@muster/model';
import { namesIn, targetOf, textOf } from './files.ts';
import { type KernelRecords, Kmsg } from './host/kmsg.ts';
import { RepeatedTool } from './repeated-tool.ts';
import { findTool, runEach, runTool, type ToolResult } from './tool.ts';

/**
 * All that probes learn about a host's hardware passes through this, so that it can be captured and replayed. Paths are
 * as the host names them, and what cannot be read counts as absent.
 */
export interface Machine {
  /** Trimmed. */
  text(path: string): string | null;
  /** For a file that a device's firmware must answer. A hung one would stop the agent's heartbeats for a minute. */
  slowText(path: string): Promise<string | null>;
  names(folder: string): string[];
  target(link: string): string | null;
  exists(path: string): boolean;
  /** Throws if it cannot be read. */
  kernelLog(): KernelRecords;
  /** Looks on PATH and then in `folders`. */
  tool(name: string, folders: string[]): Tool | null;
}

/** A vendor's program. Calls reject and settle as `runTool` does. */
export interface Tool {
  run(args: string[], signal: AbortSignal): Promise<ToolResult>;
  /** Cheaper, for the one call that a probe makes in every round. */
  runOften(args: string[], signal: AbortSignal): Promise<ToolResult>;
  /** All that it prints for each call, whose arguments are parted by blanks. */
  runEach(calls: string[], signal: AbortSignal): Promise<string[]>;
}

/** This host, whose `sys`, `dev`, `proc` and `etc` are in `root`. */
export function realMachine(root: string): Machine {
  const repeated = new RepeatedTool();
  const toolAt = (path: string): Tool => ({
    run: (args, signal) => runTool(path, args, environment(), signal),
    runOften: (args, signal) => repeated.run(path, args, environment, signal),
    runEach: (calls, signal) => runEach(path, calls, signal, environment()),
  });
  return {
    text: (path) => textOf(join(root, path)),
    slowText: (path) =>
      readFile(join(root, path), 'utf8').then(
        (text) => text.trim(),
        () => null,
      ),
    names: (folder) => namesIn(join(root, folder)),
    target: (link) => targetOf(join(root, link)),
    exists: (path) => existsSync(join(root, path)),
    kernelLog: () => new Kmsg(root),
    tool(name, folders) {
      const path = findTool(name, folders);
      return path === null ? null : toolAt(path);
    },
  };
}

/** Huawei does not support its management library under this variable. */
function environment(): NodeJS.ProcessEnv {
  return { ...process.env, [VISIBILITY_VARIABLES.ascend]: undefined };
}

/** The kernel gives its first namespace this fixed number. */
const HOST_PID_NAMESPACE = 'pid:[4026531836]';

/** In a container, process ids are not those that drivers report, and tools list only the chips that it was given. */
export function isInContainer(machine: Machine): boolean {
  return (machine.target('/proc/self/ns/pid') ?? HOST_PID_NAMESPACE) !== HOST_PID_NAMESPACE;
}
