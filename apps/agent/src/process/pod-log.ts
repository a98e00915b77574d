// A pod's log is a few equal segments, each named `<segment size>.<number>`. The oldest is deleted to make room,
// and since a name says where its bytes belong, offsets never shift.
import { closeSync, fstatSync, openSync, readdirSync, readSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { limits, quietly } from '@muster/model';
import type { LogSlice } from '@muster/supervisor';

export const LOG_SEGMENTS = 8;

interface Segment {
  fd: number;
  start: number;
  end: number;
}

/** Null when the folder is gone or unreadable. */
export function readLog(folder: string, { offset, maxBytes }: { offset: number; maxBytes: number }): LogSlice | null {
  return withSegments(folder, (segments) => slice(segments, offset, maxBytes));
}

/** The last lines, starting at a whole one unless a single line fills the limit. */
export function readLogTail(folder: string, bytes: number = limits.logTailBytes): string {
  const tail = withSegments(folder, (segments) => {
    const offset = Math.max(0, (segments.at(-1)?.end ?? 0) - bytes);
    return slice(segments, offset, bytes);
  });
  if (tail === null) return '';
  const text = tail.bytes.toString();
  return tail.offset === 0 ? text : text.slice(text.trimEnd().indexOf('\n') + 1);
}

/** For a pod that never got as far as its own log writer. */
export function writeLog(folder: string, text: string): void {
  writeFileSync(join(folder, `${Buffer.byteLength(text)}.0`), text);
}

/** Opens them all first, so that one deleted during the read is still whole. */
function withSegments(folder: string, read: (segments: Segment[]) => LogSlice): LogSlice | null {
  const segments: Segment[] = [];
  try {
    for (const name of readdirSync(folder)) {
      const [, segmentBytes, number] = /^(\d+)\.(\d+)$/.exec(name) ?? [];
      const fd = number === undefined ? undefined : quietly(() => openSync(join(folder, name), 'r'));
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
