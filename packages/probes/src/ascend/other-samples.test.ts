import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { fieldsOf, parseEcc, parseHealth, parseSuperPod } from './details.ts';
import { parseDeviceIp, parseHccnConf, parseLinkDowns, parseLinkUp, parseNetHealthy } from './hccn.ts';
import { logicIdsOf, mappedAs, parseMapping } from './mapping.ts';

const folder = process.env.MUSTER_TEST_DATA ? join(process.env.MUSTER_TEST_DATA, 'npu-smi/other') : '';
const EIGHT = [0, 1, 2, 3, 4, 5, 6, 7];

const mappingOf = (cards: number[], chips: number[]) => (text: string) =>
  logicIdsOf(
    cards.flatMap((card) => chips.map((chip) => ({ card, chip, reportedHealth: 'OK' }))),
    (chip) => mappedAs(parseMapping(text), chip)?.logicId,
  );

function allDetails(text: string) {
  expect(() => parseHealth(text)).toThrow('no codes');
  return [parseEcc(text).size, parseSuperPod(text)];
}

const fault = (code: string, text: string) => ({ code, severity: null, text: expect.stringContaining(text) });

const READINGS: Record<string, [read: (text: string) => unknown, expected: unknown]> = {
  'health-ok.txt': [parseHealth, { word: 'OK', codes: [] }],
  'health-alarm-three-codes.txt': [
    parseHealth,
    {
      word: 'Alarm',
      codes: [
        fault('A4025021', 'heart beat lost'),
        fault('8C03A000', 'process-manager'),
        fault('8C084E00', 'Heartbeat Lost'),
      ],
    },
  ],
  'invalid-card-id.txt': [allDetails, [0, null]],
  'ecc-910.txt': [parseEcc, new Map([[0, { singleBit: 0, doubleBit: 0, isolatedPages: 0 }]])],
  // The probe takes these from the table. The controller's temperature follows the chip's.
  'common-910b.txt': [
    (text) =>
      fieldsOf(text).flatMap(([key, value]) => (/^(chip id|hbm|temp|npu real)/.test(key) ? [Number(value)] : [])),
    [0, 91, 46, 130.4, 40],
  ],
  'mapping-910a.txt': [mappingOf(EIGHT, [0]), EIGHT],
  'mapping-910b-mcu.txt': [mappingOf(EIGHT, [0]), EIGHT],
  'mapping-310p-duo.txt': [mappingOf([1, 2, 4, 5], [0, 1]), EIGHT],
  'link-up.txt': [parseLinkUp, true],
  'link-down.txt': [parseLinkUp, false],
  'link-stat-flaps.txt': [parseLinkDowns, ['Tue Aug  1 14:44:40 2022', 'Tue Aug  1 14:43:40 2022']],
  'net-health-success.txt': [parseNetHealthy, true],
  'net-health-init.txt': [parseNetHealthy, true],
  'net-health-fault.txt': [parseNetHealthy, false],
  'net-health-socket-failed.txt': [parseNetHealthy, false],
  'ip.txt': [parseDeviceIp, '10.20.11.24'],
  'hccn-conf-8cards.txt': [parseHccnConf, new Map(EIGHT.map((id) => [id, `10.20.11.${id + 11}`]))],
  'hccn-conf-first-card.txt': [parseHccnConf, new Map([[0, '29.1.137.205']])],
};

describe.skipIf(!folder)("published output of the Ascend tools' other commands", () => {
  it('has a reading here for every sample', () => {
    expect(
      readdirSync(folder)
        .filter((name) => name.endsWith('.txt'))
        .sort(),
    ).toEqual(Object.keys(READINGS).sort());
  });

  it.each(Object.entries(READINGS))('reads %s, with either line ending', (name, [read, expected]) => {
    const text = readFileSync(join(folder, name), 'utf8');
    expect(read(text)).toEqual(expected);
    expect(read(text.replaceAll('\n', '\r\n'))).toEqual(expected);
  });
});
