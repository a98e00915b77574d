import {
  type Command,
  type ControlPlane,
  type EngineOptions,
  joinSlice,
  type Provider,
  startControlPlane,
} from '@muster/engine';
import { tpuShapeOf } from '@muster/model';
import { randomWorld } from '../random-world.ts';
import type { Dice } from '../random.ts';
import type { Lifetime } from '../world/lifetime.ts';
import { Machine, type MachineSpec } from '../world/machine.ts';
import type { Tampering } from '../world/tampering.ts';
import { type Blame, World } from '../world/world.ts';
import type { Yard } from './cloud-slice.ts';
import { Project } from './project.ts';
import { SimulatedProvider, type SliceProvider } from './provider.ts';

/** Of one worker, and of two. */
export const SLICE_TYPES = ['v5litepod-4', 'v4-16'] as const;

const INVENTORY_MS = 30_000;

export interface CloudTampering extends Tampering {
  provider?(provider: SliceProvider): SliceProvider;
}

/** A world with a host or two of its own, that gets the rest from a cloud. */
export class Cloud extends World implements Yard {
  readonly project = new Project(this);
  /** By each worker that there has been, the id of its slice. */
  readonly sliceOfWorker = new Map<string, string>();
  readonly #tampering: CloudTampering;

  constructor(dice: Dice, tampering: CloudTampering) {
    const { settings, machines } = randomWorld(dice);
    super(dice, { settings, machines: machines.slice(0, dice.between(1, 2)) }, tampering);
    this.#tampering = tampering;
  }

  addMachine(spec: MachineSpec): Machine {
    const machine = new Machine(this, spec, this.coordinator, this.#tampering);
    this.machines = [...this.machines, machine];
    this.sliceOfWorker.set(spec.name, spec.name.replace(/-worker-\d+$/, ''));
    return machine;
  }

  scrapMachine(machine: Machine): void {
    machine.scrap();
    this.machines = this.machines.filter((each) => each !== machine);
  }

  override startPlane(options: EngineOptions & { clock: Lifetime }): ControlPlane {
    const provider = new SimulatedProvider(this, this.project, options.clock);
    const provisioning = {
      providers: { gcp: (this.#tampering.provider?.(provider) ?? provider) as Provider },
      inventoryMs: INVENTORY_MS,
      workerConfigOf: () => Promise.resolve({ coordinatorUrl: '', joinToken: '', agentSums: {} }),
    };
    return startControlPlane({ ...options, provisioning });
  }

  override join(host: string): Command<void> {
    const slice = this.project.slices.get(this.sliceOfWorker.get(host) ?? '');
    if (!this.sliceOfWorker.has(host)) return super.join(host);
    // A machine that is made again under the same name has a new credential.
    return joinSlice(this.sliceOfWorker.get(host) ?? '', host, `credential of ${host} since ${slice?.createdAt}`);
  }

  /** Has some of the jobs ask for a whole slice. */
  override fit<T>(spec: T): T {
    const { template, replicas } = spec as { template: object; replicas?: number };
    if (replicas === undefined || this.dice.chance(0.4)) return spec;
    const slice = this.dice.pick(SLICE_TYPES);
    const { workers, chipsPerWorker: chips } = tpuShapeOf(slice) ?? {};
    const anywhere = { chipModels: undefined, hostSelector: undefined };
    return {
      ...spec,
      replicas: workers,
      spares: 0,
      topology: undefined,
      template: { ...template, ...anywhere, slice, chips },
    };
  }

  /** One bad worker spoils its slice. That a slice is given up only for a cause is checked with the slices. */
  override explains({ reason, host }: Blame): boolean {
    return reason === 'NodeUnhealthy' && Boolean(this.stored.hosts.get(host)?.slice?.fault);
  }
}
