// What a provider says of a slice, and how it refuses.
import { MusterError } from './error.ts';
import type { SliceState } from './scale-group.ts';

/** Where a refusal holds. */
export type Reach = 'zone' | 'region' | 'everywhere';

/** Why a slice was never made, in a form that can be stored. */
export interface Refusal {
  /** `capacity`: no quota, or no machines. `request`: it would be refused again anywhere. `mishap`: worth another zone. */
  readonly cause: 'capacity' | 'request' | 'mishap';
  readonly reach: Reach;
  readonly message: string;
}

export interface WorkerStatus {
  /** The name of its host. */
  readonly id: string;
  readonly internalAddress: string | null;
  readonly externalAddress: string | null;
}

export interface SliceStatus {
  /** `READY` is the provider's word alone: the slice is `BOOTSTRAPPING` until its agents are up. */
  readonly state: Exclude<SliceState, 'BOOTSTRAPPING'>;
  /** The provider's own words for that state. */
  readonly detail: string;
  /** It no longer exists, or never did. Its state is then `DELETING`, or `FAILED` with a refusal. */
  readonly gone: boolean;
  /** How far a queued request has come, until it is active. */
  readonly queue: 'waiting' | 'provisioning' | null;
  readonly refusal: Refusal | null;
  /** Why it should take no new work. */
  readonly unhealthy: string | null;
  /** To be shown, never acted on. */
  readonly notes: readonly string[];
  /** As many as it should have, in the hardware's order. */
  readonly workers: readonly WorkerStatus[];
}

export function sliceStatus(fields: Pick<SliceStatus, 'state' | 'detail'> & Partial<SliceStatus>): SliceStatus {
  return { gone: false, queue: null, refusal: null, unhealthy: null, notes: [], workers: [], ...fields };
}

/** A provider refused or failed. The message keeps its words. */
export class InfraError extends MusterError {
  constructor(message: string, options: { cause?: unknown } = {}) {
    super('unavailable', message, options);
  }
}

/** No quota or no capacity, so asking again at once is of no use. */
export class QuotaExhausted extends InfraError {
  readonly reach: Reach;

  constructor(message: string, reach: Reach) {
    super(message);
    this.reach = reach;
  }
}

export class NotFound extends InfraError {}

/** There was no usable answer, so a create may or may not have happened. */
export class Unavailable extends InfraError {}
