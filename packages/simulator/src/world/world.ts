import { type Command, type ControlPlane, type EngineOptions, joinHost, startControlPlane } from '@muster/engine';
import type { FaultRecord, FleetView, Settings } from '@muster/fleet';
import { MemoryStore } from '../memory-store.ts';
import type { Dice } from '../random.ts';
import { VirtualClock } from '../virtual-clock.ts';
import type { ChipFault } from './chips.ts';
import { Coordinator, type Wiring } from './coordinator.ts';
import type { Context, WorldEvent } from './events.ts';
import type { Lifetime } from './lifetime.ts';
import { Machine, type MachineSpec } from './machine.ts';
import type { PodProcess } from './pod-process.ts';
import type { Tampering } from './tampering.ts';

export const STARTS_AT = Date.UTC(2030, 0, 1);

export type Blame = Pick<FaultRecord, 'reason' | 'podId' | 'host'>;

export interface WorldSpec {
  readonly settings: Settings;
  readonly machines: readonly MachineSpec[];
}

/** Everything that exists in one simulation, as it really is. A cloud or a cluster extends it. */
export class World implements Context, Wiring {
  readonly clock = new VirtualClock(STARTS_AT);
  readonly dice: Dice;
  readonly settings: Settings;
  readonly store = new MemoryStore((changes) => this.emit({ type: 'committed', changes }));
  readonly coordinator: Coordinator;
  machines: readonly Machine[];
  /** Every process there has been, by pod id. */
  readonly processes = new Map<string, PodProcess>();
  /** Those that still hold their chips. */
  readonly liveProcesses = new Set<PodProcess>();
  readonly #listeners: ((event: WorldEvent) => void)[] = [];

  constructor(dice: Dice, { settings, machines }: WorldSpec, tampering: Tampering) {
    this.dice = dice;
    this.settings = settings;
    this.coordinator = new Coordinator(this, tampering.store?.(this.store) ?? this.store, settings);
    this.machines = machines.map((spec) => new Machine(this, spec, this.coordinator, tampering));
  }

  get stored(): FleetView {
    return this.store.fleet;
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
  explains(_fault: Blame): boolean {
    return false;
  }

  machine(name: string): Machine | undefined {
    return this.machines.find((machine) => machine.name === name);
  }

  listen(listener: (event: WorldEvent) => void): void {
    this.#listeners.push(listener);
  }

  emit(event: WorldEvent): void {
    if (event.type === 'processStarted') this.#started(event.process);
    if (event.type === 'processAssigned') this.#openChips(event.process);
    if (event.type === 'processStopped') this.#crashPeersOf(event.process);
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

  #started(process: PodProcess): void {
    this.processes.set(process.id, process);
    this.liveProcesses.add(process);
    this.#openChips(process);
  }

  #openChips(process: PodProcess): void {
    this.clock.after(this.dice.spread(1, 500), () => this.#crashOnFailedChip(process));
  }

  #crashOnFailedChip(process: PodProcess): void {
    if (process.order.deferred) return;
    const faults = this.machine(process.host)?.chips.faults;
    if (process.chips.some((chip) => faults?.get(chip)?.crashesPrograms)) process.crash('chip');
  }

  #crashPeersOf({ ending, host, program, order: { identity } }: PodProcess): void {
    if (!ending || !program.needsPeers || (ending.cause === 'finished' && !program.missesFinishedPeers)) return;
    for (const other of this.liveProcesses) {
      const connected =
        other.order.identity.owner.uid === identity.owner.uid &&
        other.peers.some((peer) => peer.host === host && peer.port === identity.port);
      if (connected) this.clock.after(this.dice.spread(1, 5000), () => other.crash('peer', ending.origin));
    }
  }
}
