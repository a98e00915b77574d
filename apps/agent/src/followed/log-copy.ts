// The kubelet removes a pod's log as soon as the pod has gone. A file that is open can still be read to its end.
import * as fs from 'node:fs';
import { join } from 'node:path';
import { MIB, quietly } from '@muster/model';
import * as z from 'zod';
import { readText, replaceFile } from '../files.ts';
import { LOG_SEGMENTS } from '../process/pod-log.ts';

const CHUNK_BYTES = MIB;
const LINE_FEED = 0x0a;
const SPACE = 0x20;
const PARTIAL = 0x50;
/** The current file, and those that the kubelet has rotated and not yet compressed. */
const LOG_FILE = /^\d+\.log(\.[\d-]+)?$/;
/** Shared by every copy, as none yields while it has it. */
let chunk: Buffer | undefined;

const positionSchema = z.object({
  /** Tells the file from any other, whatever it has been renamed to. */
  file: z.string().optional(),
  readBytes: z.int(),
  /** The next byte is in a line that is longer than a chunk. */
  midLine: z.boolean(),
  writtenBytes: z.int(),
  segmentBytes: z.int(),
});
type Position = z.infer<typeof positionSchema>;

/** Copies what a container prints from its runtime's files into a log like a process pod's. */
export class LogCopy {
  readonly folder: string;
  readonly #positionFile: string;
  #position: Position;
  #fd: number | undefined;

  constructor(podFolder: string, limitBytes: number) {
    this.folder = join(podFolder, 'log');
    this.#positionFile = join(podFolder, 'position.json');
    const stored = quietly(() => positionSchema.parse(JSON.parse(readText(this.#positionFile) ?? '')));
    const segmentBytes = Math.ceil(limitBytes / LOG_SEGMENTS);
    this.#position = stored ?? { readBytes: 0, midLine: false, writtenBytes: 0, segmentBytes };
  }

  get hasBegun(): boolean {
    return this.#position.file !== undefined;
  }

  get keptBytes(): number {
    return Math.min(this.#position.writtenBytes, this.#position.segmentBytes * LOG_SEGMENTS);
  }

  /** `source` is the folder of the container's log files. Returns whether there may be more to copy at once. */
  copySome(source: string): boolean {
    const files = filesIn(source);
    const at = files.findIndex(({ id }) => id === this.#position.file);
    const current = files[at];
    if (this.#fd === undefined && current) this.#fd = openLog(current.path);
    if (this.#fd !== undefined && this.#copyChunk(this.#fd)) return true;
    // Listed before that last read, so the runtime had already left the file.
    const next = files[at + 1];
    if (!next) return false;
    const fd = openLog(next.path);
    this.close();
    this.#fd = fd;
    fs.mkdirSync(this.folder, { recursive: true, mode: 0o700 });
    this.#moveTo({ file: idOf(fs.fstatSync(fd)), readBytes: 0, midLine: false });
    return true;
  }

  close(): void {
    if (this.#fd !== undefined) fs.closeSync(this.#fd);
    this.#fd = undefined;
  }

  #copyChunk(fd: number): boolean {
    const { readBytes, midLine, writtenBytes } = this.#position;
    chunk ??= Buffer.allocUnsafe(CHUNK_BYTES);
    const length = fs.readSync(fd, chunk, 0, CHUNK_BYTES, readBytes);
    const whole = chunk.subarray(0, length).lastIndexOf(LINE_FEED) + 1;
    const taken = whole === 0 && length === CHUNK_BYTES ? length : whole;
    if (taken === 0) return false;
    const output = outputIn(chunk.subarray(0, taken), midLine);
    this.#write(output);
    this.#moveTo({ readBytes: readBytes + taken, midLine: whole === 0, writtenBytes: writtenBytes + output.length });
    return true;
  }

  /** Each byte has its place, so what an agent wrote just before it died is only written over with the same. */
  #write(bytes: Buffer): void {
    const { writtenBytes, segmentBytes } = this.#position;
    const segment = (number: number): string => join(this.folder, `${segmentBytes}.${number}`);
    for (let done = 0; done < bytes.length;) {
      const [number, at] = [Math.floor((writtenBytes + done) / segmentBytes), (writtenBytes + done) % segmentBytes];
      if (at === 0) fs.rmSync(segment(number - LOG_SEGMENTS), { force: true });
      const fd = fs.openSync(segment(number), fs.constants.O_WRONLY | fs.constants.O_CREAT, 0o600);
      try {
        done += fs.writeSync(fd, bytes, done, Math.min(bytes.length - done, segmentBytes - at), at);
      } finally {
        fs.closeSync(fd);
      }
    }
  }

  #moveTo(change: Partial<Position>): void {
    this.#position = { ...this.#position, ...change };
    replaceFile(this.#positionFile, JSON.stringify(this.#position));
  }
}

function idOf({ ino, birthtimeMs }: fs.Stats): string {
  return `${ino} ${birthtimeMs}`;
}

/** Oldest first. A link, as Docker leaves here, leads to another format. */
function filesIn(source: string): { path: string; id: string }[] {
  const age = (name: string): string => (name.endsWith('.log') ? `${name}~` : name);
  return (quietly(() => fs.readdirSync(source)) ?? [])
    .filter((name) => LOG_FILE.test(name))
    .sort((a, b) => (age(a) < age(b) ? -1 : 1))
    .flatMap((name) => {
      const path = join(source, name);
      const stats = quietly(() => fs.lstatSync(path));
      return stats?.isFile() ? [{ path, id: idOf(stats) }] : [];
    });
}

function openLog(path: string): number {
  return fs.openSync(path, fs.constants.O_RDONLY | fs.constants.O_NOFOLLOW | fs.constants.O_NONBLOCK);
}

/** Each line is `TIME STREAM TAG TEXT`, and the tag `P` says that the program had not ended the line there. It works in place. */
function outputIn(lines: Buffer, midLine: boolean): Buffer {
  let length = 0;
  for (let start = 0; start < lines.length;) {
    const end = lines.indexOf(LINE_FEED, start) + 1 || lines.length;
    const after = (from: number): number => Math.min(lines.indexOf(SPACE, from) + 1 || end, end);
    const tag = start === 0 && midLine ? undefined : after(after(start));
    const text = tag === undefined ? start : after(tag);
    const isPartial = tag !== undefined && lines[tag] === PARTIAL && lines[end - 1] === LINE_FEED;
    length += lines.copy(lines, length, text, Math.max(isPartial ? end - 1 : end, text));
    start = end;
  }
  return lines.subarray(0, length);
}
