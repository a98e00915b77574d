import type { Readable, Writable } from 'node:stream';

/** Returns how to wait until a request is among the first `size` in line. It leaves when any of its streams closes. */
export function turns(size: number): (...streams: (Readable | Writable)[]) => Promise<void> {
  const line: (() => void)[] = [];
  return (...streams) =>
    new Promise((go) => {
      if (streams.some(({ destroyed }) => destroyed)) return go();
      if (line.push(go) <= size) go();
      const leave = (): void => {
        for (const stream of streams) stream.off('close', leave);
        line.splice(line.indexOf(go), 1);
        go();
        line[size - 1]?.();
      };
      for (const stream of streams) stream.on('close', leave);
    });
}
