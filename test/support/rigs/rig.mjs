// The real control plane on fake timers, with agents whose every move a test can make or hold back.
import { resolveSettings, TABLE_NAMES } from '@muster/fleet';
import { AGENT_LEVEL, manifestSchema, parse } from '@muster/model';
import { onTestFinished, vi } from 'vitest';
import {
  applyManifests,
  deleteResource,
  getResource,
  injectFault,
  joinHost,
  listResources,
  startControlPlane,
} from '@muster/api';

class RecordingStore {
  commits = [];
  failing = false;
  #latest = { revision: 0, committedAt: 0 };
  #tables = Object.fromEntries(TABLE_NAMES.map((table) => [table, new Map()]));

  load() {
    const rows = TABLE_NAMES.map((table) => [table, [...this.#tables[table].values()].map((row) => JSON.parse(row))]);
    return { ...this.#latest, ...Object.fromEntries(rows) };
  }

  commit(revision, changes, _events, committedAt) {
    if (this.failing) throw new Error('disk is full');
    this.#latest = { revision, committedAt };
    this.commits.push(changes);
    for (const { table, id, after } of changes) {
      if (after) this.#tables[table].set(id, JSON.stringify(after));
      else this.#tables[table].delete(id);
    }
  }
}

export class ScriptedAgent {
  received = [];
  /** By id: `{ order, assignment, state, ready, exit }`. */
  pods = new Map();
  /** The signals that end a pod. */
  diesOn = ['SIGTERM', 'SIGKILL'];
  becomesReady = true;
  /** Whether a deferred pod gets as far as waiting for its assignment. */
  finishesLoading = true;
  answersProbes = true;
  /** What its checks would find. */
  conditions = undefined;
  #session = null;
  /** Orders that wait for the pods whose chips they inherit. */
  #unstarted = new Map();

  constructor(
    rig,
    name,
    { chips = 8, vendor = 'ascend', model = '910B3', facts, labels = {}, cpu = 64, memoryMiB = 65_536 } = {},
  ) {
    Object.assign(this, { rig, name });
    this.facts = {
      agentVersion: 'test',
      agentLevel: AGENT_LEVEL,
      canFreeze: true,
      address: `${name}.test`,
      labels,
      milliCpu: cpu * 1000,
      memoryMiB,
      ...facts,
    };
    const common = {
      vendor,
      chip: 0,
      physicalId: null,
      model,
      reportedHealth: 'OK',
      networkUp: true,
      simulated: false,
    };
    this.chips = Array.from({ length: chips }, (_, card) => ({ ...common, card, logicId: card }));
    setInterval(() => this.send({ type: 'heartbeat', sentAt: Date.now() }), 1000);
  }

  connect() {
    const session = this.rig.plane.agents.connect(this.name, {
      send: (message) => setTimeout(() => this.#session === session && this.#receive(message)),
      close: (reason) => {
        this.closedBecause = reason;
        if (this.#session === session) this.#session = null;
      },
    });
    this.#session = session;
    const pods = [...this.pods.values()].map(({ order, assignment }) => (assignment ?? order).identity);
    const chips = { chips: this.chips, error: null, askedAt: null };
    this.send({ type: 'hello', host: this.facts, chips, pods });
    for (const id of this.pods.keys()) this.update(id, {});
  }

  /** As a cut cable does: the coordinator is told nothing. */
  goSilent() {
    this.#session = null;
  }

  disconnect() {
    this.#session.closed();
    this.goSilent();
  }

  send(message) {
    this.#session?.receive({ v: 1, ...structuredClone(message) });
  }

  reportChips(fields = {}) {
    this.send({ type: 'chips', chips: this.chips, error: null, askedAt: null, ...fields });
  }

  reportConditions() {
    if (this.conditions) this.send({ type: 'conditions', conditions: this.conditions });
  }

  update(id, fields) {
    const { state, ready, exit, unasked, finishedProcesses } = Object.assign(this.pods.get(id), fields);
    this.send({ type: 'pod', id, state, ready, exit, unasked, finishedProcesses });
    if (state === 'ended') this.#startUnblocked();
    if (state === 'ended' || state === 'waiting') this.#deliverAssignments();
  }

  end(id, code, { cause = 'exited', logTail = '' } = {}) {
    this.update(id, { state: 'ended', ready: false, exit: { cause, code, logTail } });
  }

  orders(part) {
    return this.received.flatMap((message) => (message.type === 'orders' ? message[part] : []));
  }

  #receive(message) {
    this.received.push(message);
    if (message.type === 'probe' && this.answersProbes) {
      this.reportConditions();
      this.reportChips({ askedAt: message.askedAt });
    }
    if (message.type !== 'orders') return;
    for (const { id, signal } of message.stop) {
      this.#unstarted.delete(id);
      if (!this.pods.has(id))
        this.send({
          type: 'pod',
          id,
          state: 'ended',
          ready: false,
          exit: { cause: 'vanished', code: null, logTail: '' },
        });
      else if (this.diesOn.includes(signal)) this.end(id, signal === 'SIGTERM' ? 143 : 137);
      else if (signal === 'SIGKILL') setTimeout(() => this.send({ type: 'killed', id }), 1000);
    }
    for (const order of message.start) {
      if (!this.pods.has(order.identity.id)) this.#unstarted.set(order.identity.id, order);
    }
    this.#startUnblocked();
    for (const assignment of message.assign) {
      const pod = this.pods.get(assignment.identity.id);
      if (pod) pod.assignment ??= assignment;
    }
    this.#deliverAssignments();
    for (const id of message.forget) this.pods.delete(id);
  }

  #startUnblocked() {
    for (const [id, order] of this.#unstarted) {
      if (!this.#haveEnded(order.after)) continue;
      this.#unstarted.delete(id);
      this.pods.set(id, { order, ready: false, exit: null });
      if (order.deferred) this.update(id, { state: this.finishesLoading ? 'waiting' : 'starting' });
      else this.update(id, { state: 'running', ready: this.becomesReady });
    }
  }

  #deliverAssignments() {
    for (const [id, { state, assignment }] of this.pods) {
      if (state === 'waiting' && assignment && this.#haveEnded(assignment.after))
        this.update(id, { state: 'running', ready: this.becomesReady });
    }
  }

  #haveEnded(ids) {
    return ids.every((id) => (this.pods.get(id)?.state ?? 'ended') === 'ended');
  }
}

export class Rig {
  store = new RecordingStore();
  agents = {};
  logged = [];
  /** How far the coordinator's wall clock is off. Its steady clock starts from that. */
  wallErrorMs = 0;

  /** `hosts` is a list of names, or options by name. */
  static async start(hosts, settings) {
    vi.useFakeTimers();
    const rig = new this();
    onTestFinished(() => {
      vi.clearAllTimers();
      vi.useRealTimers();
    });
    rig.settings = resolveSettings(settings);
    rig.restart();
    for (const [name, options] of Array.isArray(hosts) ? hosts.map((name) => [name]) : Object.entries(hosts))
      await rig.addHost(name, options);
    return rig;
  }

  /** A new coordinator on the same store. Agents stay away until they `connect`. */
  restart() {
    this.plane?.stop();
    for (const agent of Object.values(this.agents)) agent.goSilent();
    const after = (delayMs, callback) => {
      const timer = setTimeout(() => callback(), Math.max(delayMs, 0));
      return () => clearTimeout(timer);
    };
    const note = (_fields, message) => this.logged.push(message);
    const log = { info: note, warn: note, error: note };
    const startErrorMs = this.wallErrorMs;
    this.plane = startControlPlane({
      store: this.store,
      clock: { now: () => Date.now() + startErrorMs, wallNow: () => Date.now() + this.wallErrorMs, after },
      random: Math.random,
      settings: this.settings,
      provisioning: this.provision?.({ now: Date.now, after }),
      log,
    });
    // Copying throws for a fact that is not plain data.
    const { engine } = this.plane;
    const report = engine.report.bind(engine);
    engine.report = (key, fact, committed) =>
      report(key, typeof fact === 'function' ? () => structuredClone(fact()) : structuredClone(fact), committed);
  }

  async restartAndReconnect() {
    this.restart();
    for (const agent of Object.values(this.agents)) agent.connect();
    await this.pass();
  }

  async addHost(name, options) {
    await this.request(joinHost(name, `credential of ${name}`));
    (this.agents[name] ??= new ScriptedAgent(this, name, options)).connect();
    await this.pass();
  }

  /** Lets time go by. The default is long enough for any exchange that waits on no deadline. */
  async pass(ms = 30) {
    await vi.advanceTimersByTimeAsync(ms);
  }

  async request(command) {
    const [result] = await Promise.all([this.plane.engine.request(command), this.pass()]);
    return result;
  }

  apply(...manifests) {
    return this.request(applyManifests(manifests));
  }

  submit(name, spec) {
    return this.apply(job(name, spec));
  }

  delete(kind, name) {
    return this.request(deleteResource({ kind, name, namespace: 'default' }));
  }

  drill(host, chip) {
    return this.request(injectFault(host, { chip, code: '80E01801' }));
  }

  async setChip(host, card, fields) {
    Object.assign(this.agents[host].chips[card], typeof fields === 'string' ? { reportedHealth: fields } : fields);
    this.agents[host].reportChips();
    await this.pass();
  }

  /** Ends the command of a job's rank. */
  async exit(name, rank, code, details) {
    const pod = this.job(name).pods.find((candidate) => candidate.rank === rank);
    this.agents[pod.host].end(this.get('Pod', pod.name).metadata.uid, code, details);
    await this.pass();
  }

  get(kind, name) {
    return getResource(this.plane.engine.fleet, { kind, name, namespace: 'default' });
  }

  list(kind, filter = {}) {
    return listResources(this.plane.engine.fleet, kind, filter);
  }

  job(name) {
    return this.get('Job', name).status;
  }

  host(name) {
    return this.get('Host', name).status;
  }

  hostsOf(name) {
    return this.job(name).pods.map(({ host }) => host);
  }

  /** Newest first. */
  incidents(name) {
    return this.list('Incident', { job: name }).map(({ status }) => status);
  }
}

export function manifest(kind, name, spec) {
  return parse(manifestSchema, { apiVersion: 'muster.dev/v1', kind, metadata: { name }, spec });
}

/** By default, one pod that takes a whole host. */
export function job(name, { replicas, priority, spares, recovery, ...template } = {}) {
  return manifest('Job', name, {
    replicas,
    priority,
    spares,
    recovery,
    template: { command: ['train'], chips: 8, ...template },
  });
}
