import { expect, test } from 'vitest';
import { TestBench } from './test-bench.ts';

const ASKING = { v: 1, type: 'welcome', heartbeatMs: 1000, leaseMs: 8000, wantsKubeletListing: true } as const;
const listingOf = (...names: string[]) => ({
  pods: names.map((name) => ({ namespace: 'default', name, devices: [] })),
});

async function reconnectAsking(bench: TestBench): Promise<void> {
  bench.link.events.closed('reset');
  await bench.clock.advance(100);
  bench.link.events.opened('10.0.0.7');
  bench.tell(ASKING);
}

test("the node's pods are listed on each connection, and again only when they change", async () => {
  const bench = await TestBench.connected();
  bench.listKubelet(listingOf('a'));
  await reconnectAsking(bench);
  bench.listKubelet(listingOf('a'));
  bench.listKubelet(listingOf('a', 'b'));
  expect(bench.sent('kubeletListing')).toMatchObject([listingOf('a'), listingOf('a', 'b')]);
  await reconnectAsking(bench);
  expect(bench.sent('kubeletListing')).toMatchObject([listingOf('a', 'b')]);
});

test('a coordinator that does not ask for them is not sent them', async () => {
  const bench = await TestBench.connected();
  await reconnectAsking(bench);
  await bench.reconnect();
  bench.listKubelet(listingOf('a'));
  expect(bench.sent('kubeletListing')).toEqual([]);
});
