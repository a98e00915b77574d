import { QuotaExhausted, type Refusal, type SliceStatus, sliceStatus } from '@muster/model';
import { Ailments } from '../world/ailments.ts';
import { CloudSlice, type SliceOrder, type Yard } from './cloud-slice.ts';

/** What may be wrong with the cloud. */
export type Ailment =
  | 'no quota'
  | 'no stock'
  | 'down'
  | 'slow'
  | 'hangs'
  | 'loses answers'
  | 'creates late'
  | 'refuses creates'
  | 'refuses deletes'
  | 'lists stale'
  | 'lists in part'
  | 'workers never join';

export interface ProjectEvent {
  readonly type: 'created' | 'deleted' | 'gone';
  readonly slice: CloudSlice;
}

/** The slices that a cloud really has, and what it does with a request that has reached it. */
export class Project {
  readonly slices = new Map<string, CloudSlice>();
  readonly ailments = new Ailments<Ailment>();
  readonly listeners: ((event: ProjectEvent) => void)[] = [];
  /** Told of each create as the coordinator sends it. */
  readonly onAsked: ((id: string) => void)[] = [];
  /** The creates that failed after they were accepted, by their operation's name. */
  readonly #refusals = new Map<string, Refusal>();
  /** When each slice that there has been was gone. */
  readonly #goneAt = new Map<CloudSlice, number>();
  readonly #yard: Yard;
  #operations = 0;

  constructor(yard: Yard) {
    this.#yard = yard;
  }

  /** Returns the name of the operation, or null if the slice is there already. */
  create(order: SliceOrder, { isForeign = false } = {}): string | null {
    const { clock, dice } = this.#yard;
    if (this.slices.has(order.id)) return null;
    if (this.ailments.meet('no quota')) throw new QuotaExhausted('Quota exceeded', dice.pick(['zone', 'region']));
    const operation = `operation-${++this.#operations}`;
    const slice = Object.assign(new CloudSlice(this.#yard, order), { isForeign });
    this.slices.set(order.id, slice);
    this.#announce('created', slice);
    const provision = (): void => {
      if (slice.state !== 'CREATING') return;
      if (!this.ailments.meet('no stock')) {
        slice.isQueued = false;
        return slice.boot(isForeign || this.ailments.meet('workers never join') ? dice.between(0, 1) : Infinity);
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
    return [...this.slices.values(), ...this.#goneAt.keys()].filter(
      (slice) => slice.createdAt <= time && time < (this.#goneAt.get(slice) ?? Infinity),
    );
  }

  delete(id: string): void {
    const { clock, dice } = this.#yard;
    const slice = this.slices.get(id);
    if (!slice || slice.state === 'DELETING') return;
    this.#announce('deleted', slice);
    slice.end('DELETING');
    clock.after(dice.spread(100, 8000), () => this.remove(slice));
  }

  remove(slice: CloudSlice): void {
    if (this.slices.get(slice.order.id) !== slice) return;
    slice.end('DELETING');
    this.slices.delete(slice.order.id);
    this.#goneAt.set(slice, this.#yard.clock.now());
    this.#announce('gone', slice);
  }

  #announce(type: ProjectEvent['type'], slice: CloudSlice): void {
    this.#yard.emit({ type: 'noted', text: `the cloud: ${slice.order.id} ${type}` });
    for (const listener of this.listeners) listener({ type, slice });
  }
}
