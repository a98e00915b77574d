// A pod's log is a few equal segments, each named `<segment size>.<number>`. The oldest is deleted to make room,
// and since a name says where its bytes belong, offsets never shift.
import { closeSync, fstatSync, openSync, readdirSync, readSync, rmSync, writeFileSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import { codeOf, limits, MIB } from '@muster/model';
import type { LogSlice } from '@muster/supervisor';
import type { SecretMask } from './secret-mask.ts';

export const LOG_SEGMENTS = 8;

interface Segment {
  fd: number;
  start: number;
  end: number;
}

/** Null when the folder is gone or unreadable. While the log is `open`, what may be the start of a secret is held back. */
export function readLog(
  folder: string,
  { offset, maxBytes }: { offset: number; maxBytes: number },
  { mask = null, open = false }: { mask?: SecretMask | null; open?: boolean } = {},
): LogSlice | null {
  return withSegments(folder, (segments) => maskedSlice(segments, offset, maxBytes, mask, open));
}

/** The last lines, starting at a whole one unless a single line fills the limit. */
export function readLogTail(
  folder: string,
  bytes: number = limits.logTailBytes,
  mask: SecretMask | null = null,
): string {
  const tail = withSegments(folder, (segments) => {
    const offset = Math.max(0, (segments.at(-1)?.end ?? 0) - bytes);
    return maskedSlice(segments, offset, bytes, mask, false);
  });
  if (tail === null) return '';
  const text = tail.bytes.toString();
  return tail.offset === 0 ? text : text.slice(text.trimEnd().indexOf('\n') + 1);
}

/** Masks the files of a finished log in place, which needs no free block. A log that cannot be masked is deleted. */
export function maskLog(folder: string, mask: SecretMask): void {
  const rewrite = (segments: Segment[]): true => {
    let part = maskedSlice(segments, 0, MIB, mask, false);
    while (part.bytes.length > 0) {
      const { bytes, offset } = part;
      // Read before this part is written, or a secret that lies across the two would no longer be found.
      part = maskedSlice(segments, offset + bytes.length, MIB, mask, false);
      for (const { fd, start, end } of segments) {
        const [from, until] = [Math.max(start, offset), Math.min(end, offset + bytes.length)];
        if (from < until) writeSync(fd, bytes, from - offset, until - from, from - start);
      }
    }
    return true;
  };
  if (!withSegments(folder, rewrite, 'r+')) rmSync(folder, { recursive: true, force: true });
}

/** For a pod that never got as far as its own log writer. */
export function writeLog(folder: string, text: string): void {
  writeFileSync(join(folder, `${Buffer.byteLength(text)}.0`), text);
}

/** Opens them all first, so that one deleted during the read is still whole. */
function withSegments<T>(folder: string, read: (segments: Segment[]) => T, flags = 'r'): T | null {
  const segments: Segment[] = [];
  try {
    for (const name of readdirSync(folder)) {
      const [, segmentBytes, number] = /^(\d+)\.(\d+)$/.exec(name) ?? [];
      const fd = number === undefined ? undefined : openIfThere(join(folder, name), flags);
      const start = Number(segmentBytes) * Number(number);
      if (fd !== undefined) segments.push({ fd, start, end: start + fstatSync(fd).size });
    }
    return read(segments.toSorted((a, b) => a.start - b.start));
  } catch {
    return null;
  } finally {
    for (const { fd } of segments) closeSync(fd);
  }
}

function openIfThere(path: string, flags: string): number | undefined {
  try {
    return openSync(path, flags);
  } catch (error) {
    if (codeOf(error) === 'ENOENT') return undefined;
    throw error;
  }
}

/** Reads around the slice too, so that it is masked alike wherever it starts and ends. */
function maskedSlice(
  segments: Segment[],
  offset: number,
  maxBytes: number,
  mask: SecretMask | null,
  open: boolean,
): LogSlice {
  const plain = slice(segments, offset, maxBytes);
  if (mask === null || plain.bytes.length === 0) return plain;
  const unbrokenFrom = segments.reduceRight(
    (from, { start, end }) => (start < from && end >= from ? start : from),
    plain.offset,
  );
  const from = Math.max(plain.offset - mask.reach, unbrokenFrom);
  const before = plain.offset - from;
  const around = slice(segments, from, before + plain.bytes.length + mask.reach);
  const masked = mask.apply(around.bytes, { cutBefore: from > 0 && from === unbrokenFrom, open: open && around.atEnd });
  const bytes = masked.subarray(before, before + plain.bytes.length);
  return { bytes, offset: plain.offset, atEnd: plain.atEnd && bytes.length === plain.bytes.length };
}

function slice(segments: Segment[], offset: number, maxBytes: number): LogSlice {
  const ahead = segments.filter(({ start, end }) => end > Math.max(start, offset));
  const first = Math.max(offset, ahead[0]?.start ?? 0);
  const last = ahead.at(-1)?.end ?? first;
  const bytes = Buffer.alloc(Math.min(maxBytes, last - first));
  let length = 0;
  for (const { fd, start, end } of ahead) {
    const position = first + length;
    // A gap is output that a full disk lost. The next read starts after it.
    if (start > position || length === bytes.length) break;
    length += readSync(fd, bytes, length, Math.min(bytes.length - length, end - position), position - start);
  }
  return { bytes: bytes.subarray(0, length), offset: first, atEnd: first + length === last };
}
