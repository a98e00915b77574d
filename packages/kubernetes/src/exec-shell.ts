// Kubernetes cannot end a command, waits for whatever that leaves in the background, and may lose its exit code if it
// leaves input unread. So a shell runs it, and tells of its start and its end within the output.
import { randomUUID } from 'node:crypto';
import { Writable } from 'node:stream';
import { finished } from 'node:stream/promises';
import type { Exec } from '@muster/engine';
import { inEnvironment } from './container.ts';

export type Outputs = Pick<Exec, 'stdout' | 'stderr'>;

/** `$0` marks the end of each output, after a byte that `ps` would not show. It then takes input until it is dropped. */
const SCRIPT = String.raw`echo $$; exec 3>&2 2>/dev/null
(exec 2>&3 3>&-; exec "$@"); code=$?
printf '\036%s%03d' "$0" $code; printf '\036%s%03d' "$0" $code >&3
while read -r _; do :; done; exit $code`;
const BEFORE_MARK = '\u001e';
const CODE_DIGITS = 3;
const LINE_FEED = 0x0a;
const MOST_EARLY_CHUNKS = 64;

export function discarded(): Outputs {
  const sink = new Writable({ write: (_chunk, _encoding, done) => done() });
  return { stdout: sink, stderr: sink };
}

/** Takes the shell's output, and passes on the command's. */
export class ExecShell implements Outputs {
  readonly command: string[];
  readonly stdout = this.#channel('stdout');
  readonly stderr = this.#channel('stderr');
  /** Resolves to its process group. */
  readonly started: Promise<number>;
  /** Resolves to its exit code, once all its output has been passed on. */
  readonly ended: Promise<number>;
  hasStarted = false;
  readonly #mark: Buffer;
  #outputs: Outputs;
  #onStart: (groupId: number) => void = () => {};
  #onEnd: (exitCode: number) => void = () => {};
  #firstLine = '';
  /** It may overtake the first line, or be the runtime's complaint that there is no shell. */
  readonly #early: Buffer[] = [];
  /** What may be the start of the mark; null once that has come. */
  readonly #held: Record<keyof Outputs, Buffer | null> = { stdout: Buffer.alloc(0), stderr: Buffer.alloc(0) };

  constructor(command: string[], outputs: Outputs) {
    const mark = randomUUID();
    this.command = ['sh', '-c', SCRIPT, mark, ...inEnvironment(command)];
    this.#mark = Buffer.from(BEFORE_MARK + mark);
    this.#outputs = outputs;
    this.started = new Promise((resolve) => (this.#onStart = resolve));
    this.ended = new Promise((resolve) => (this.#onEnd = resolve));
  }

  /** For a shell that has ended, perhaps without a mark. */
  async flush(): Promise<void> {
    await Promise.all([this.stdout, this.stderr].map((channel) => finished(channel.end())));
    for (const name of ['stdout', 'stderr'] as const)
      if (this.#held[name]?.length) this.#outputs[name].write(this.#held[name]);
  }

  discard(): void {
    this.#outputs = discarded();
  }

  #channel(name: keyof Outputs): Writable {
    return new Writable({
      highWaterMark: 0,
      write: (chunk: Buffer, _encoding, done) => {
        const bytes = this.hasStarted ? chunk : this.#afterFirstLine(name, chunk);
        if (this.#pass(name, bytes)) done();
        else this.#outputs[name].once('drain', done);
      },
    });
  }

  #afterFirstLine(name: keyof Outputs, chunk: Buffer): Buffer {
    const none = Buffer.alloc(0);
    if (name === 'stderr') {
      if (this.#early.length < MOST_EARLY_CHUNKS) this.#early.push(chunk);
      return none;
    }
    const end = chunk.indexOf(LINE_FEED);
    this.#firstLine = (this.#firstLine + chunk.toString('latin1', 0, end < 0 ? undefined : end)).slice(0, 10);
    if (end < 0 || !/^\d+$/.test(this.#firstLine) || Number(this.#firstLine) < 2) return none;
    this.hasStarted = true;
    this.#onStart(Number(this.#firstLine));
    for (const bytes of this.#early.splice(0)) this.#pass('stderr', bytes);
    return chunk.subarray(end + 1);
  }

  /** Returns whether the reader can take more. */
  #pass(name: keyof Outputs, chunk: Buffer): boolean {
    const held = this.#held[name];
    if (!held) return true;
    const bytes = held.length > 0 ? Buffer.concat([held, chunk]) : chunk;
    const at = this.#markIn(bytes);
    const hasRoom = at === 0 || this.#outputs[name].write(bytes.subarray(0, at));
    const code = bytes.toString('latin1', at + this.#mark.length, at + this.#mark.length + CODE_DIGITS);
    this.#held[name] = code.length === CODE_DIGITS ? null : bytes.subarray(at);
    if (!this.#held.stdout && !this.#held.stderr) this.#onEnd(Number(code));
    return hasRoom;
  }

  /** Where the mark starts, or may; the length if nowhere. */
  #markIn(bytes: Buffer): number {
    const whole = bytes.indexOf(this.#mark);
    if (whole >= 0) return whole;
    const last = bytes.lastIndexOf(BEFORE_MARK);
    const isStart = last >= 0 && bytes.subarray(last).equals(this.#mark.subarray(0, bytes.length - last));
    return isStart ? last : bytes.length;
  }
}
