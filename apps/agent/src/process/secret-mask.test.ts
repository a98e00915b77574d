import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { MIB } from '@muster/model';
import fc from 'fast-check';
import { expect, it, onTestFinished } from 'vitest';
import { forAll } from '../../../../test/support/properties.mjs';
import { maskLog, readLog, readLogTail } from './pod-log.ts';
import { SecretMask } from './secret-mask.ts';

const stars = (text: string) => '*'.repeat(Buffer.byteLength(text));

function newFolder() {
  const folder = mkdtempSync(join(tmpdir(), 'muster-test-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  return folder;
}

function write(folder: string, text: string, size: number) {
  const bytes = Buffer.from(text);
  for (let at = 0; at < bytes.length; at += size)
    writeFileSync(join(folder, `${size}.${at / size}`), bytes.subarray(at, at + size));
}

it.each([
  ['pässword', 'a pässword, pässword', `a ${stars('pässword')}, ${stars('pässword')}`],
  ['abab', 'xabababx', 'x******x'],
  ['first\nsecond\n}\n', 'first\nsecond\n}\n', '*****\n******\n*\n'],
  ['first\nsecond', '[rank 0] first\n[rank 0] second\n', '[rank 0] *****\n[rank 0] ******\n'],
  [`it's "so"`, `+ A='it'\\''s "so"' {"a":"it's \\"so\\""}`, `+ A='************' {"a":"***********"}`],
  ['p@ss/word$1', String.raw`declare -x A="p@ss/word\$1"`, 'declare -x A="************"'],
  ['a`b"c\\d', 'A="a\\`b\\"c\\\\d"', 'A="**********"'],
  [`it's`, `export A='it'"'"'s'`, `export A='********'`],
  [`it's "so"`, String.raw`{'A': 'it\'s "so"'}`, `{'A': '**********'}`],
  ['"a"\\b\tc', String.raw`'"a"\\b\tc'`, `'*********'`],
  ['hunter2', 'killed at hunt', 'killed at ****'],
  ['on', 'one', 'one'],
])('masks %j in %j', (value, output, masked) => {
  expect(new SecretMask([value]).apply(Buffer.from(output), { cutBefore: false, open: false }).toString()).toBe(masked);
});

it('shows a follower the same, however the output is written, cut into files and read', () => {
  const values = ['abcab', 'cabba', 'bbbbbbb'];
  const mask = new SecretMask(values);
  const text = fc
    .array(fc.constantFrom(...values, 'a', 'b', 'c', '\n'), { maxLength: 12 })
    .map((parts) => `${parts.join('')}.`);
  const size = fc.integer({ min: 1, max: 20 });
  forAll(text, size, size, size, (output, segmentBytes, written, maxBytes) => {
    const folder = newFolder();
    let shown = '';
    for (let length = written; length < output.length + written; length += written) {
      write(folder, output.slice(0, length), segmentBytes);
      for (let more = true; more;) {
        const { bytes } = readLog(folder, { offset: shown.length, maxBytes }, { mask, open: true });
        shown += bytes.toString();
        more = bytes.length > 0;
      }
    }
    const isSecret = (at: number) =>
      values.some((value) => value.split('').some((_, back) => back <= at && output.startsWith(value, at - back)));
    expect(shown).toBe(
      output
        .split('')
        .map((char, at) => (isSecret(at) ? '*' : char))
        .join(''),
    );
  });
});

it('masks what is left of a secret whose start was dropped, or lies before the tail', () => {
  const [folder, mask] = [newFolder(), new SecretMask(['0123456789'])];
  write(folder, 'token=0123456789 ok', 10);
  expect(readLogTail(folder, 5, mask)).toBe('** ok');
  rmSync(join(folder, '10.0'));
  expect(readLog(folder, { offset: 0, maxBytes: 99 }, { mask }).bytes.toString()).toBe('****** ok');
});

it('masks the files of a finished log, across its parts', () => {
  const folder = newFolder();
  const output = (secret: string) => `${secret}${'.'.repeat(MIB - 10)}${secret}${'.'.repeat(MIB / 2 - 7)}${secret}\n`;
  write(folder, output('hunter2'), MIB / 2);
  maskLog(folder, new SecretMask(['hunter2']));
  const stored = readdirSync(folder).map((name) => readFileSync(join(folder, name), 'utf8'));
  expect(stored.join('') === output('*******')).toBe(true);
});
