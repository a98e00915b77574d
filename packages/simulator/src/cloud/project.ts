import {
  QuotaExhausted,
  type Refusal,
  type SliceStatus,
  sliceStatus,
  type SliceTemplate,
  tpuShapeOf,
  workerCountOf,
  workerId,
} from '@muster/model';
import type { SliceRef } from '@muster/providers/slices';
import { ServiceFaults } from '../faults/fault.ts';
import type { Machine } from '../world/machine.ts';
import type { Cloud } from './cloud.ts';

/** What may be wrong with the cloud's API, each with its weight as a fault. */
export const API_FAULTS = {
  'no quota': 3,
  stockout: 3,
  'cloud outage': 2,
  'slow cloud': 2,
  'hanging cloud calls': 1,
  'cloud calls without an answer': 4,
  'late creates': 3,
  'refused creates': 1,
  'failed deletes': 3,
  'stale lists': 3,
  'partial lists': 2,
  'workers that never join': 2,
};
export type ApiFault = keyof typeof API_FAULTS;

/** The slices that a cloud really has, and what it does with a request that has reached it. */
export class Project {
  readonly slices = new Map<string, CloudSlice>();
  readonly faults = new ServiceFaults<ApiFault>();
  /** The creates that failed after they were accepted, by their operation's name. */
  readonly #refusals = new Map<string, Refusal>();
  readonly #gone: CloudSlice[] = [];
  readonly #cloud: Cloud;
  #operations = 0;

  constructor(cloud: Cloud) {
    this.#cloud = cloud;
  }

  /** Returns the name of the operation, or null if the slice is there already. */
  create(order: SliceOrder, { isForeign = false } = {}): string | null {
    const { clock, dice } = this.#cloud;
    if (this.slices.has(order.id)) return null;
    if (this.faults.meet('no quota')) throw new QuotaExhausted('Quota exceeded', dice.pick(['zone', 'region']));
    const operation = `operation-${++this.#operations}`;
    const slice = Object.assign(new CloudSlice(this.#cloud, order), { isForeign });
    this.slices.set(order.id, slice);
    this.#cloud.emit({ type: 'sliceCreated', id: slice.order.id });
    const provision = (): void => {
      if (slice.state !== 'CREATING') return;
      if (!this.faults.meet('stockout')) {
        slice.isQueued = false;
        return slice.boot(isForeign || this.faults.meet('workers that never join') ? dice.between(0, 1) : Infinity);
      }
      if (slice.isQueued) return void clock.after(1000, provision);
      this.#refusals.set(operation, { cause: 'capacity', reach: 'zone', message: 'There is no more capacity' });
      this.remove(slice);
    };
    clock.after(dice.spread(200, 8000), provision);
    return operation;
  }

  describe(id: string, operation: string | null): SliceStatus {
    const refusal = this.#refusals.get(operation ?? '');
    const status = this.slices.get(id)?.status;
    if (refusal) return sliceStatus({ ...status, state: 'FAILED', detail: refusal.message, gone: !status, refusal });
    return status ?? sliceStatus({ state: 'DELETING', detail: 'it no longer exists', gone: true });
  }

  slicesAt(time: number): CloudSlice[] {
    return [...this.slices.values(), ...this.#gone].filter((each) => each.createdAt <= time && time < each.goneAt);
  }

  delete(id: string): void {
    const { clock, dice } = this.#cloud;
    const slice = this.slices.get(id);
    if (!slice || slice.state === 'DELETING') return;
    this.#cloud.emit({ type: 'sliceDeleted', id: slice.order.id });
    slice.end('DELETING');
    clock.after(dice.spread(100, 8000), () => this.remove(slice));
  }

  remove(slice: CloudSlice): void {
    if (this.slices.get(slice.order.id) !== slice) return;
    slice.end('DELETING');
    this.slices.delete(slice.order.id);
    slice.goneAt = this.#cloud.clock.now();
    this.#gone.push(slice);
    this.#cloud.emit({ type: 'sliceGone', id: slice.order.id });
  }
}

type SliceOrder = Pick<SliceRef, 'id' | 'zone' | 'kind' | 'scaleGroup'> & { readonly template: SliceTemplate };

const addressOf = (index: number): string => `198.51.100.${index + 1}`;

/** A slice as it really is, from the cloud's taking the order until it is gone. It is paid for all that time. */
export class CloudSlice {
  readonly order: SliceOrder;
  readonly createdAt: number;
  goneAt = Infinity;
  readonly machines: Machine[] = [];
  state: SliceStatus['state'] = 'CREATING';
  isQueued: boolean;
  /** It was made without Muster's asking, as are those that a restored database does not know. */
  isForeign = false;
  readonly #cloud: Cloud;

  constructor(cloud: Cloud, order: SliceOrder) {
    this.#cloud = cloud;
    this.order = order;
    this.createdAt = cloud.clock.now();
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
    const { clock, dice } = this.#cloud;
    const { id, template } = this.order;
    const count = tpuShapeOf(template.acceleratorVariant ?? '')?.chipsPerWorker ?? 0;
    this.state = 'READY';
    for (let index = 0; index < Math.min(joining, workerCountOf(template)); index++) {
      clock.after(dice.spread(100, 3000), () => {
        if (this.state !== 'READY') return;
        const size = { milliCpu: 16_000, memoryMiB: 32_768 };
        const facts = { agentVersion: 'simulated', address: addressOf(index), labels: { rack: 'b' }, ...size };
        const machine = this.#cloud.addMachine({ name: workerId(id, index), facts, chips: { count, model: 'v5e' } });
        this.machines.push(machine);
        machine.startAgent();
      });
    }
  }

  /** Its machines are gone at once, and the slice stays listed in that state. */
  end(state: 'FAILED' | 'DELETING'): void {
    this.state = state;
    for (const machine of this.machines.splice(0)) this.#cloud.removeMachine(machine);
  }
}
