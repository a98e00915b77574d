// A real Nomad server and its clients, which run tasks with raw_exec. Use it from inside a containment.
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { until } from '../support/cluster.mjs';
import { CACHE } from './containment.mjs';
import { startDaemon } from './inside.mjs';

export const NOMAD = join(CACHE, 'nomad/bin/nomad');
const SERVER_PORT = 4646;
export const NOMAD_URL = `http://127.0.0.1:${SERVER_PORT}`;

/** Unless told not to, Nomad checks for updates, and looks for Consul. */
const agentConfig = (name, port) => `
  name = "${name}"
  data_dir = "${resolve(name)}"
  bind_addr = "127.0.0.1"
  disable_update_check = true
  advertise {
    http = "127.0.0.1"
    rpc = "127.0.0.1"
    serf = "127.0.0.1"
  }
  ports { http = ${port} }
  consul {
    auto_advertise = false
    server_auto_join = false
    client_auto_join = false
  }`;

const serverConfig = (settings) => `
  server {
    enabled = true
    bootstrap_expect = 1
    ${Object.entries(settings)
      .map(([name, value]) => `${name} = "${value}"`)
      .join('\n')}
  }`;

/** Unless told not to, a client probes the clouds' metadata addresses, Consul and Vault. */
const CLIENT_CONFIG = `
  client {
    enabled = true
    servers = ["127.0.0.1:${SERVER_PORT + 1}"]
    network_interface = "lo"
    cpu_total_compute = 100000
    options = {
      "fingerprint.denylist" = "env_aws,env_gce,env_azure,env_digitalocean,consul,vault"
      "driver.allowlist" = "raw_exec"
    }
  }
  plugin "raw_exec" {
    config { enabled = true }
  }`;

export class Nomad {
  #clients = new Map();

  /** `server` has settings for the block of that name. */
  static async start({ hosts, server = {} }) {
    const nomad = new Nomad();
    writeFileSync('server.hcl', agentConfig('server', SERVER_PORT) + serverConfig(server));
    startDaemon('server', [NOMAD, 'agent', '-config', 'server.hcl']);
    await until("Nomad's server to lead", () => nomad.api('GET', 'status/leader'));
    for (const [at, host] of hosts.entries())
      writeFileSync(`${host}.hcl`, agentConfig(host, SERVER_PORT + 10 * (at + 1)) + CLIENT_CONFIG);
    await Promise.all(hosts.map((host) => nomad.startHost(host)));
    return nomad;
  }

  /** Starts a client, or starts it again, as the first process of a namespace that its tasks share. */
  async startHost(host) {
    const alone = ['unshare', '--pid', '--kill-child', '--mount-proc'];
    this.#clients.set(host, startDaemon(host, [...alone, NOMAD, 'agent', '-config', `${host}.hcl`]));
    await until(`${host} to be ready`, async () => {
      const { Status, Drivers } = await this.node(host);
      return Status === 'ready' && Drivers.raw_exec.Healthy;
    });
  }

  /** The client and every task die at once, as in a power cut. */
  async killHost(host) {
    const client = this.#clients.get(host);
    client.kill('SIGKILL');
    await once(client, 'exit');
  }

  async node(host) {
    return (await this.api('GET', 'nodes')).find(({ Name }) => Name === host);
  }

  /** How often the server has taken a client for dead. A node's own events keep only the last few. */
  countMissedHeartbeats() {
    return readFileSync('server.log', 'utf8').split('node TTL expired').length - 1;
  }

  /** Calls a path under /v1, and throws unless it succeeds. */
  async api(method, path, body) {
    const payload = body === undefined ? {} : { body: JSON.stringify(body) };
    const response = await fetch(`${NOMAD_URL}/v1/${path}`, {
      method,
      ...payload,
      signal: AbortSignal.timeout(20_000),
    });
    if (!response.ok) throw new Error(`${method} ${path}: ${response.status} ${await response.text()}`);
    return response.json();
  }
}
