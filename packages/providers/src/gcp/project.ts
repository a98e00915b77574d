import type { Inventory } from '@muster/autoscaler';
import {
  type cloudLabelsOf,
  type GcpSettings,
  type Labels,
  messageOf,
  type Refusal,
  type SliceStatus,
  sliceStatus,
} from '@muster/model';
import type { SliceConfig, SliceRef } from '../slices/provider.ts';
import { ApiDisabled } from './errors.ts';
import type { Call, Rest } from './rest.ts';

/** What every call about one Google Cloud project needs. */
export interface Project {
  readonly settings: GcpSettings;
  readonly rest: Rest;
  readonly labelNames: ReturnType<typeof cloudLabelsOf>;
}

/** A config that has been checked and completed. */
export interface SliceOrder extends SliceConfig {
  readonly labels: Labels;
  readonly metadata: Readonly<Record<string, string>>;
}

/** One of Google's APIs that make slices. */
export interface SliceApi {
  /** What to post. The reply names the operation. */
  createCall(order: SliceOrder): Call<{ name: string }>;
  /** Undefined when the project has no such operation, or has it no longer. */
  outcome(operation: string, zone: string): Promise<CreateOutcome | undefined>;
  /** Those of whatever has this name, whoever made it. */
  labels(place: Place): Promise<Labels | undefined>;
  /** Undefined when this cluster has no such slice. */
  read(place: Place): Promise<SliceStatus | undefined>;
  delete(place: Place): Promise<void>;
}

export type Place = Pick<SliceRef, 'id' | 'zone' | 'kind' | 'origin'>;

export type StateTable = Partial<Record<SliceStatus['state'], readonly string[]>>;

export function stateIn(table: StateTable, word: string): SliceStatus['state'] {
  const states = Object.keys(table) as SliceStatus['state'][];
  return states.find((state) => table[state]?.includes(word)) ?? 'UNKNOWN';
}

/** Something else that has a slice's name is not that slice: it is never shown, and never deleted. */
export function ifManaged<T extends { labels: Labels }>(project: Project, found: T | undefined): T | undefined {
  return found?.labels[project.labelNames.managed] === 'true' ? found : undefined;
}

/** What became of a create, as far as its operation says. */
export interface CreateOutcome {
  readonly running: boolean;
  readonly refusal: Refusal | null;
}

/** The operation must be read before the resource, or a create that ends between the two reads looks like a loss. */
export function withOutcome(status: SliceStatus | undefined, outcome: CreateOutcome | undefined): SliceStatus {
  if (outcome?.refusal) {
    const { refusal } = outcome;
    return sliceStatus({ ...status, state: 'FAILED', detail: refusal.message, gone: !status, refusal });
  }
  if (status) return status;
  return outcome?.running
    ? sliceStatus({ state: 'CREATING', detail: 'the request is being processed' })
    : sliceStatus({ state: 'DELETING', detail: 'it no longer exists', gone: true });
}

export function merged(inventories: readonly Inventory[]): Inventory {
  return { slices: inventories.flatMap(({ slices }) => slices), gaps: inventories.flatMap(({ gaps }) => gaps) };
}

/** A listing that fails is a gap, never an empty answer. */
export async function orGap(zone: string | null, listing: Promise<Inventory>): Promise<Inventory> {
  try {
    return await listing;
  } catch (error) {
    return { slices: [], gaps: error instanceof ApiDisabled ? [] : [{ zone, message: messageOf(error) }] };
  }
}
