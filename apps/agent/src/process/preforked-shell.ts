import { type ChildProcess, spawn, type StdioOptions } from 'node:child_process';
import type { Socket } from 'node:net';

/** Without a whole line, as when the agent dies, it just exits. The folder that it waits in may have been made anew. */
const SCRIPT = 'read -r id && cd "$2/$id" && . ./wrapper.env && exec "$0" -c "$1" muster-pod "$id" </dev/null';
/** The next one must not compete with the pod that is starting. */
const REFILL_DELAY_MS = 30;

export interface PreforkedShellOptions {
  sh: string;
  podsDir: string;
  /** What the wrapper is given after `-c`. */
  script: string;
  stdio: Extract<StdioOptions, unknown[]>;
}

/** A shell that waits to become the next pod's wrapper, since forking the agent is the slowest step of a start. */
export class PreforkedShell {
  readonly #options: PreforkedShellOptions;
  #shell: ChildProcess | null = null;
  #refill: NodeJS.Timeout | undefined;

  constructor(options: PreforkedShellOptions) {
    this.#options = options;
  }

  start(): void {
    clearTimeout(this.#refill);
    const { sh, podsDir, script, stdio } = this.#options;
    try {
      const shell = spawn(sh, ['-c', SCRIPT, sh, script, podsDir], {
        cwd: podsDir,
        env: {},
        detached: true,
        stdio: ['pipe', ...stdio.slice(1)],
      });
      shell.on('error', () => {}).unref();
      (shell.stdin as Socket).on('error', () => {}).unref();
      this.#shell = shell;
    } catch {
      // The next pod's own spawn will name the cause.
    }
  }

  /** Null when no shell is waiting. Otherwise `leaveVariables` is called first, to write the pod's `wrapper.env`. */
  become(id: string, leaveVariables: () => void): ChildProcess | null {
    const shell = this.#shell;
    if (shell) leaveVariables();
    this.#shell = null;
    clearTimeout(this.#refill);
    this.#refill = setTimeout(() => this.start(), REFILL_DELAY_MS).unref();
    if (!shell?.stdin?.writable) return null;
    shell.stdin.write(`${id}\n`);
    // So short a write succeeds or fails at once.
    const wasListening = shell.stdin.errored === null;
    shell.stdin.destroy();
    return wasListening ? shell : null;
  }

  close(): void {
    clearTimeout(this.#refill);
    this.#shell?.stdin?.destroy();
    this.#shell = null;
  }
}
