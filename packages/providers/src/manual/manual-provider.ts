import type { Inventory } from '@muster/autoscaler';
import type { Engine } from '@muster/engine';
import { type LoanRecord, put, remove, shortageOf, supplyOf } from '@muster/fleet';
import {
  cloudLabelsOf,
  MANUAL_ZONE,
  MusterError,
  QuotaExhausted,
  type SliceStatus,
  sliceStatus,
  sliceTemplateSchema,
  workerCountOf,
} from '@muster/model';
import { type Provider, type SliceConfig, type SliceHandle, sliceLabels, type SliceRef } from '../slices/provider.ts';

export interface ManualOptions {
  /** The engine is made after its providers. */
  readonly engineOf: () => Pick<Engine, 'fleet' | 'request'>;
  readonly labelPrefix: string;
}

/** Lends hosts that have joined, and never destroys one. A loan is one record, so it is taken all or nothing. */
export class ManualProvider implements Provider {
  readonly #options: ManualOptions;

  constructor(options: ManualOptions) {
    this.#options = options;
  }

  async createSlice(config: SliceConfig): Promise<SliceHandle> {
    const { id, scaleGroup } = config;
    const labels = sliceLabels(cloudLabelsOf(this.#options.labelPrefix), config);
    const template = sliceTemplateSchema.strip().parse(config);
    const size = workerCountOf(template);
    return this.#options.engineOf().request(({ fleet, now }) => {
      const existing = fleet.loans.get(id);
      if (existing && existing.slice?.scaleGroup !== scaleGroup)
        throw new MusterError('invalid', `the name ${id} is taken`);
      if (existing) return { plan: [], reply: () => this.slice(refOf(existing)) };
      const supply = supplyOf(fleet, template.manual);
      const shortage = shortageOf(supply, size);
      if (shortage !== undefined) throw new QuotaExhausted(shortage, 'zone');
      const hosts = supply.hosts.slice(0, size).map((host) => host.id);
      const loan: LoanRecord = { id, labels, slice: { scaleGroup, template }, createdAt: now, hosts };
      return { plan: [put('loans', loan)], reply: () => this.slice(refOf(loan)) };
    });
  }

  slice(ref: SliceRef): SliceHandle {
    return { ...ref, describe: async () => this.#statusOf(ref.id), terminate: () => this.#takeBack(ref.id) };
  }

  async inventory(): Promise<Inventory> {
    const slices = [...this.#options.engineOf().fleet.loans.values()].flatMap((loan) =>
      loan.slice ? [{ ...refOf(loan), status: this.#statusOf(loan.id), template: loan.slice.template }] : [],
    );
    return { slices, gaps: [] };
  }

  shutdown(): Promise<void> {
    return Promise.resolve();
  }

  #takeBack(id: string): Promise<void> {
    return this.#options
      .engineOf()
      .request(({ fleet }) => ({ plan: fleet.loans.get(id) ? [remove('loans', id)] : [], reply: () => undefined }));
  }

  #statusOf(id: string): SliceStatus {
    const { fleet } = this.#options.engineOf();
    const loan = fleet.loans.get(id);
    if (!loan) return sliceStatus({ state: 'DELETING', detail: 'its hosts are back in the pool', gone: true });
    const workers = loan.hosts.map((name) => ({
      id: name,
      internalAddress: fleet.hosts.get(name)?.facts.address ?? null,
      externalAddress: null,
    }));
    return sliceStatus({ state: 'READY', detail: 'its hosts are lent', workers });
  }
}

function refOf({ id, createdAt, slice }: LoanRecord): SliceRef {
  return { id, zone: MANUAL_ZONE, kind: 'hosts', scaleGroup: slice?.scaleGroup ?? '', createdAt, operation: null };
}
