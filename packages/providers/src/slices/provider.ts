// What the engine needs from something that makes machines.
import type { Inventory } from '@muster/autoscaler';
import type { SliceOrigin, SliceRecord } from '@muster/fleet';
import {
  type cloudLabelsOf,
  InfraError,
  type Labels,
  type ProviderName,
  type SliceStatus,
  type SliceTemplate,
} from '@muster/model';

export interface SliceConfig extends SliceTemplate {
  /** A caller that stores these two first can repeat the call without making a second slice. */
  readonly id: string;
  readonly requestId: string;
  readonly zone: string;
  readonly scaleGroup: string;
  /** The provider's own by default. */
  readonly origin?: SliceOrigin | undefined;
}

/** What a new machine needs to become a host. All of it is readable on that machine. */
export interface WorkerConfig {
  readonly coordinatorUrl: string;
  /** In PEM, when the system's authorities do not vouch for the coordinator. */
  readonly caCertificate?: string;
  /** Good for this slice's workers and nothing else. */
  readonly joinToken: string;
  /** The SHA-256 of the agent's binary, by architecture. */
  readonly agentSums: Readonly<Partial<Record<'x64' | 'arm64', string>>>;
  readonly image?: string;
  /** Where the agent keeps its state and its caches. */
  readonly dataDir?: string;
}

/** All that must be stored to find a slice again. */
export type SliceRef = Pick<SliceRecord, 'id' | 'zone' | 'kind' | 'scaleGroup' | 'createdAt' | 'operation' | 'origin'>;

export interface SliceHandle extends SliceRef {
  describe(): Promise<SliceStatus>;
  /** Asks for its deletion, which has happened once `describe` says that it is gone. Safe to repeat. */
  terminate(): Promise<void>;
  /** The last line of the startup script, once it has ended. Only some machines show it. */
  startupResult?(): Promise<SliceRecord['startup']>;
}

/** Calls reject with a `MusterError` of code `invalid` for a bad config, and otherwise with an `InfraError`. */
export interface Provider {
  /** Where it makes new slices, if that depends on its settings. */
  readonly origin?: SliceOrigin;
  /** For a slice that was stored without its origin. Undefined if it is not to be found, and may be somewhere else. */
  findOrigin?(ref: SliceRef): Promise<SliceOrigin | undefined>;
  /** Returns once the request is accepted. Without `worker`, the machines start no agent. */
  createSlice(config: SliceConfig, worker?: WorkerConfig): Promise<SliceHandle>;
  /** Makes no call, so the slice need not exist. */
  slice(ref: SliceRef): SliceHandle;
  /** `knownZones` are searched one by one if the provider will not search everywhere. */
  inventory(knownZones?: readonly string[]): Promise<Inventory>;
  /** Ends the calls under way. Deletes nothing. */
  shutdown(): Promise<void>;
}

/** The labels that say that a slice is managed, and which it is. */
export function sliceLabels(names: ReturnType<typeof cloudLabelsOf>, { id, scaleGroup }: SliceConfig): Labels {
  return { [names.managed]: 'true', [names.sliceId]: id, [names.scaleGroup]: scaleGroup };
}

/** How a coordinator makes machines. */
export interface Provisioning {
  readonly providers: Partial<Record<ProviderName, Provider>>;
  /** Between searches for slices that the database does not know. */
  readonly inventoryMs: number;
  /** Gives the same join token for the same slice each time. */
  workerConfigOf(slice: SliceRecord): Promise<WorkerConfig>;
}

export function providerOf(provisioning: Provisioning | undefined, name: ProviderName): Provider {
  const provider = provisioning?.providers[name];
  if (provider) return provider;
  throw new InfraError(`the coordinator has no settings for ${name}; give them with "muster serve --providers FILE"`);
}
