import { WebSocket } from 'ws';
import { FakeAgent } from '../../support/fake-agents.mjs';
import { loadSource } from '../../support/load-source.mjs';

const { Connection } = await loadSource('packages/supervisor/src/connection.ts');
const { systemClock } = await loadSource('packages/model/src/environment.ts');
const PACKED_PEERS = Buffer.from('{"v":1,"type":"peers"');
const SILENT = { info() {}, warn() {} };

/** A fake agent on the real agent's connection logic: its heartbeats, its timeouts and its back-off. */
export class SteadyAgent extends FakeAgent {
  /** Called each time that the coordinator takes it in. */
  onWelcome = () => {};
  welcomes = 0;
  #connection = new Connection({
    clock: systemClock,
    random: Math.random,
    logger: SILENT,
    transport: { dial: (events) => this.#dial(events) },
    onOpen: () => this.greet(),
    onRequest: (request) => this.answer(request),
    onLease() {},
    needsLease: () => false,
  });

  connect() {
    this.#connection.dial();
    return new Promise((resolve) => (this.onWelcome = resolve));
  }

  disconnect() {
    this.#connection.close();
  }

  send(message) {
    this.#connection.send({ v: 1, ...message });
  }

  #dial({ opened, received, closed }) {
    const socket = new WebSocket(this.url, { headers: this.headers, perMessageDeflate: false });
    socket.on('open', () => opened('127.0.0.1'));
    socket.on('message', (frame) => {
      // Unpacking a gang's peers takes each host a few milliseconds, all at once. Here they would take turns.
      if (PACKED_PEERS.equals(frame.subarray(0, PACKED_PEERS.length))) return;
      const message = JSON.parse(frame);
      received(message);
      if (message.type !== 'welcome') return;
      this.welcomes++;
      this.onWelcome();
    });
    socket.on('error', ({ message, code }) => closed(message, code === 'ECONNREFUSED'));
    socket.on('close', () => closed('closed'));
    return { send: (message) => socket.send(JSON.stringify(message)), close: () => socket.terminate() };
  }
}
