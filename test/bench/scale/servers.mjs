// The two servers that the scale benchmark puts through the same steps: a real coordinator, and the floor.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { until } from '../../support/cluster.mjs';
import { newFakeAgent, startFakeAgents } from '../../support/fake-agents.mjs';
import { SteadyAgent } from './steady-agent.mjs';

const beside = (file) => fileURLToPath(new URL(file, import.meta.url));
const delayFileOf = (cluster) => join(cluster.dir, 'loop-delay.json');

function measuredEnv(cluster) {
  const NODE_OPTIONS = `${process.env.NODE_OPTIONS ?? ''} --require "${beside('loop-delay.cjs')}"`;
  return { NODE_OPTIONS, LOOP_DELAY_FILE: delayFileOf(cluster) };
}

export class MusterServer {
  #cluster;

  constructor(cluster) {
    this.#cluster = cluster;
    this.delayFile = delayFileOf(cluster);
  }

  get process() {
    return this.#cluster.coordinator;
  }

  kill() {
    return this.#cluster.kill(this.process);
  }

  async start() {
    await this.#cluster.startCoordinator([], measuredEnv(this.#cluster));
    await until('an answer', () => this.#cluster.api('GET', 'breaker'));
  }

  connect(count) {
    return startFakeAgents(this.#cluster, { count, Agent: SteadyAgent });
  }

  apply(items) {
    return this.#cluster.api('POST', 'apply', { items });
  }

  async isRunning(name) {
    return (await this.#cluster.get('jobs', name)).status.phase === 'Running';
  }

  async remove(name, agents) {
    await this.#cluster.delete('jobs', name);
    await until('its pods to be forgotten', () => agents.every(({ pods }) => pods.size === 0), 120_000);
  }

  status() {
    return this.#cluster.api('GET', 'status');
  }

  async hasEveryHost(count) {
    return (await this.status()).hosts.Ready === count;
  }
}

export class FloorServer {
  #cluster;
  #port = 0;
  #pods = 0;

  /** On a restart it reads the database that the cluster's coordinator has left. */
  constructor(cluster) {
    this.#cluster = cluster;
    this.delayFile = delayFileOf(cluster);
  }

  kill() {
    return this.#cluster.kill(this.process);
  }

  async start() {
    const { dir, dataDir } = this.#cluster;
    const args = [join(dir, 'floor.db'), this.#port, ...(this.#port === 0 ? [] : [join(dataDir, 'muster.db')])];
    const env = { ...process.env, ...measuredEnv(this.#cluster) };
    if (this.#url.startsWith('https')) env.PEM_FILE = join(dataDir, 'server.pem');
    this.process = fork(beside('floor-server.mjs'), args, { env });
    [this.#port] = await once(this.process, 'message');
    await until('an answer', () => this.#call());
  }

  async connect(count) {
    const agents = Array.from({ length: count }, (_, at) => newFakeAgent(at, { url: this.#url, Agent: SteadyAgent }));
    for (let at = 0; at < count; at += 64) await Promise.all(agents.slice(at, at + 64).map((agent) => agent.connect()));
    return agents;
  }

  apply(items) {
    for (const { spec } of items) this.#pods += spec.replicas;
    return this.#call({ method: 'POST', body: JSON.stringify({ items }) });
  }

  async isRunning() {
    return (await this.#call()).running === this.#pods;
  }

  async remove(_name, agents) {
    for (const { pods } of agents) pods.clear();
  }

  async hasEveryHost() {
    return (await this.#call()).loaded > 0;
  }

  get #url() {
    return `${new URL(this.#cluster.url).protocol}//127.0.0.1:${this.#port}`;
  }

  async #call(options) {
    return (await fetch(this.#url, options)).json();
  }
}
