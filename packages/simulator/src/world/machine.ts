import { type AgentHome, type HostFacts, type LeaseOrders, PROTOCOL_VERSION } from '@muster/model';
import { type LeaseHost, startSupervisor, keepingMarks } from '@muster/supervisor';
import { Chips } from './chips.ts';
import { Lifetime } from './lifetime.ts';
import { Route } from './network.ts';
import { ProcessTable, simulatedRunner } from './process-table.ts';
import { dial, type Socket } from './socket.ts';
import type { World } from './world.ts';

const PROBE_INTERVAL_MS = 2000;
const PROBE_TIMEOUT_MS = 10_000;

export interface MachineSpec {
  readonly name: string;
  readonly facts: HostFacts;
  readonly chips: { count: number; model: string };
}

/** A host: its hardware, its processes, its network and the real agent logic on top. */
export class Machine {
  readonly name: string;
  readonly facts: HostFacts;
  readonly chips: Chips;
  readonly processes: ProcessTable;
  readonly uplink: Route;
  readonly downlink: Route;
  /** How far its wall clock is off. */
  clockErrorMs = 0;
  /** Null while it is down. */
  agent: Lifetime | null = null;
  powered = true;
  /** The one in its agent's data folder. */
  mark: string | null = null;
  home: AgentHome;
  /** Those that its agent runs. On a Kubernetes node these are only repairs and burn-ins. */
  readonly #ownProcesses: ProcessTable;
  readonly #world: World;
  #socket: Socket | null = null;
  #destroyed = false;
  #leaseOrders: LeaseOrders | null = null;

  constructor(world: World, spec: MachineSpec) {
    this.#world = world;
    this.name = spec.name;
    this.facts = spec.facts;
    this.home = { hardware: [spec.name], bootId: '0', pidNamespace: '', folderId: 'original', path: '/data' };
    this.chips = new Chips(world, spec.chips);
    this.processes = new ProcessTable(world, spec.name);
    this.#ownProcesses = spec.facts.kubernetesNode ? new ProcessTable(world, spec.name) : this.processes;
    this.uplink = new Route(world);
    this.downlink = new Route(world);
  }

  startAgent(): void {
    if (this.agent || !this.powered) return;
    const agent = (this.agent = new Lifetime(this.#world.clock, this.clockErrorMs));
    const { tampering, dice, log } = this.#world;
    const transport = keepingMarks(
      { dial: (events) => (this.#socket = dial(this.#world, this, agent, events)) },
      { read: () => this.mark, write: (mark) => (this.mark = mark) },
    );
    const runner = simulatedRunner(this.#ownProcesses, agent);
    const leases = this.#leaseHostOf(agent);
    this.#world.emit({ type: 'agentStarted', host: this.name });
    startSupervisor({
      clock: agent,
      random: dice.random,
      logger: log,
      transport: tampering.transport?.(transport) ?? transport,
      probe: this.chips.probe(agent),
      probeIntervalMs: PROBE_INTERVAL_MS,
      probeTimeoutMs: PROBE_TIMEOUT_MS,
      host: { ...this.facts, bootId: this.home.bootId },
      home: this.home,
      ...this.#world.nodeOf?.(this.name, agent),
      ...(this.facts.kubernetesNode && {
        killKubernetesPod: (id) => agent.effect(() => this.processes.records.get(id)?.signal('SIGKILL')),
      }),
      leases: tampering.leases?.(leases) ?? leases,
      runner: tampering.runner?.(runner) ?? runner,
    });
  }

  #leaseHostOf(agent: Lifetime): LeaseHost {
    return {
      freezer: this.processes.watchdogs.freezerOf(agent),
      peers: this.#world.peers.networkOf(this, agent),
      store: {
        load: () => this.#leaseOrders,
        save: (orders) => {
          if (agent.alive) this.#leaseOrders = orders;
          return true;
        },
      },
    };
  }

  crashAgent(): void {
    this.agent?.kill();
    this.agent = null;
    this.resetConnection();
    this.#world.emit({ type: 'agentCrashed', host: this.name });
  }

  /** Deletes `pods/` while its agent is down. Nothing is left of a pod that has ended. */
  loseRecords(): void {
    const { records, everStarted } = this.processes;
    this.processes.loseFolders();
    for (const { id, gone } of records.values()) if (gone) records.delete(id);
    for (const id of everStarted) if (!records.has(id)) everStarted.delete(id);
    this.home = { ...this.home, lossId: String(Number(this.home.lossId ?? 0) + 1) };
  }

  /** Returns whether one was open. */
  resetConnection(): boolean {
    const socket = this.#socket;
    const wasOpen = socket?.isOpen() ?? false;
    this.#socket = null;
    socket?.reset();
    return wasOpen;
  }

  /** Has its agent say that a pod has ended, whosever it is. Returns whether there was a connection to say it on. */
  reportEndOf(id: string): boolean {
    if (!this.#socket?.isOpen()) return false;
    const exit = { cause: 'exited', code: 1, logTail: '' } as const;
    this.#socket.send({ v: PROTOCOL_VERSION, type: 'pod', id, state: 'ended', ready: false, exit });
    return true;
  }

  /** Unlike a crash of the agent, this leaves the coordinator with a connection that only falls silent. */
  powerOff(): void {
    this.powered = false;
    this.home = { ...this.home, bootId: String(Number(this.home.bootId) + 1) };
    this.agent?.kill();
    this.agent = null;
    this.#socket = null;
    this.processes.watchdogs.losePower();
    this.#world.emit({ type: 'poweredOff', host: this.name });
    for (const { records } of new Set([this.processes, this.#ownProcesses]))
      for (const process of records.values()) process.losePower();
  }

  powerOn(): void {
    this.powered = !this.#destroyed;
    this.startAgent();
  }

  /** Powers it off for good. */
  destroy(): void {
    this.#destroyed = true;
    this.powerOff();
  }
}
