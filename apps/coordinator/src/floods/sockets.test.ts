import { once } from 'node:events';
import { expect, it, onTestFinished, vi } from 'vitest';
import { WebSocket, WebSocketServer } from 'ws';
import { answerPings, endWhenSilent } from './sockets.ts';

/** Both ends of a connection. Neither answers a ping by itself. */
async function connected() {
  const server = new WebSocketServer({ host: '127.0.0.1', port: 0, autoPong: false });
  await once(server, 'listening');
  const peer = new WebSocket(`ws://127.0.0.1:${server.address().port}`, { autoPong: false });
  const [[socket]] = await Promise.all([once(server, 'connection'), once(peer, 'open')]);
  onTestFinished(() => {
    vi.useRealTimers();
    peer.terminate();
    server.close();
  });
  return { socket, peer };
}

it('keeps a peer that answers its pings, and ends one that has stopped', async () => {
  const { socket, peer } = await connected();
  vi.useFakeTimers({ toFake: ['setInterval', 'clearInterval'] });
  endWhenSilent(socket);
  for (let round = 0; round < 10; round++) {
    vi.advanceTimersByTime(30_000);
    await once(peer, 'ping');
    peer.pong();
    await once(socket, 'pong');
  }
  vi.advanceTimersByTime(120_000);
  expect(socket.readyState).toBe(WebSocket.OPEN);
  vi.advanceTimersByTime(30_000);
  await once(socket, 'close');
  expect(vi.getTimerCount()).toBe(0);
});

it('answers the last of many pings', async () => {
  const { socket, peer } = await connected();
  answerPings(socket);
  const pongs: string[] = [];
  peer.on('pong', (data) => pongs.push(String(data)));
  for (let at = 1; at <= 100; at++) peer.ping(String(at));
  await expect.poll(() => pongs.at(-1), { timeout: 20_000 }).toBe('100');
});
