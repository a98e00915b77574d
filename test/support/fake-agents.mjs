// Many agents in this one process, for benchmarks. They speak the real protocol over real WebSockets, and their pods
// are only records that start and stop at once.
import { readFileSync } from 'node:fs';
import { once } from 'node:events';
import { WebSocket } from 'ws';
import { until } from './cluster.mjs';
import { join } from './sockets.mjs';

/** With this, and the model of a simulated 910b, they can share a gang with this machine's real agents. */
const BOOT_ID = readFileSync('/proc/sys/kernel/random/boot_id', 'utf8').trim();

const JOINING_AT_ONCE = 64;

export class FakeAgent {
  /** By id: `{ identity, state }`. */
  pods = new Map();
  /** Called with each `orders` message, before it is obeyed. */
  onOrders = () => {};
  #facts;
  #socket;
  #heartbeatMs;
  #heartbeats;

  constructor({ url, credential, name, address, chips, labels, kubernetesNode, heartbeatMs, agentLevel }) {
    this.#heartbeatMs = heartbeatMs;
    this.name = name;
    this.url = `${url.replace('http', 'ws')}/api/v1/agent`;
    this.headers = { authorization: `Bearer ${credential}` };
    this.#facts = {
      agentVersion: 'fake',
      agentLevel,
      bootId: BOOT_ID,
      address,
      labels,
      kubernetesNode,
      milliCpu: 192_000,
      memoryMiB: 2 ** 20,
    };
    this.chips = Array.from({ length: chips }, (_, card) => ({
      vendor: 'ascend',
      card,
      chip: 0,
      logicId: card,
      physicalId: null,
      model: '910b',
      reportedHealth: 'OK',
      networkUp: true,
      simulated: true,
    }));
  }

  /** Resolves once the coordinator has answered the hello. It never reconnects by itself. */
  async connect() {
    const socket = (this.#socket = new WebSocket(this.url, { headers: this.headers }));
    socket.on('message', (frame) => {
      const message = JSON.parse(frame);
      if (message.type === 'welcome') this.beatEvery(this.#heartbeatMs ?? message.heartbeatMs);
      else this.answer(message);
    });
    socket.on('close', () => clearInterval(this.#heartbeats));
    // A close follows, and the coordinator then shows the host as disconnected.
    socket.on('error', () => {});
    await once(socket, 'open');
    this.greet();
    await once(socket, 'message', { signal: AbortSignal.timeout(60_000) });
  }

  greet() {
    const pods = [...this.pods.values()].map(({ identity }) => identity);
    const chips = { chips: this.chips, error: null, askedAt: null };
    this.send({ type: 'hello', host: this.#facts, chips, pods });
    for (const [id, { state, exit }] of this.pods) this.#report(id, state, exit);
  }

  answer(message) {
    if (message.type === 'probe') this.reportChips(message.askedAt);
    if (message.type === 'orders') this.#obey(message);
  }

  beatEvery(ms) {
    clearInterval(this.#heartbeats);
    let beats = 0;
    // As a real agent does, it asks for an answer to one in four.
    const beat = () => this.send({ type: 'heartbeat', sentAt: Date.now(), quiet: ++beats % 4 > 0 });
    this.#heartbeats = setInterval(beat, ms);
  }

  disconnect() {
    this.#socket?.terminate();
  }

  send(message) {
    this.#socket.send(JSON.stringify({ v: 1, ...message }));
  }

  reportChips(askedAt = null) {
    this.send({ type: 'chips', chips: this.chips, error: null, askedAt });
  }

  /** `reportedHealth` is the vendor's word, such as `Critical` or `OK`. */
  setChip(card, reportedHealth) {
    this.chips[card].reportedHealth = reportedHealth;
    this.reportChips();
  }

  end(id, code) {
    this.#report(id, 'ended', { cause: this.pods.has(id) ? 'exited' : 'vanished', code, logTail: '' });
  }

  #obey(orders) {
    this.onOrders(orders);
    for (const { id, signal } of orders.stop) this.end(id, signal === 'SIGTERM' ? 143 : 137);
    for (const { identity, deferred } of orders.start) {
      this.pods.set(identity.id, { identity });
      this.#report(identity.id, deferred ? 'waiting' : 'running');
    }
    for (const { identity } of orders.assign) {
      this.pods.set(identity.id, { identity });
      this.#report(identity.id, 'running');
    }
    for (const id of orders.forget) this.pods.delete(id);
  }

  #report(id, state, exit = null) {
    Object.assign(this.pods.get(id) ?? {}, { state, exit });
    this.send({ type: 'pod', id, state, ready: state === 'running', exit });
  }
}

/** The one named `fake-AT`. It has a loopback address of its own, and so its own pod ports. */
export function newFakeAgent(at, { Agent = FakeAgent, chips = 8, labelsOf = () => ({}), onKubernetes, ...options }) {
  const name = `fake-${at}`;
  const address = `127.1.${at >> 8}.${at & 255}`;
  const kubernetesNode = onKubernetes ? name : undefined;
  return new Agent({ name, address, chips, labels: labelsOf(at), kubernetesNode, ...options });
}

/**
 * Joins `count` hosts, and waits until they take work. They end with the coordinator. Each costs both processes one
 * file descriptor. `heartbeatMs` replaces the pace that the coordinator asks for.
 */
export async function startFakeAgents(cluster, { count, ...options }) {
  const agents = [];
  let next = 0;
  const joinInTurn = async () => {
    for (let at = next++; at < count; at = next++) {
      const { credential, status, body } = await join(cluster, `fake-${at}`);
      if (status !== 200) throw new Error(`fake-${at} could not join: ${body.message}`);
      agents[at] = newFakeAgent(at, { url: cluster.url, credential, ...options });
      await agents[at].connect();
    }
  };
  await Promise.all(Array.from({ length: JOINING_AT_ONCE }, joinInTurn));
  await until('the fake hosts to take work', async () => {
    // Listing thousands of hosts is slow, and these are the ones that connected last.
    const hosts = await Promise.all(agents.slice(-2 * JOINING_AT_ONCE).map(({ name }) => cluster.get('hosts', name)));
    return hosts.every(({ status }) => status.schedulable);
  });
  return agents;
}
