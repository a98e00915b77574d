import {
  type SliceKind,
  type SliceStatus,
  sliceStatus,
  type SliceTemplate,
  tpuShapeOf,
  workerCountOf,
  workerId,
} from '@muster/model';
import type { Context } from '../world/events.ts';
import type { Machine, MachineSpec } from '../world/machine.ts';

/** Where a slice's machines are put. */
export interface Yard extends Context {
  addMachine(spec: MachineSpec): Machine;
  scrapMachine(machine: Machine): void;
}

export interface SliceOrder {
  readonly id: string;
  readonly zone: string;
  readonly kind: SliceKind;
  readonly scaleGroup: string;
  readonly template: SliceTemplate;
}

/** A slice as it really is, from the cloud's taking the order until it is gone. It is paid for all that time. */
export class CloudSlice {
  readonly order: SliceOrder;
  readonly createdAt: number;
  readonly machines: Machine[] = [];
  state: SliceStatus['state'] = 'CREATING';
  isQueued: boolean;
  /** It was made without Muster's asking, as are those that a restored database does not know. */
  isForeign = false;
  readonly #yard: Yard;

  constructor(yard: Yard, order: SliceOrder) {
    this.#yard = yard;
    this.order = order;
    this.createdAt = yard.clock.now();
    this.isQueued = order.kind === 'queuedTpu';
  }

  get status(): SliceStatus {
    const { state, order } = this;
    const workers = Array.from({ length: workerCountOf(order.template) }, (_, index) => ({
      id: workerId(order.id, index),
      internalAddress: state === 'CREATING' ? null : addressOf(index),
      externalAddress: null,
    }));
    const queue = state === 'CREATING' && this.isQueued ? 'waiting' : null;
    return sliceStatus({ state, detail: `the TPU is ${state}`, queue, workers });
  }

  /** The workers from `joining` on never start their agent. */
  boot(joining: number): void {
    const { clock, dice } = this.#yard;
    const { id, template } = this.order;
    const count = tpuShapeOf(template.acceleratorVariant ?? '')?.chipsPerWorker ?? 0;
    this.state = 'READY';
    for (let index = 0; index < Math.min(joining, workerCountOf(template)); index++) {
      clock.after(dice.spread(100, 3000), () => {
        if (this.state !== 'READY') return;
        const size = { milliCpu: 16_000, memoryMiB: 32_768 };
        const facts = { agentVersion: 'simulated', address: addressOf(index), labels: { rack: 'b' }, ...size };
        const machine = this.#yard.addMachine({ name: workerId(id, index), facts, chips: { count, model: 'v5e' } });
        this.machines.push(machine);
        machine.startAgent();
      });
    }
  }

  /** Its machines are gone at once, and the slice stays listed in that state. */
  end(state: 'FAILED' | 'DELETING'): void {
    this.state = state;
    for (const machine of this.machines.splice(0)) this.#yard.scrapMachine(machine);
  }
}

function addressOf(index: number): string {
  return `198.51.100.${index + 1}`;
}
