// A real coordinator and real agents from dist/, on loopback and in a temporary folder. For tests and benchmarks.
import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import * as fs from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { inspect } from 'node:util';

export const ROOT = fileURLToPath(new URL('../..', import.meta.url));
export const MUSTER = join(ROOT, 'dist/muster.cjs');
export const AGENT = join(ROOT, 'dist/muster-agent.cjs');

/** Polls until `probe` gives something truthy, and returns that. A probe that throws is tried again. */
export async function until(what, probe, timeoutMs = 30_000) {
  const deadline = Date.now() + timeoutMs;
  for (let failure = ''; ; await sleep(20)) {
    try {
      const result = await probe();
      if (result) return result;
    } catch (error) {
      failure = `: ${error.message}`;
    }
    if (Date.now() > deadline) throw new Error(`timed out waiting for ${what}${failure}`);
  }
}

export function isAlive(pid) {
  try {
    return !/\) [ZX] /.test(fs.readFileSync(`/proc/${pid}/stat`, 'utf8'));
  } catch {
    return false;
  }
}

export function signal(pid, name) {
  try {
    process.kill(pid, name);
  } catch (error) {
    if (error.code !== 'ESRCH') throw error;
  }
}

/** Replaces a file in one step, so that no reader sees half of it. */
export function replaceFile(file, text) {
  fs.writeFileSync(`${file}.new`, text);
  fs.renameSync(`${file}.new`, file);
}

/** A job manifest. `script` is its command, for `sh -c`. */
export function job(name, { script, replicas = 1, recovery, priority, spares, ...template } = {}) {
  const command = ['sh', '-c', script ?? 'exec sleep 600'];
  return {
    apiVersion: 'muster.dev/v1',
    kind: 'Job',
    metadata: { name },
    spec: { replicas, priority, spares, recovery, template: { command, ...template } },
  };
}

export class Cluster {
  dir = fs.mkdtempSync(join(tmpdir(), 'muster-test-'));
  /** By host name: `{ process, dataDir, args, env, url }`. */
  agents = new Map();
  url;
  token;
  coordinator;
  /** The bundles that are started from now on. */
  programs = { muster: MUSTER, agent: AGENT };
  #children = new Set();
  #serveArgs = [];
  #id = randomUUID();

  /** `hosts` are names, each with eight simulated chips. */
  static async start({ hosts = [], serveArgs = [] } = {}) {
    const cluster = new Cluster();
    cluster.#serveArgs = serveArgs;
    try {
      await cluster.startCoordinator();
      await Promise.all(hosts.map((name) => cluster.addHost(name)));
      return cluster;
    } catch (error) {
      await cluster.stop();
      throw error;
    }
  }

  get dataDir() {
    return join(this.dir, 'coordinator');
  }

  /** Starts it, or starts it again on the same folder and port. */
  async startCoordinator(moreArgs = [], env = {}) {
    const listen = this.url ? new URL(this.url).host : '127.0.0.1:0';
    const args = ['serve', '--data-dir', this.dataDir, '--listen', listen, ...this.#serveArgs, ...moreArgs];
    const child = (this.coordinator = this.#spawn([this.programs.muster, ...args], { log: 'coordinator', env }));
    this.url = await new Promise((resolve, reject) => {
      child.stdout.on('data', (data) => resolve(/https?:\/\/\S+/.exec(data)?.[0]));
      child.on('exit', () => reject(new Error(`the coordinator exited: ${this.log('coordinator')}`)));
    });
    this.token = fs.readFileSync(join(this.dataDir, 'admin.token'), 'utf8').trim();
  }

  /** Starts an agent and waits until its host takes work. */
  async addHost(name, options) {
    this.startAgent(name, options);
    await this.reaches('hosts', name, { schedulable: true });
    // A host that was alone and is lost before it hears of this one would wait for a person. It may be frozen on purpose.
    const isAlone = ({ metadata, status }) =>
      metadata.name !== name && this.agents.has(metadata.name) && status.schedulable && status.witnesses?.length === 0;
    for (let tries = 0; this.agents.size > 1 && tries < 20 && (await this.list('hosts')).some(isAlone); tries++)
      await sleep(50);
  }

  /** Starts it, or starts it again as it was. With `isEnrolled`, its `args` say whom it joins and under what name. */
  startAgent(name, options = {}) {
    const defaults = { args: ['--simulate', '910b:8'], url: this.url, dataDir: join(this.dir, name) };
    const agent = { ...defaults, ...this.agents.get(name), ...options };
    const common = ['--coordinator', agent.url, '--join-token-file', join(this.dataDir, 'join.token'), '--name', name];
    const args = ['run', ...(agent.isEnrolled ? [] : common), '--data-dir', agent.dataDir, ...agent.args];
    agent.process = this.#spawn([this.programs.agent, ...args], { log: name, env: agent.env });
    this.agents.set(name, agent);
    return agent;
  }

  /** As `kill -9` does. */
  async kill(child) {
    if (child.exitCode !== null || child.signalCode !== null) return;
    child.kill('SIGKILL');
    await once(child, 'exit');
  }

  /** The agent and every pod die at once, as in a power cut. */
  async killHost(name) {
    await this.kill(this.agents.get(name).process);
    await this.#killProcesses(`${this.#id}/${name}`);
  }

  /** What the host's simulated probe reports from now on, such as `{ 3: 'Critical' }`. */
  setChips(name, faults) {
    replaceFile(join(this.agents.get(name).dataDir, 'simulated-faults.json'), JSON.stringify(faults));
  }

  /** The agent falls silent with its connection open, and its pods run on. */
  freeze(name) {
    this.agents.get(name).process.kill('SIGSTOP');
  }

  thaw(name) {
    this.agents.get(name).process.kill('SIGCONT');
  }

  /** A shell command that holds a pod until `open` is called with this name. */
  gate(name) {
    return `until [ -e "${this.dir}/${name}" ]; do sleep 0.05; done`;
  }

  open(name) {
    fs.writeFileSync(join(this.dir, name), '');
  }

  /** Resolves to `{ status, body }` whatever the status. */
  async request(method, path, { body, token = this.token } = {}) {
    const headers = token === null ? {} : { authorization: `Bearer ${token}` };
    const payload = body === undefined ? {} : { body: typeof body === 'string' ? body : JSON.stringify(body) };
    const response = await fetch(this.url + path, { method, headers, ...payload, signal: AbortSignal.timeout(20_000) });
    const isJson = response.headers.get('content-type')?.includes('json');
    return { status: response.status, body: await (isJson ? response.json() : response.text()) };
  }

  /** Calls a path under /api/v1, and throws unless it succeeds. */
  async api(method, path, body) {
    const response = await this.request(method, `/api/v1/${path}`, { body });
    if (response.status !== 200) throw new Error(`${method} ${path}: ${response.status} ${response.body.message}`);
    return response.body;
  }

  async apply(...items) {
    return (await this.api('POST', 'apply', { items })).items;
  }

  get(plural, name) {
    return this.api('GET', pathOf(plural, name));
  }

  async list(plural, query = '') {
    return (await this.api('GET', plural + query)).items;
  }

  delete(plural, name) {
    return this.api('DELETE', pathOf(plural, name));
  }

  /** Waits for a resource's status to have these fields, and returns the status. A pattern matches text. */
  reaches(plural, name, fields, timeoutMs) {
    const probe = async () => {
      const { status } = await this.get(plural, name);
      const has = ([field, value]) => (value instanceof RegExp ? value.test(status[field]) : status[field] === value);
      if (Object.entries(fields).every(has)) return status;
      throw new Error(`it is ${JSON.stringify(status)}`);
    };
    return until(`${plural}/${name} to reach ${inspect(fields)}`, probe, timeoutMs);
  }

  jobReaches(name, fields, timeoutMs) {
    return this.reaches('jobs', name, fields, timeoutMs);
  }

  /** All that a pod's host still has of its output. */
  async podLog(name) {
    const chunks = [];
    for (let offset = 0; ;) {
      const { base64, nextOffset } = await this.api('GET', `${pathOf('pods', name)}/log?offset=${offset}`);
      if (base64 === '') return Buffer.concat(chunks).toString();
      chunks.push(Buffer.from(base64, 'base64'));
      offset = nextOffset;
    }
  }

  /** Starts the `muster` command against this cluster; `result` resolves to `{ code, stdout, stderr }`. */
  spawnMuster(args, { input = '', env } = {}) {
    const child = this.#spawn([this.programs.muster, ...args], {
      env: { MUSTER_URL: this.url, MUSTER_TOKEN: this.token, ...env },
    });
    const output = { stdout: '', stderr: '' };
    for (const stream of ['stdout', 'stderr'])
      child[stream].setEncoding('utf8').on('data', (text) => (output[stream] += text));
    child.stdin.on('error', () => {}).end(input);
    return { process: child, output, result: once(child, 'close').then(([code]) => ({ code, ...output })) };
  }

  muster(args, options) {
    return this.spawnMuster(args, options).result;
  }

  /** What the coordinator or an agent has written to standard error. */
  log(name) {
    return this.read(`${name}.log`);
  }

  /** A file in the cluster's folder; empty if it is not there yet. */
  read(file) {
    return fs.existsSync(join(this.dir, file)) ? fs.readFileSync(join(this.dir, file), 'utf8') : '';
  }

  async stop() {
    await Promise.all([...this.#children].map((child) => this.kill(child)));
    await this.#killProcesses(this.#id);
    fs.rmSync(this.dir, { recursive: true, force: true, maxRetries: 5 });
  }

  #spawn(args, { log, env }) {
    const stderr = log ? fs.openSync(join(this.dir, `${log}.log`), 'a') : 'pipe';
    // Agents pass LC_* on to pods, so this marks every process that descends from the cluster.
    const child = spawn(process.execPath, args, {
      env: { ...process.env, XDG_CONFIG_HOME: this.dir, LC_MUSTER_TEST: `${this.#id}/${log}/`, ...env },
      stdio: ['pipe', 'pipe', stderr],
    });
    if (log) fs.closeSync(stderr);
    this.#children.add(child);
    child.on('exit', () => this.#children.delete(child));
    return child;
  }

  /** Pods outlive their agents by design, so they are found by the mark that they inherited from this cluster. */
  async #killProcesses(mark) {
    const isOurs = (pid) => {
      try {
        return fs.readFileSync(`/proc/${pid}/environ`, 'latin1').includes(`LC_MUSTER_TEST=${mark}/`);
      } catch {
        return false;
      }
    };
    await until('the pods to die', () => {
      const pids = fs.readdirSync('/proc').filter((pid) => /^\d+$/.test(pid) && isOurs(pid));
      // Frozen first, so that no wrapper lives to record its command's death.
      for (const name of ['SIGSTOP', 'SIGKILL']) for (const pid of pids) signal(Number(pid), name);
      return pids.length === 0;
    });
  }
}

function pathOf(plural, name) {
  return ['hosts', 'scalegroups', 'slices'].includes(plural)
    ? `${plural}/${name}`
    : `namespaces/default/${plural}/${name}`;
}
