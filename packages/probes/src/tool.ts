import { type ChildProcess, spawn } from 'node:child_process';
import { accessSync, constants, statSync } from 'node:fs';
import { basename, delimiter, resolve } from 'node:path';
import { MIB, quietly } from '@muster/model';
import { excerpt } from './excerpt.ts';

/** Far above any real table, process list included. */
const MAX_OUTPUT_BYTES = 4 * MIB;
const STREAMS = ['stdout', 'stderr'] as const;

export interface ToolResult {
  stdout: string;
  stderr: string;
  /** How the tool ended, such as `exited with status 1`; null for status 0. */
  failure: string | null;
  /** Null when a signal ended it. */
  status: number | null;
}

/** Looks on PATH and then in `fallbackFolders`, because a service's PATH is often bare. */
export function findTool(name: string, fallbackFolders: string[]): string | null {
  const folders = [...(process.env.PATH ?? '').split(delimiter).filter(Boolean), ...fallbackFolders];
  return folders.map((folder) => resolve(folder, name)).find(isExecutable) ?? null;
}

export function isExecutable(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

/**
 * Rejects when the tool cannot start, prints too much or is aborted. It settles only once the tool, and any child
 * that shares its output, has exited: a process stuck in a driver outlives SIGKILL.
 */
export async function runTool(
  path: string,
  args: string[],
  env: NodeJS.ProcessEnv,
  signal: AbortSignal,
  command = commandOf(path, args),
): Promise<ToolResult> {
  signal.throwIfAborted();
  // In a process group of its own, so that the children of a wrapper script die with it.
  const child = spawn(path, args, { env, detached: true, stdio: ['ignore', 'pipe', 'pipe'] });
  const output = await awaitOutput(child, signal, command);
  const ending = child.signalCode ? `was ended by ${child.signalCode}` : `exited with status ${child.exitCode}`;
  return { failure: child.exitCode === 0 ? null : ending, status: child.exitCode, ...output };
}

/**
 * What the leader of a process group prints until it has closed its output, or until both streams have had `end`.
 * When it has to be killed, only the closing counts.
 */
export async function awaitOutput(
  child: ChildProcess,
  signal: AbortSignal,
  command: string,
  end?: string,
): Promise<Pick<ToolResult, 'stdout' | 'stderr'>> {
  let problem: string | undefined;
  const kill = (why: string): void => {
    if (problem !== undefined) return;
    problem = why;
    // The group may have gone, or not be ours to signal; either way `close` says when it is over.
    quietly(() => child.pid !== undefined && process.kill(-child.pid, 'SIGKILL'));
  };
  const onAbort = (): void => kill('did not finish in time');
  signal.addEventListener('abort', onAbort);
  child.on('error', (error) => kill(`could not be started: ${error.message}`));

  const output = { stdout: '', stderr: '' };
  await new Promise((finish) => {
    child.on('close', finish);
    for (const stream of STREAMS) {
      // A spawn that ran out of file descriptors has no streams.
      child[stream]?.on('data', (chunk: Buffer) => {
        output[stream] += chunk.toString('latin1');
        if (output.stdout.length + output.stderr.length > MAX_OUTPUT_BYTES) {
          kill(`printed more than ${MAX_OUTPUT_BYTES / MIB} MiB`);
          // A child that has left the group would otherwise be read from for ever.
          child[stream]?.destroy();
        }
        if (end && problem === undefined && output.stdout.endsWith(end) && output.stderr.includes(end)) finish(null);
      });
    }
  });
  signal.removeEventListener('abort', onAbort);
  child.removeAllListeners('error').removeAllListeners('close');
  for (const stream of STREAMS) child[stream]?.removeAllListeners('data');
  if (problem !== undefined) throw new Error(`${command} ${problem}`);
  return {
    stdout: Buffer.from(output.stdout, 'latin1').toString(),
    stderr: Buffer.from(output.stderr, 'latin1').toString(),
  };
}

/**
 * What the tool prints for each of `calls`, whose arguments are parted by blanks. One shell makes them in turn,
 * because each spawn costs the agent itself milliseconds.
 */
export async function runEach(
  path: string,
  calls: string[],
  signal: AbortSignal,
  env = process.env,
): Promise<string[]> {
  if (calls.length === 0) return [];
  const script = 'set -f; for call; do "$0" $call 2>&1; printf "\\036"; done';
  const { stdout } = await runTool('/bin/sh', ['-c', script, path, ...calls], env, signal, basename(path));
  const outputs = stdout.split('\u001E').slice(0, -1);
  if (outputs.length !== calls.length) throw new Error(`${basename(path)} printed ${excerpt(stdout)}`);
  return outputs;
}

/** How messages name a call. A list of fields would drown the cause. */
export function commandOf(path: string, args: string[]): string {
  return [basename(path), ...args.filter((word) => !word.includes('='))].join(' ');
}

/** Quotes what a failed tool had to say. */
export function errorOutputOf({ stdout, stderr }: ToolResult): string {
  const said = stderr.trim() || stdout.trim();
  return said ? excerpt(said) : 'it printed nothing';
}
