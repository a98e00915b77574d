import { expect, it } from 'vitest';
import { markFor, printerFor } from './printer.ts';

async function printed(ranksShown: number, pieces: string[], template = {}): Promise<string[]> {
  const writes: string[] = [];
  const printer = printerFor(
    markFor({ spec: { template } }, 1, ranksShown),
    async (bytes) => void writes.push(bytes.toString('latin1')),
  );
  for (const piece of pieces) await printer.print(Buffer.from(piece, 'latin1'));
  await printer.finish();
  return writes;
}

it("passes one rank's bytes through", async () => {
  expect(await printed(1, ['a\xff\x1b[0m', '\r'])).toEqual(['a\xff\x1b[0m', '\r']);
});

it('marks the lines of a rank among others, and writes only whole ones', async () => {
  expect(await printed(2, ['a', 'b\n\n\xff', '\r\nend'])).toEqual([
    '[rank 1] ab\n[rank 1] \n',
    '[rank 1] \xff\r\n',
    '[rank 1] end\n',
  ]);
});

it("leaves the marks of a pod's processes, and gives its other lines the pod's", async () => {
  expect(await printed(2, ['setup\n[rank 3] step\n'], { processes: 'perChip' })).toEqual([
    '[pod 1] setup\n[rank 3] step\n',
  ]);
});

it('does not hold back an endless line', async () => {
  expect(await printed(2, Array<string>(4).fill('x'.repeat(600_000)))).toHaveLength(2);
});
