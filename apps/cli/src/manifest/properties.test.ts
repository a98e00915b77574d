import { Readable } from 'node:stream';
import { MusterError } from '@muster/model';
import fc from 'fast-check';
import { expect, it } from 'vitest';
import { stringify } from 'yaml';
import {
  anyWord,
  asSaved,
  damaged,
  damagedData,
  forAll,
  forSome,
  valueOrRefusal,
} from '../../../../test/support/properties.mjs';
import { MANIFESTS } from '../../../../test/support/manifests.mjs';
import { readManifests } from './read.ts';

async function read(content: string | Buffer) {
  const located = await readManifests([{ file: 'a.yaml', open: () => Readable.from([Buffer.from(content)]) }]);
  return located.map(({ manifest }) => manifest);
}

const asYaml = (manifests: unknown[]) =>
  manifests.map((each) => stringify(each, { aliasDuplicateObjects: false })).join('---\n');
const WRITERS = [
  (manifests: unknown[]) => JSON.stringify(manifests),
  (items: unknown[]) => JSON.stringify({ items }, null, '\t'),
  (manifests: unknown[]) => stringify(manifests, { collectionStyle: 'flow', defaultStringType: 'QUOTE_DOUBLE' }),
];
const some = fc.shuffledSubarray(MANIFESTS, { minLength: 1, maxLength: 3 });
const jobWith = (template: object) => ({ ...MANIFESTS[0], spec: { template } });

it('gives back any command and variables that were written as JSON or quoted YAML', async () => {
  const env = fc.dictionary(fc.stringMatching(/^[A-Z]\w{0,8}$/), anyWord, { noNullPrototype: true });
  await forAll(fc.array(anyWord), env, fc.constantFrom(...WRITERS), async (words, variables, write) => {
    const job = jobWith({ command: ['run', ...words], env: variables });
    expect(await read(write([job]))).toEqual([job]);
  });
});

it('keeps the spelling of any number or boolean where text is wanted', async () => {
  const bare = fc.oneof(
    fc.stringMatching(/^[-+]?(0[xo])?\d{1,22}(\.\d{0,4})?(e\d{1,3})?$/),
    fc.constantFrom('True', 'no', '.inf', '.NaN'),
  );
  await forAll(bare, async (spelling) => {
    const job = (value: string) => jobWith({ command: ['run', value], env: { A: value } });
    expect(await read(asYaml([job('BARE')]).replaceAll('BARE', spelling))).toEqual([job(spelling)]);
  });
});

it('reads a file as any editor saves it', async () => {
  await forAll(some, asSaved, fc.constantFrom('utf8', 'utf16le'), async (manifests, save, encoding) => {
    const text = save(asYaml(manifests));
    expect(await read(Buffer.from(encoding === 'utf8' ? text : text.replace(/^\uFEFF?/, '\uFEFF'), encoding))).toEqual(
      manifests,
    );
  });
});

it('takes or refuses any damage to the text or the data', async () => {
  const anchored = `${asYaml([MANIFESTS[0]])}---\n- &a { kind: Job, metadata: &b { name: x } }\n- <<: [*a, *b]\n  ? k\n  : !!str |-\n    text\n`;
  const texts = fc.oneof(
    damaged(some.map(asYaml)),
    damaged(anchored),
    damaged(some.map(WRITERS[0])),
    damagedData(...MANIFESTS).map((data) => asYaml([data])),
  );
  await forSome(2, texts, async (text) => {
    const manifests = await valueOrRefusal(MusterError, () => read(text));
    expect(manifests?.length).not.toBe(0);
  });
});
