import { type ControlPlane, joinSlice, startControlPlane } from '@muster/api';
import type { Command, EngineOptions } from '@muster/engine';
import { tpuShapeOf } from '@muster/model';
import type { Provider } from '@muster/providers/slices';
import type { Dice } from '../random.ts';
import type { Lifetime } from '../world/lifetime.ts';
import { Machine, type MachineSpec } from '../world/machine.ts';
import { type Blame, randomWorld, type Tampering, World } from '../world/world.ts';
import { Project } from './project.ts';
import { simulatedProvider, type SliceProvider } from './provider.ts';

/** Of one worker, and of two. */
export const SLICE_TYPES = ['v5litepod-4', 'v4-16'] as const;

const INVENTORY_MS = 30_000;

export interface CloudTampering extends Tampering {
  provider?(provider: SliceProvider): SliceProvider;
}

/** Undefined for a host that is no worker. */
export function sliceIdOf(host: string): string | undefined {
  return /^(.+)-worker-\d+$/.exec(host)?.[1];
}

/** A world with a host or two of its own, that gets the rest from a cloud. */
export class Cloud extends World {
  readonly project = new Project(this);
  declare readonly tampering: CloudTampering;

  constructor(dice: Dice, tampering: CloudTampering) {
    const { settings, machines } = randomWorld(dice);
    super(dice, { settings, machines: machines.slice(0, dice.between(1, 2)) }, tampering);
  }

  addMachine(spec: MachineSpec): Machine {
    const machine = new Machine(this, spec);
    this.machines = [...this.machines, machine];
    return machine;
  }

  removeMachine(machine: Machine): void {
    machine.destroy();
    this.machines = this.machines.filter((each) => each !== machine);
  }

  override startPlane(options: EngineOptions & { clock: Lifetime }): ControlPlane {
    const provider = simulatedProvider(this, options.clock);
    const provisioning = {
      providers: { gcp: (this.tampering.provider?.(provider) ?? provider) as Provider },
      inventoryMs: INVENTORY_MS,
      workerConfigOf: () => Promise.resolve({ coordinatorUrl: '', joinToken: '', agentSums: {} }),
    };
    return startControlPlane({ ...options, provisioning });
  }

  override join(host: string): Command<void> {
    const id = sliceIdOf(host);
    if (id === undefined) return super.join(host);
    // A machine that is made again under the same name has a new credential.
    return joinSlice(id, host, `credential of ${host} since ${this.project.slices.get(id)?.createdAt}`);
  }

  /** Has some of the jobs ask for a whole slice. */
  override fit<T>(spec: T): T {
    const { template, replicas } = spec as { template: object; replicas?: number };
    if (replicas === undefined || this.dice.chance(0.4)) return spec;
    const slice = this.dice.pick(SLICE_TYPES);
    const { workers, chipsPerWorker: chips } = tpuShapeOf(slice) ?? {};
    const onSlice = { ...template, chipModels: undefined, hostSelector: undefined, slice, chips };
    return { ...spec, replicas: workers, spares: 0, topology: undefined, template: onSlice };
  }

  /** One bad worker spoils its slice. That a slice is given up only for a cause is checked with the slices. */
  override explains(blame: Blame): boolean {
    const isSpoiled = blame.reason === 'NodeUnhealthy' && Boolean(this.stored.hosts.get(blame.host)?.slice?.fault);
    return isSpoiled || super.explains(blame);
  }
}
