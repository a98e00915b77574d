import { readFileSync } from 'node:fs';
import type { Server, Socket } from 'node:net';
import { limits } from '@muster/model';

/**
 * The connections that have shown no credential. Past a limit the oldest is closed, so those that only hold a place
 * cannot keep out a client, whose first request follows its connection at once.
 */
export class Strangers {
  /** Half of the files are left for the database and for those who have a credential. */
  readonly #most = Math.min(limits.strangers, openFileLimit() / 2);
  /** Oldest first, by their peers: under TLS a request has another socket than the one that was accepted. */
  readonly #sockets = new Map<string, Socket>();

  watch(server: Server): void {
    server.on('connection', (socket: Socket) => {
      const peer = peerOf(socket);
      this.#sockets.set(peer, socket);
      socket.once('close', () => this.#sockets.get(peer) === socket && this.#sockets.delete(peer));
      if (this.#sockets.size <= this.#most) return;
      const [[oldestPeer, oldest] = [peer, socket]] = this.#sockets;
      this.#sockets.delete(oldestPeer);
      oldest.destroy();
    });
  }

  /** It has shown a credential. */
  recognize(socket: Socket): void {
    this.#sockets.delete(peerOf(socket));
  }
}

function peerOf({ remoteAddress, remotePort }: Socket): string {
  return `${remoteAddress} ${remotePort}`;
}

function openFileLimit(): number {
  const table = process.platform === 'linux' ? readFileSync('/proc/self/limits', 'utf8') : '';
  return Number(/^Max open files +(\d+)/m.exec(table)?.[1] ?? Infinity);
}
