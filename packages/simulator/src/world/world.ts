import { type ControlPlane, joinHost, startControlPlane } from '@muster/api';
import type { Command, EngineOptions, Store } from '@muster/engine';
import { type FaultRecord, type FleetView, type JobRecord, resolveSettings, type Settings } from '@muster/fleet';
import type { Logger } from '@muster/model';
import type { LeaseHost, PodRunner, SupervisorOptions, Transport } from '@muster/supervisor';
import { MemoryStore } from '../memory-store.ts';
import type { Dice } from '../random.ts';
import { VirtualClock } from '../virtual-clock.ts';
import type { ChipFault } from './chips.ts';
import { Coordinator } from './coordinator.ts';
import { type Context, isStart, type WorldEvent } from './events.ts';
import type { Lifetime } from './lifetime.ts';
import { Machine, type MachineSpec } from './machine.ts';
import { Peers } from './peers.ts';
import type { PodProcess } from './pod-process.ts';

export const STARTS_AT = Date.UTC(2030, 0, 1);

export type Blame = Pick<FaultRecord, 'reason' | 'podId' | 'host'>;

/** Wrappers that plant a bug between the real code and the world, to show that a checker notices. */
export interface Tampering {
  store?(store: Store): Store;
  runner?(runner: PodRunner): PodRunner;
  leases?(leases: LeaseHost): LeaseHost;
  transport?(transport: Transport): Transport;
}

interface WorldSpec {
  readonly settings: Settings;
  readonly machines: readonly MachineSpec[];
}

/** Everything that exists in one simulation, as it really is. A cloud or a cluster extends it. */
export class World implements Context {
  readonly clock = new VirtualClock(STARTS_AT);
  readonly dice: Dice;
  readonly settings: Settings;
  readonly tampering: Tampering;
  /** Only errors matter: the real code catches its own exceptions and logs them at that level. */
  readonly log: Logger = {
    info: () => {},
    warn: () => {},
    error: (_, message) => this.emit({ type: 'errorLogged', message }),
  };
  readonly store = new MemoryStore();
  readonly stored: FleetView = this.store.fleet;
  readonly coordinator: Coordinator;
  readonly peers = new Peers(this);
  machines: readonly Machine[];
  /** Every process there has been, by pod id. */
  readonly processes = new Map<string, PodProcess>();
  /** Those that still hold their chips. */
  readonly liveProcesses = new Set<PodProcess>();
  /** The subjects of all the requests that there have been, and of those that were to delete. */
  readonly requested = new Set<string>();
  readonly deleted = new Set<string>();
  /** From a backup until its restore, so that there is one at a time. */
  hasBackup = false;
  /** What the operator knows after a restore: the jobs that the backup lacks, and the pods that are not to be kept. */
  readonly lostJobs: JobRecord[] = [];
  readonly podsInDoubt = new Set<string>();
  readonly #listeners: ((event: WorldEvent) => void)[] = [];

  constructor(dice: Dice, { settings, machines }: WorldSpec, tampering: Tampering) {
    this.dice = dice;
    this.settings = settings;
    this.tampering = tampering;
    this.store.onCommit = (changes) => this.emit({ type: 'committed', changes });
    this.coordinator = new Coordinator(this);
    this.machines = machines.map((spec) => new Machine(this, spec));
  }

  startPlane(options: EngineOptions & { clock: Lifetime }): ControlPlane {
    return startControlPlane(options);
  }

  join(host: string): Command<void> {
    return joinHost(host, `credential of ${host}`);
  }

  /** Adapts the random spec of a job or a pool to what this kind of world can run. */
  fit<T>(spec: T): T {
    return spec;
  }

  /** Whether something that only this kind of world has really caused the fault. */
  explains({ reason, podId, host }: Blame): boolean {
    const process = this.processes.get(podId);
    if (reason === 'PodDeleted') return process?.loss?.stranded === true;
    // An agent that has lost its records cannot say that it never started a pod.
    return reason === 'NodeUnhealthy' && (process ? process.loss : this.machine(host)?.home.lossId) !== undefined;
  }

  /** What the agent of a Kubernetes node sees of it. */
  nodeOf?(host: string, agent: Lifetime): Pick<SupervisorOptions, 'nodeTraces' | 'kubelet'>;

  /** Whether the coordinator has had the list of the host's pods, which on Kubernetes is the API server's. */
  isListed(name: string): boolean {
    const host = this.stored.hosts.get(name);
    const isBlind = host?.node ? host.node.problem?.startsWith('waiting for Kubernetes') : host?.facts.kubernetesNode;
    return host?.connected === true && !isBlind;
  }

  /** Whether the cluster has limited the namespace's pods since then. */
  hadLimitSince(_namespace: string, _since: number): boolean {
    return false;
  }

  /** Whether the process is that of someone else's pod, which Muster neither starts nor holds chips for. */
  isForeign(_processId: string): boolean {
    return false;
  }

  /** Whether Kubernetes turned the pod away, or someone other than Muster deleted it there. */
  wasOusted(_podId: string): boolean {
    return false;
  }

  /** Whether someone else's job has lost a pod that none of its incidents accounts for. */
  lostPodUnjudged(_jobId: string): boolean {
    return false;
  }

  processesOn(host: string): PodProcess[] {
    return [...this.liveProcesses].filter((process) => process.host === host);
  }

  machine(name: string): Machine | undefined {
    return this.machines.find((machine) => machine.name === name);
  }

  listen(listener: (event: WorldEvent) => void): void {
    this.#listeners.push(listener);
  }

  emit(event: WorldEvent): void {
    if (event.type === 'processStarted') {
      this.processes.set(event.process.id, event.process);
      this.liveProcesses.add(event.process);
    }
    if (isStart(event)) this.clock.after(this.dice.spread(1, 500), () => this.#crashOnFailedChip(event.process));
    if (event.type === 'processStopped') this.#crashPeersOf(event.process);
    if (event.type === 'processStopped') this.#finishReset(event.process);
    if (event.type === 'processGone') this.liveProcesses.delete(event.process);
    for (const listener of this.#listeners) listener(event);
  }

  failChip(machine: Machine, chip: number, fault: ChipFault): void {
    machine.chips.faults.set(chip, fault);
    this.emit({ type: 'chipFailed', host: machine.name, chip });
    for (const process of machine.processes.records.values()) this.#crashOnFailedChip(process);
  }

  repairChip({ name: host, chips }: Machine, chip: number): void {
    chips.faults.delete(chip);
    this.emit({ type: 'chipRepaired', host, chip });
  }

  #crashOnFailedChip(process: PodProcess): void {
    if (process.order.deferred || process.order.env.MUSTER_CHIP) return;
    const faults = this.machine(process.host)?.chips.faults;
    if (process.chips.some((chip) => faults?.get(chip)?.crashesPrograms)) process.crash('chip');
  }

  /** A repair that exits 0 may still have left the fault in place. */
  #finishReset({ ending, host, order: { env } }: PodProcess): void {
    const machine = this.machine(host);
    if (machine && env.MUSTER_CHIP && ending?.cause === 'finished' && this.dice.chance(0.7))
      this.repairChip(machine, Number(env.MUSTER_CHIP));
  }

  #crashPeersOf({ ending, host, program, order: { identity } }: PodProcess): void {
    if (!ending || !program.needsPeers || (ending.cause === 'finished' && !program.missesFinishedPeers)) return;
    for (const other of this.liveProcesses) {
      const connected =
        other.order.identity.owner.kind === identity.owner.kind &&
        other.order.identity.owner.uid === identity.owner.uid &&
        other.peers.some((peer) => peer.host === host && peer.port === identity.port);
      if (connected) this.clock.after(this.dice.spread(1, 5000), () => other.crash('peer', ending.origin));
    }
  }
}

/** Small, so that jobs contend for chips. Only in the largest can three silent hosts be under 30%. */
const FLEET_SIZES = [2, 3, 3, 4, 4, 5, 6, 11] as const;

export function randomWorld(dice: Dice, { withGpus = false } = {}): WorldSpec {
  const timers = dice.chance(0.15) ? { suspectAfterMs: 2400, lostAfterMs: 6000 } : {};
  return {
    settings: resolveSettings({ ...timers, preferPreviousHost: dice.chance(0.8) }),
    machines: Array.from({ length: dice.pick(FLEET_SIZES) }, (_, index) => randomMachine(dice, index, withGpus)),
  };
}

function randomMachine(dice: Dice, index: number, withGpus: boolean): MachineSpec {
  return {
    name: `host-${index}`,
    chips: {
      count: dice.pick([2, 4, 4, 8]),
      model: dice.pick(['910B3', '910B3', withGpus && index % 3 === 2 ? 'H100' : '910B4']),
    },
    facts: {
      agentVersion: 'simulated',
      address: `192.0.2.${index + 1}`,
      labels: { rack: dice.pick(['a', 'b']) },
      milliCpu: dice.pick([8000, 16_000]),
      memoryMiB: dice.pick([16_384, 32_768]),
    },
  };
}
