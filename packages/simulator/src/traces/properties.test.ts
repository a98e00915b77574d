import { MusterError } from '@muster/model';
import fc from 'fast-check';
import { expect, it } from 'vitest';
import {
  anyText,
  asSaved,
  damaged,
  damagedData,
  forAll,
  expectNoHang,
  valueOrRefusal,
  withoutHanging,
} from '../../../../test/support/properties.mjs';
import { readSettings } from '../replay/settings.ts';
import { readTable } from './csv.ts';
import { readFaults } from './fault-list.ts';
import { readHistory } from './history.ts';
import { readJobs } from './job-table.ts';
import { readHosts, readPods } from './pack-tables.ts';

const TABLES = [
  [
    'hosts',
    'sn,cpu_milli,memory_mib,gpu,model\nn1,64000,262144,8,V100\nn2,32000,2.62144E+05,0,\n',
    (text: string) => readHosts('a.csv', Buffer.from(text)),
  ],
  [
    'pods',
    'name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec\np1,1000,1024,1,500,"A10|T4"\n',
    (text: string) => readPods('a.csv', Buffer.from(text)),
  ],
  [
    'jobs',
    'job_id,submission_time,duration,num_gpu\nj1,100,60,16\nj2,130,5,1\n',
    (text: string) => readJobs('a.csv', Buffer.from(text), 8),
  ],
] as const;

it('gives back the cells of any table that a spreadsheet wrote', () => {
  const cell = anyText.map((text) => `x${text}`);
  const rows = fc.array(fc.tuple(cell, cell));
  forAll(
    rows,
    fc.constantFrom(',', ';', '\t'),
    fc.constantFrom('', '\uFEFF', 'A title\r\n'),
    (cells, delimiter, start) => {
      const lines = [['Name', 'SIZE'], ...cells].map((row) =>
        row.map((text) => `"${text.replaceAll('"', '""')}"`).join(delimiter),
      );
      const table = readTable('a.csv', Buffer.from(start + lines.join('\r\n')), ['size', 'name']);
      expect(table.map((row) => [row.text('name'), row.text('size')])).toEqual(cells);
    },
  );
});

it.each(TABLES)(
  'reads a table of %s as any editor saves it, and takes or refuses a damaged one',
  (_name, sound, read) => {
    forAll(asSaved, damaged(sound), (save, text) => {
      expect(read(save(sound))).toEqual(read(sound));
      const numbers = (valueOrRefusal(MusterError, () => read(text)) ?? [])
        .flatMap(Object.values)
        .filter((value) => typeof value === 'number');
      expect(numbers.filter((number) => !Number.isSafeInteger(number) || number < 0)).toEqual([]);
    });
  },
);

it('does not hang on a very wide table', () => {
  const [, sound, read] = TABLES[2];
  const wide =
    sound.replace('\n', `,${Array.from({ length: 60_000 }, (_, at) => `c${at}`).join()}\n`) + 'j,1,1,1\n'.repeat(2000);
  expect(withoutHanging(() => read(wide))).toHaveLength(2002);
});

it('pairs the starts and ends of faults, in any order', () => {
  const outages = fc.array(fc.tuple(fc.nat(3), fc.nat(300), fc.integer({ min: 1, max: 30 })), { minLength: 1 });
  forAll(outages, (list) => {
    const events = list.flatMap(([node_id, start, days], fault) => [
      { node_id, event_time: start + days, event_type: 'fault_end', fault_type: { fault } },
      { node_id, event_time: start, event_type: 'fault_start', fault_type: { fault } },
    ]);
    const read = readFaults('a.json', JSON.stringify(events)).outages;
    const inDays = read.map(({ host, startMs, endMs }) =>
      [host, startMs / 86_400_000, (endMs - startMs) / 86_400_000].join(),
    );
    expect(inDays.sort()).toEqual(list.map((each) => each.join()).sort());
  });
});

const job = {
  replicas: 1,
  chips: 8,
  chipModels: [],
  priority: 0,
  spares: 0,
  preload: false,
  restart: 'job',
  submitMs: 0,
  durationMs: 5,
};

it.each([
  [
    readFaults,
    [
      { node_id: 'a', event_time: 1, event_type: 'fault_start', fault_type: { Level: 'Hardware' } },
      { node_id: 'a', event_time: 2, event_type: 'fault_end', fault_type: { Level: 'Hardware' } },
    ],
  ],
  [
    readHistory,
    {
      spanMs: 9,
      hosts: [{ name: 'a', chips: 8, model: 'm' }],
      jobs: [job],
      outages: [{ host: 'a', startMs: 1, endMs: 2 }],
    },
  ],
])('takes or refuses a damaged JSON trace: %o', (read, sound) => {
  expect(read('a.json', JSON.stringify(sound))).toBeDefined();
  forAll(
    fc.oneof(
      damaged(JSON.stringify(sound)),
      damagedData(sound).map((data) => JSON.stringify(data)),
    ),
    (text) => valueOrRefusal(MusterError, () => read('a.json', text)),
  );
});

it('takes or refuses damaged settings of a replay', () => {
  const sound = 'spares=2, restart = pod,detect-time=5s,checkpoint-every=never';
  expect(readSettings(sound)).toMatchObject({ restart: 'pod', detectMs: 5000 });
  forAll(damaged(sound), (text) => valueOrRefusal(MusterError, () => readSettings(text)));
  expectNoHang(sound, readSettings, MusterError);
});
