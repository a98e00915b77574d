import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { driverErrorIn } from './driver-error.ts';
import { type ListedChip, parseInfo } from './info.ts';
import { logicIdsOf, mappedAs, parseMapping } from './mapping.ts';

const folder = process.env.MUSTER_TEST_DATA ? join(process.env.MUSTER_TEST_DATA, 'npu-smi') : '';
const sample = (name: string) => readFileSync(join(folder, name), 'utf8');

const chipsIn = (text: string) => parseInfo(text).chips.map(({ processes: _processes, ...chip }) => chip);

function samples(): { name: string; text: string; chips?: ListedChip[] }[] {
  return readdirSync(folder)
    .filter((name) => name.endsWith('.json'))
    .map((name) => ({ name, text: sample(name.replace(/json$/, 'txt')), ...JSON.parse(sample(name)) }));
}

describe.skipIf(!folder)('published npu-smi output', () => {
  it('reads as its labels say, with either line ending', () => {
    const tables = samples().filter(({ chips }) => chips);
    expect(tables.length).toBeGreaterThan(0);
    for (const { name, text, chips = [] } of tables) {
      const expected = chips.map((chip) => ({ ...chip, physicalId: chip.physicalId ?? null }));
      expect(chipsIn(text), name).toEqual(expected);
      expect(chipsIn(text.replaceAll('\n', '\r\n')), name).toEqual(expected);
    }
  });

  it('has each row of its process table on a chip', () => {
    for (const { name, text } of samples().filter(({ chips }) => chips)) {
      const rows = text.includes('Process id') ? text.slice(text.indexOf('Process id')) : '';
      const pids = [...rows.matchAll(/^\|[\d ]+\| (\d+) /gm)].map(([, pid]) => Number(pid));
      const listed = parseInfo(text).chips.flatMap(({ processes = [] }) => processes.map(({ pid }) => pid));
      expect(listed, name).toEqual(pids);
    }
  });

  it('loses only the chip whose row is left out', () => {
    for (const { name, text, chips = [] } of samples().filter(({ chips = [] }) => chips.length > 1)) {
      const lines = text.split('\n');
      const rows = [...lines.keys()].filter((at) => /^\| [\d ]/.test(lines[at] ?? '')).slice(0, 2 * chips.length);
      for (const [index, at] of rows.entries()) {
        const read = chipsIn(lines.toSpliced(at, 1).join('\n'));
        const working = read.filter(({ reportedHealth }) => reportedHealth !== 'UNKNOWN');
        expect(working, name).toMatchObject(chips.toSpliced(index >> 1, 1));
      }
    }
  });

  it('is a failure with a known cause where it is labelled so', () => {
    const failures = samples().filter(({ chips }) => !chips);
    expect(failures.length).toBeGreaterThan(0);
    for (const { name, text } of failures) {
      expect(() => chipsIn(text), name).toThrow('no chip rows');
      expect(driverErrorIn(text), name).toMatch(/^driver error -\d+ \((?!meaning unknown)/);
    }
  });

  it('never reads as fewer chips when cut, unless the cut leaves a whole table', () => {
    for (const { name, text, chips = [] } of samples()) {
      const misread: string[] = [];
      // Far enough to cover the first few chips; later ones are cut in the same ways.
      for (let length = 0; length < Math.min(text.length, 1500); length++) {
        const cut = text.slice(0, length);
        const endsWithWholeRule = cut.trimEnd().endsWith('+') && /^ *\n/.test(text.slice(cut.trimEnd().length));
        try {
          if (!endsWithWholeRule && chipsIn(cut).length < chips.length) misread.push(cut);
        } catch {
          // A failure is the right answer.
        }
      }
      expect(misread, name).toEqual([]);
    }
  });

  it.each([
    ['910b1-8cards-24.1.rc3.txt', 'mapping-910a.txt'],
    ['910b1-8cards-24.1.rc3.txt', 'mapping-910b-mcu.txt'],
    ['310p3-duo-critical-25.0.rc1.b033.txt', 'mapping-310p-duo.txt'],
  ])('gives the chips of %s their logic ids from %s', (table, mapping) => {
    const chips = chipsIn(sample(table)).toReversed();
    const rows = parseMapping(sample(join('other', mapping)));
    expect(logicIdsOf(chips, (chip) => mappedAs(rows, chip)?.logicId)).toEqual([7, 6, 5, 4, 3, 2, 1, 0]);
  });
});
