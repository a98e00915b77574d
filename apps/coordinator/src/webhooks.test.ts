import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { INCIDENT_CLOSED } from '@muster/engine';
import { SqliteStore } from '@muster/store';
import { expect, it, onTestFinished, vi } from 'vitest';
import { sendWebhooks } from './webhooks.ts';

it('posts again to a receiver that takes a post and never answers', async () => {
  const receiver = createServer().listen(0, '127.0.0.1');
  await once(receiver, 'listening');
  const dir = mkdtempSync(join(tmpdir(), 'muster-test-'));
  const flags = { webhookUrl: `http://127.0.0.1:${receiver.address().port}`, webhookSecretFile: join(dir, 'secret') };
  writeFileSync(flags.webhookSecretFile, 'a secret of some length');
  const delivery = { number: 1, at: Date.now(), message: '', detail: '{"metadata":{"uid":"a"}}', done: vi.fn() };
  const log = { warn: vi.fn() };

  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
  const stop = sendWebhooks(flags, {
    engine: { acting: true, onCommit() {} },
    store: { events: { follow: () => () => delivery } },
    log,
  });
  onTestFinished(() => {
    stop();
    vi.useRealTimers();
    receiver.close().closeAllConnections();
    rmSync(dir, { recursive: true });
  });
  await once(receiver, 'request');
  vi.advanceTimersByTime(10_000);
  vi.useRealTimers();
  await once(receiver, 'request');
  expect(log.warn.mock.calls[0][0]).toEqual({ reason: 'the receiver did not answer in time' });
  expect(delivery.done).not.toHaveBeenCalled();
});

it('goes ahead of a post that is refused, and does not lose it to a restart', async () => {
  const taken = [];
  let refused = 'a';
  const receiver = createServer(async (request, response) => {
    const { uid } = (await json(request)).data.metadata;
    if (uid !== refused) taken.push(uid);
    response.writeHead(uid === refused ? 422 : 200).end();
  }).listen(0, '127.0.0.1');
  await once(receiver, 'listening');
  const dir = mkdtempSync(join(tmpdir(), 'muster-test-'));
  const flags = { webhookUrl: `http://127.0.0.1:${receiver.address().port}`, webhookSecretFile: join(dir, 'secret') };
  writeFileSync(flags.webhookSecretFile, 'a secret of some length');
  const store = new SqliteStore(join(dir, 'muster.db'));
  const next = store.events.follow('webhook', INCIDENT_CLOSED);
  const closed = { at: Date.now(), kind: 'Job', name: 'train', type: INCIDENT_CLOSED, warning: false, message: '' };
  store.commit(
    1,
    [],
    ['a', 'b', 'c'].map((uid) => ({ ...closed, detail: JSON.stringify({ metadata: { uid } }) })),
  );
  const start = () => sendWebhooks(flags, { engine: { acting: true, onCommit() {} }, store, log: { warn() {} } });

  let stop = start();
  onTestFinished(() => {
    stop();
    store.close();
    receiver.close().closeAllConnections();
    rmSync(dir, { recursive: true });
  });
  await expect.poll(() => taken, { timeout: 20_000 }).toEqual(['b', 'c']);

  stop();
  refused = '';
  stop = start();
  await expect.poll(() => next(), { timeout: 20_000 }).toBeUndefined();
  expect(taken).toEqual(['b', 'c', 'a', 'b', 'c']);
});
