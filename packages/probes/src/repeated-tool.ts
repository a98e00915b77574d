import { type ChildProcessWithoutNullStreams, spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import type { Socket } from 'node:net';
import { constants } from 'node:os';
import { awaitOutput, commandOf, errorOutputOf, type ToolResult } from './tool.ts';

const END = randomUUID();
/**
 * Runs its arguments once for each line that it reads. `cat` waits for any child that shares the tool's output, and
 * such a child may go on writing to standard error after the status.
 */
const SCRIPT = `while read -r _; do
  { "$@" </dev/null; printf '%03d${END}' $? >&2; } | command -p cat
  printf ${END}
done`;
const STATUS = new RegExp(`(\\d{3})${END}`);
const COULD_NOT_START = [126, 127];
const SIGNAL_BY_STATUS = new Map(Object.entries(constants.signals).map(([name, number]) => [128 + number, name]));

/**
 * Like `runTool`, for the call that a probe makes in every round, one at a time. It keeps a shell that starts the tool,
 * since forking the agent would be most of what an idle agent does. The shell ends with the agent.
 */
export class RepeatedTool {
  #shell: ChildProcessWithoutNullStreams | undefined;
  #call = '';

  async run(path: string, args: string[], env: () => NodeJS.ProcessEnv, signal: AbortSignal): Promise<ToolResult> {
    const command = commandOf(path, args);
    signal.throwIfAborted();
    const shell = this.#shellFor([path, ...args], env);
    const output = awaitOutput(shell, signal, command, END);
    shell.stdin?.write('\n');
    setReferenced(shell, true);
    const { stdout, stderr } = await output.finally(() => setReferenced(shell, false));
    const [, digits] = STATUS.exec(stderr) ?? [];
    if (!stdout.endsWith(END) || digits === undefined) throw new Error(`the shell that runs ${command} was ended`);

    const status = Number(digits);
    const killedBy = SIGNAL_BY_STATUS.get(status);
    const ending = killedBy ? `was ended by ${killedBy}` : `exited with status ${status}`;
    const result = {
      stdout: stdout.slice(0, -END.length),
      stderr: stderr.replace(STATUS, ''),
      failure: status === 0 ? null : ending,
      status: killedBy ? null : status,
    };
    if (COULD_NOT_START.includes(status)) throw new Error(`${command} could not be started: ${errorOutputOf(result)}`);
    return result;
  }

  #shellFor(call: string[], env: () => NodeJS.ProcessEnv): ChildProcessWithoutNullStreams {
    if (this.#shell?.stdin?.writable && call.join(' ') === this.#call) return this.#shell;
    this.#shell?.stdin?.destroy();
    this.#call = call.join(' ');
    this.#shell = spawn('/bin/sh', ['-c', SCRIPT, 'muster-probe', ...call], {
      env: env(),
      detached: true,
    });
    this.#shell.stdin?.on('error', () => {});
    return this.#shell;
  }
}

/** A waiting shell must not keep a command such as `muster-agent probe` from exiting. */
function setReferenced(shell: ChildProcessWithoutNullStreams, isReferenced: boolean): void {
  for (const handle of [shell, shell.stdout as Socket, shell.stderr as Socket])
    handle?.[isReferenced ? 'ref' : 'unref']();
}
