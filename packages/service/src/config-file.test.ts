import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { MusterError } from '@muster/model';
import fc from 'fast-check';
import { expect, it } from 'vitest';
import { anyText, asSaved, damaged, forAll, scratchFolder, valueOrRefusal } from '../../../test/support/properties.mjs';
import { readConfigFile } from './config-file.ts';

const SOUND = 'data-dir: /var/lib/muster\nport: 007\nlabel:\n  rack: r1\nallow-mount: [/a, /b]\n';

function reader() {
  const file = join(scratchFolder(), 'muster.yaml');
  return (text: string) => (writeFileSync(file, text), readConfigFile(file));
}

it('gives back any words that were written as JSON', async () => {
  const read = reader();
  await forAll(fc.array(anyText), async (words) =>
    expect(await read(JSON.stringify({ words }))).toEqual(new Map([['words', words]])),
  );
});

it('reads a file as any editor saves it', async () => {
  const read = reader();
  const expected = { 'data-dir': ['/var/lib/muster'], port: ['007'], label: ['rack=r1'], 'allow-mount': ['/a', '/b'] };
  await forAll(asSaved, async (save) => expect(Object.fromEntries(await read(save(SOUND)))).toEqual(expected));
});

it('takes or refuses a damaged file', async () => {
  const read = reader();
  await forAll(damaged(SOUND), async (text) => valueOrRefusal(MusterError, () => read(text)));
  const aliases = Array.from({ length: 30 }, (_, at) => `a${at + 1}: &a${at + 1} [*a${at}, *a${at}]`);
  await expect(read(['a0: &a0 x', ...aliases].join('\n'))).rejects.toThrow('Excessive alias count');
});
