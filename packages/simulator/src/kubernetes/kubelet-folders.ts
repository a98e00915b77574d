import type { Clock, KubeletListing, PodIdentity } from '@muster/model';
import type { Kubelet, NodeTraces } from '@muster/supervisor';
import type { Lifetime } from '../world/lifetime.ts';
import type { PodProcess } from '../world/pod-process.ts';

/** How long a kubelet takes to clean up after a pod. */
const LINGERS_MS = 1500;
const LISTING_LAGS_MS = 100;

interface Folder {
  readonly identity: PodIdentity | undefined;
  process?: PodProcess;
  goesAt?: number;
}

/** What a kubelet leaves on its host for the agent to read: its pods' folders and cgroups, and its listing. */
export class KubeletFolders {
  readonly #clock: Clock;
  readonly #folders = new Map<string, Folder>();
  #listing: KubeletListing = { pods: [] };
  #onListing: (() => void) | undefined;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  has(uid: string): boolean {
    return this.#folders.has(uid);
  }

  add(uid: string, identity: PodIdentity | undefined): void {
    this.#folders.set(uid, { identity });
  }

  start(uid: string, process: PodProcess): void {
    this.#folders.set(uid, { identity: this.#folders.get(uid)?.identity, process });
  }

  keepOnly(isInUse: (uid: string) => boolean): void {
    for (const [uid, folder] of this.#folders) if (!isInUse(uid)) folder.goesAt ??= this.#clock.now() + LINGERS_MS;
  }

  list(listing: KubeletListing): void {
    this.#listing = listing;
    this.#onListing?.();
  }

  readonly traces: NodeTraces = {
    folders: () => {
      for (const [uid, { goesAt = Infinity }] of this.#folders)
        if (goesAt <= this.#clock.now()) this.#folders.delete(uid);
      return [...this.#folders.keys()];
    },
    hasStarted: (uid) => this.#folders.get(uid)?.process !== undefined,
    identityOf: (uid) => this.#folders.get(uid)?.identity,
    hasProcess: (uid) => this.#folders.get(uid)?.process?.gone === false,
  };

  kubeletFor(agent: Lifetime): Kubelet {
    return {
      watch: (onListing) => {
        this.#onListing = () => agent.after(LISTING_LAGS_MS, () => onListing(this.#listing));
        this.#onListing();
        return () => (this.#onListing = undefined);
      },
    };
  }
}
