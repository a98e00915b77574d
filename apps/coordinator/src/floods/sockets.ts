// Keeps one WebSocket from taking the coordinator's time or memory.
import type { Duplex } from 'node:stream';
import type { WebSocket } from 'ws';

/** No heartbeat or report comes near this, so only a peer that sends as fast as it can gives way. */
const BUSY_READ_BYTES = 16 * 1024;
const PING_EVERY_MS = 30_000;
const SILENT_PINGS = 4;

/** Left alone, Node reads 2 MiB from one socket before it turns to the next, which is 50,000 small frames. */
export function giveWayWhenBusy(socket: WebSocket, stream: Duplex): void {
  stream.on('data', ({ length }: Buffer) => {
    if (length < BUSY_READ_BYTES || socket.isPaused) return;
    socket.pause();
    setImmediate(() => socket.resume());
  });
}

/** The library would queue a pong for every ping of a peer that never reads. The protocol asks only for the latest. */
export function answerPings(socket: WebSocket): void {
  let isSending = false;
  let latest: Buffer | undefined;
  const answer = (): void => {
    const data = latest;
    latest = undefined;
    isSending = data !== undefined;
    if (data) socket.pong(data, false, answer);
  };
  socket.on('ping', (data) => {
    latest = data;
    if (!isSending) answer();
  });
}

/** A peer that has lost power, or that never reads, closes nothing. */
export function endWhenSilent(socket: WebSocket): void {
  let silentPings = 0;
  const heard = (): void => void (silentPings = 0);
  const timer = setInterval(() => (++silentPings > SILENT_PINGS ? socket.terminate() : socket.ping()), PING_EVERY_MS);
  socket.on('pong', heard).on('ping', heard);
  socket.on('close', () => clearInterval(timer));
}
