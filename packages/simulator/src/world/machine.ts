import { type HostFacts, PROTOCOL_VERSION } from '@muster/model';
import { startSupervisor, type SupervisorOptions, type Transport } from '@muster/supervisor';
import { Chips } from './chips.ts';
import type { Coordinator } from './coordinator.ts';
import type { Context } from './events.ts';
import { Lifetime } from './lifetime.ts';
import { errorLogger } from './logger.ts';
import { Route } from './network.ts';
import { ProcessTable } from './process-table.ts';
import { simulatedRunner } from './runner.ts';
import { Socket } from './socket.ts';
import type { Tampering } from './tampering.ts';

const PROBE_INTERVAL_MS = 2000;
const PROBE_TIMEOUT_MS = 10_000;

export interface MachineSpec {
  readonly name: string;
  readonly facts: HostFacts;
  readonly chips: { count: number; model: string };
  /** Where its agent differs from that of a plain host. */
  readonly agentOptions?: (agent: Lifetime) => Partial<SupervisorOptions>;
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
  readonly #context: Context;
  readonly #coordinator: Coordinator;
  readonly #tampering: Tampering;
  readonly #agentOptions: MachineSpec['agentOptions'];
  #agent: Lifetime | null = null;
  #socket: Socket | null = null;
  #powered = true;
  #scrapped = false;

  constructor(context: Context, spec: MachineSpec, coordinator: Coordinator, tampering: Tampering) {
    this.name = spec.name;
    this.facts = spec.facts;
    this.chips = new Chips(context, spec.chips);
    this.processes = new ProcessTable(context, spec.name);
    this.uplink = new Route(context);
    this.downlink = new Route(context);
    this.#context = context;
    this.#coordinator = coordinator;
    this.#tampering = tampering;
    this.#agentOptions = spec.agentOptions;
  }

  get agent(): Lifetime | null {
    return this.#agent;
  }

  get powered(): boolean {
    return this.#powered;
  }

  startAgent(): void {
    if (this.#agent || !this.#powered) return;
    const agent = (this.#agent = new Lifetime(this.#context.clock, this.clockErrorMs));
    const transport = this.#transport(agent);
    const runner = simulatedRunner(this.processes, agent);
    this.#context.emit({ type: 'agentStarted', host: this.name });
    startSupervisor({
      clock: agent,
      random: this.#context.dice.random,
      logger: errorLogger(this.#context),
      transport: this.#tampering.transport?.(transport) ?? transport,
      runner: this.#tampering.runner?.(runner) ?? runner,
      probe: this.chips.probe(agent),
      probeIntervalMs: PROBE_INTERVAL_MS,
      probeTimeoutMs: PROBE_TIMEOUT_MS,
      host: this.facts,
      ...this.#agentOptions?.(agent),
    });
  }

  crashAgent(): void {
    this.#killAgent();
    this.resetConnection();
    this.#context.emit({ type: 'agentCrashed', host: this.name });
  }

  /** Returns whether one was open. */
  resetConnection(): boolean {
    const socket = this.#socket;
    const wasOpen = socket?.open ?? false;
    this.#socket = null;
    socket?.reset();
    return wasOpen;
  }

  /** Has its agent say that a pod has ended, whosever it is. Returns whether there was a connection to say it on. */
  reportEndOf(id: string): boolean {
    if (!this.#socket?.open) return false;
    const exit = { cause: 'exited', code: 1, logTail: '' } as const;
    this.#socket.send({ v: PROTOCOL_VERSION, type: 'pod', id, state: 'ended', ready: false, exit });
    return true;
  }

  /** Unlike a crash of the agent, this leaves the coordinator with a connection that only falls silent. */
  powerOff(): void {
    this.#powered = false;
    this.#killAgent();
    this.#socket = null;
    this.#context.emit({ type: 'poweredOff', host: this.name });
    for (const process of this.processes.records.values()) process.losePower();
  }

  powerOn(): void {
    this.#powered = !this.#scrapped;
    this.startAgent();
  }

  /** Powers it off for good. */
  scrap(): void {
    this.#scrapped = true;
    this.powerOff();
  }

  #killAgent(): void {
    this.#agent?.kill();
    this.#agent = null;
  }

  #transport(agent: Lifetime): Transport {
    const { name: host, facts, uplink, downlink } = this;
    return {
      dial: (events) => {
        const dialer = { host, address: facts.address, uplink, downlink, agent, events };
        return (this.#socket = new Socket(this.#context, dialer, this.#coordinator));
      },
    };
  }
}
