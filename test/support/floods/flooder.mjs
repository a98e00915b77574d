// Keeps up one kind of flood against a cluster of our own, on loopback.
import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { connect } from 'node:net';
import { job } from '../cluster.mjs';
import { hello, join, openSocket } from '../sockets.mjs';

export const range = (length, make) => Array.from({ length }, (_, at) => make(at));

/** What a flood works with. It has a token of its own, so an ordinary client is someone else. */
class Flooder {
  #sockets = new Set();
  #made = new Map();

  constructor(cluster, token) {
    this.cluster = cluster;
    this.token = token;
  }

  /** Made once, so that the flood's time goes on sending. */
  once(make) {
    if (!this.#made.has(String(make))) this.#made.set(String(make), make());
    return this.#made.get(String(make));
  }

  hold(socket) {
    this.#sockets.add(socket.on('error', () => {}).on('close', () => this.#sockets.delete(socket)));
    return socket;
  }

  async connect() {
    const socket = this.hold(connect(new URL(this.cluster.url).port, '127.0.0.1'));
    await once(socket, 'connect');
    return socket;
  }

  head(line, headers = {}, token = this.token) {
    const all = { host: 'muster', ...(token && { authorization: `Bearer ${token}` }), ...headers };
    return [`${line} HTTP/1.1`, ...Object.entries(all).map((pair) => pair.join(': ')), '\r\n'].join('\r\n');
  }

  /** Resolves to the first of the answer. A server that hangs up on a body may reset it, so each part waits for one. */
  async exchange(head, parts = []) {
    const socket = await this.connect();
    let answer;
    const answered = new Promise((resolve) =>
      socket
        .once('data', (data) => resolve((answer = String(data))))
        .once('close', () => resolve((answer ??= 'closed'))),
    );
    socket.write(head);
    for (const part of parts) {
      await new Promise((written) => socket.write(part, () => setImmediate(written)));
      if (answer) break;
    }
    await answered;
    socket.destroy();
    return answer;
  }

  async send(method, path, body, token = this.token) {
    const headers = token === null ? {} : { authorization: `Bearer ${token}` };
    const response = await fetch(`${this.cluster.url}/api/v1/${path}`, { method, headers, body });
    return `${response.status} ${await response.text()}`;
  }

  apply(body) {
    return this.send('POST', 'apply', this.once(body));
  }

  async upload(archive) {
    const path = `namespaces/default/uploads/${createHash('sha256').update(archive).digest('hex')}`;
    await this.send('PUT', path, archive);
    return this.send('POST', `${path}/complete`);
  }

  async open(path, token = this.token) {
    const connection = await openSocket(this.cluster, path, token);
    this.hold(connection.socket._socket);
    return connection;
  }

  async joinHost() {
    return (await join(this.cluster, `flood-${randomBytes(4).toString('hex')}`)).credential;
  }

  async openAgent() {
    const agent = await this.open('agent', await this.joinHost());
    agent.send(hello);
    await once(agent.socket, 'message');
    return agent;
  }

  /** Jobs that make a list or a snapshot larger than the kernel's buffers. */
  fillFleet() {
    return this.once(async () => {
      const env = { PADDING: 'x'.repeat(90_000) };
      for (const batch of range(4, (batch) => range(40, (at) => job(`large-${batch}-${at}`, { env, chips: 256 }))))
        await this.cluster.apply(...batch);
    });
  }

  end() {
    for (const socket of this.#sockets) socket.destroy();
  }
}

/**
 * Keeps up a flood until `meanwhile` has ended, which starts along with it and is given a promise of each client's
 * least attempts. Resolves to every attempt's `{ outcome, ms }`.
 */
export async function flood(cluster, { attempt, clients = 1, attempts = 1 }, meanwhile) {
  const request = { name: `flood-${randomBytes(4).toString('hex')}`, role: 'operator', namespaces: ['default'] };
  const flooder = new Flooder(cluster, (await cluster.api('POST', 'tokens', request)).token);
  const results = [];
  let isOver = false;
  const makeAttempt = async (at) => {
    const startedAt = performance.now();
    results.push({ outcome: await attempt(flooder, at), ms: performance.now() - startedAt });
    await new Promise(setImmediate);
  };
  const least = range(clients, async () => {
    for (let at = 0; at < attempts; at++) await makeAttempt(at);
  });
  const rest = least.map(async (done) => {
    await done;
    for (let at = 0; !isOver; at++) await makeAttempt(at);
  });
  try {
    await Promise.all([...rest, meanwhile(Promise.all(least)).finally(() => (isOver = true))]);
  } finally {
    isOver = true;
    flooder.end();
  }
  return results;
}
