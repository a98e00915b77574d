import { PassThrough } from 'node:stream';
import { systemClock } from '@muster/model';
import { expect, onTestFinished, test, vi } from 'vitest';
import { Cache } from './cache.ts';
import { PODS } from './objects.ts';

const pod = (name: string, version: number, uid = name) => ({ metadata: { name, uid, resourceVersion: `${version}` } });

/** A cache whose server answers its lists with these pages, and whose watches the test feeds. */
async function cacheListing(...pages: { items: object[]; metadata: object }[]) {
  const watches: { from: string; stream: PassThrough }[] = [];
  const api = {
    call: async () => pages.shift(),
    async open(_method: string, _path: string, { query }: { query: { resourceVersion: string } }) {
      watches.push({ from: query.resourceVersion, stream: new PassThrough() });
      return watches.at(-1)?.stream;
    },
  };
  const seen: string[] = [];
  const cache = new Cache(api as never, PODS, {
    clock: systemClock,
    log: { info() {}, warn() {}, error() {} },
    onChange: ({ metadata }, gone) => seen.push(`${gone ? '-' : '+'}${metadata?.uid}@${metadata?.resourceVersion}`),
    onState() {},
  });
  cache.start();
  onTestFinished(() => cache.stop());
  const watch = async (count: number) => {
    await vi.waitFor(() => expect(watches).toHaveLength(count), 20_000);
    return watches[count - 1]!;
  };
  /** Sends the events, ends the watch, and gives the version that the next one starts from. */
  const deliver = async (...events: [string, object][]) => {
    const count = watches.length;
    watches.at(-1)?.stream.end(events.map(([type, object]) => `${JSON.stringify({ type, object })}\n`).join(''));
    return (await watch(count + 1)).from;
  };
  await watch(1);
  return { cache, seen, deliver };
}

test('it lists every page, and resumes a closed watch from the last event or bookmark', async () => {
  const { seen, deliver } = await cacheListing(
    { items: [pod('a', 1)], metadata: { resourceVersion: '5', continue: 'more' } },
    { items: [pod('b', 2)], metadata: { resourceVersion: '5' } },
  );
  expect(await deliver(['MODIFIED', pod('a', 6)])).toBe('6');
  expect(await deliver(['BOOKMARK', { metadata: { resourceVersion: '9' } }])).toBe('9');
  expect(seen).toEqual(['+a@1', '+b@2', '+a@6']);
});

test('after a 410 it lists again, and tells of what went or was replaced meanwhile', async () => {
  const { seen, deliver } = await cacheListing(
    { items: [pod('a', 1), pod('b', 2), pod('c', 3)], metadata: { resourceVersion: '5' } },
    { items: [pod('b', 7, 'b2'), pod('c', 3)], metadata: { resourceVersion: '8' } },
  );
  expect(await deliver(['ERROR', { code: 410 }])).toBe('8');
  expect(seen.slice(3)).toEqual(['-a@1', '-b@2', '+b2@7']);
});

test('a lagging watch undoes no write, and a late answer brings nothing back', async () => {
  const { cache, seen, deliver } = await cacheListing({ items: [], metadata: { resourceVersion: '1' } });
  cache.remember(pod('a', 4));
  await deliver(['ADDED', pod('a', 2)], ['MODIFIED', pod('a', 3)]);
  expect(cache.get({ name: 'a' })).toEqual(pod('a', 4));
  await deliver(['DELETED', pod('a', 6)]);
  cache.remember(pod('a', 5));
  expect([cache.get({ name: 'a' }), seen]).toEqual([undefined, ['+a@4', '-a@6']]);
});

test('a late answer brings nothing back while an expired watch is being replaced', async () => {
  const late = {
    get items() {
      cache.remember(pod('a', 3));
      return [];
    },
    metadata: { resourceVersion: '8' },
  };
  const { cache, seen, deliver } = await cacheListing(
    { items: [pod('a', 1)], metadata: { resourceVersion: '2' } },
    late,
  );
  await deliver(['DELETED', pod('a', 4)], ['ERROR', { code: 410 }]);
  expect(seen).toEqual(['+a@1', '-a@4']);
});
