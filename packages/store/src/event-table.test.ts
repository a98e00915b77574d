import { expect, it } from 'vitest';
import { SqliteStore } from './index.ts';

const event = (name, fields) => ({
  at: 1000.4,
  kind: 'Host',
  name,
  type: 'Lost',
  warning: false,
  message: '',
  ...fields,
});

it('reads events newest first, by each filter and in pages', () => {
  const store = new SqliteStore(':memory:');
  store.commit(
    1,
    [],
    [event('a'), event("b'--", { type: 'Ready' }), event('j', { kind: 'Job', namespace: 'lab', warning: true })],
  );
  const names = (query) => store.events.read({ limit: 10, ...query }).map(({ name }) => name);

  expect(names({ warnings: false })).toEqual(['j', "b'--", 'a']);
  expect(names({ name: "b'--" })).toEqual(["b'--"]);
  expect(names({ kind: 'Host', type: 'Lost,Read' })).toEqual(['a']);
  expect(names({ before: 3, limit: 1 })).toEqual(["b'--"]);
  expect(store.events.read({ namespace: 'lab', warnings: true, limit: 10 })).toEqual([
    { ...event('j', { kind: 'Job', namespace: 'lab', warning: true }), number: 3, at: '1970-01-01T00:00:01.000Z' },
  ]);
});

it('keeps no event of a commit that fails', () => {
  const store = new SqliteStore(':memory:');
  expect(() => store.commit(1, [{ table: 'jobs', id: 'j', after: { big: 1n } }], [event('a')])).toThrow('BigInt');
  expect(store.events.read({ limit: 10 })).toEqual([]);
});

it("gives a reader of some namespaces no event that names another's work or slices", () => {
  const store = new SqliteStore(':memory:');
  const shown = [event('host'), event('mine', { kind: 'Job', namespace: 'lab' }), event('used', { kind: 'Slice' })];
  const hidden = [
    event('theirs', { kind: 'Job', namespace: 'other' }),
    event('unused', { kind: 'Slice' }),
    event('used', { kind: 'Slice', type: 'SliceRequested' }),
    ...['Preempting', 'Withheld'].map((type) => event('fleet', { kind: 'Fleet', type })),
  ];
  store.commit(1, [], [...shown, ...hidden]);
  const names = store.events.read({ limit: 10, within: ['lab'], slices: ['used'] }).map(({ name }) => name);
  expect(names).toEqual(['used', 'mine', 'host']);
  expect(store.events.read({ limit: 10 })).toHaveLength(8);
});
