import {
  type AgentMessageOf,
  type CancelTimer,
  type Clock,
  type KubeletListing,
  kubernetesNameOf,
  type NodePod,
  type PodIdentity,
  type Random,
} from '@muster/model';

const LOOK_EVERY_MS = 500;
/** The folder of a pod whose container started lasts longer than this, so a shorter gap misses none. */
const LONGEST_GAP_MS = 1000;
/** How long a new folder may be without its identity, and missing from the kubelet's listing. */
const SHOWS_WITHIN_MS = 5000;
/** How old the answer of `hasProcess` may be. */
const PROCESSES_LAG_MS = 200;
/** Of Muster's pods that have gone. Only one whose create is in doubt is ever asked for, and that is a recent one. */
const GONE_KEPT = 10_000;

/** What a Kubernetes node shows of the pods on it, whatever the API server says. Each goes by its UID. */
export interface NodeTraces {
  /** The pods that the kubelet keeps a folder for: from their admission until after their end. Null if unreadable. */
  folders(): string[] | null;
  /** Whether the kubelet has made a container for it. */
  hasStarted(uid: string): boolean;
  /** Only a pod of Muster's has one, and only until it has ended. */
  identityOf(uid: string): PodIdentity | undefined;
  hasProcess(uid: string): boolean;
}

interface NodePodsOptions {
  clock: Clock;
  random: Random;
  /** The kubelet's latest. */
  listing: () => KubeletListing | undefined;
}

interface Folder {
  readonly uid: string;
  readonly foundAt: number;
  startedAt?: number;
  identity?: PodIdentity | undefined;
  /** The kubelet stops saying so as soon as it hears that the pod is deleted. */
  hasChips?: boolean;
}

/** Follows the pods that a kubelet admits, to tell which may still run and which ever came. */
export class NodePods {
  /** It changes whenever a pod could have come and gone unseen. Undefined while the folders cannot be read. */
  watchId: string | undefined;
  readonly #traces: NodeTraces;
  readonly #clock: Clock;
  readonly #random: Random;
  readonly #listing: () => KubeletListing | undefined;
  readonly #folders = new Map<string, Folder>();
  /** Oldest first. */
  readonly #gone = new Map<string, Folder>();
  #lookedAt = -Infinity;
  #cancel: CancelTimer | undefined;

  constructor(traces: NodeTraces, { clock, random, listing }: NodePodsOptions) {
    this.#listing = listing;
    this.#traces = traces;
    this.#clock = clock;
    this.#random = random;
  }

  start(): void {
    this.#look();
    this.#cancel = this.#clock.after(LOOK_EVERY_MS, () => this.start());
  }

  stop(): void {
    this.#cancel?.();
  }

  /** Those of Muster's that run, or may yet. */
  declare(): NodePod[] {
    return this.#known().flatMap(({ uid, identity }) => (identity && this.#mayRun(uid) ? [{ uid, identity }] : []));
  }

  /** The UIDs of other people's that have chips, and run or may yet. */
  declareOthers(): string[] {
    return this.#known().flatMap(({ uid, identity, hasChips }) =>
      hasChips && !identity && this.#mayRun(uid) ? [uid] : [],
    );
  }

  /** Whether nothing is left of the Kubernetes pod, or of another that stood for the same pod. */
  hasEnded(podId: string, uid: string): boolean {
    return !this.trace(podId).objects.some(({ mayRun }) => mayRun) && !this.#mayRun(uid);
  }

  trace(podId: string): Pick<AgentMessageOf<'podTrace'>, 'watchId' | 'objects'> {
    const objects = this.#known().flatMap(({ uid, identity }) =>
      identity?.id === podId ? [{ uid, placeholder: identity.owner.kind === 'Spares', mayRun: this.#mayRun(uid) }] : [],
    );
    return { watchId: this.watchId, objects };
  }

  #known(): Folder[] {
    this.#look();
    return [...this.#gone.values(), ...this.#folders.values()];
  }

  #mayRun(uid: string): boolean {
    const folder = this.#folders.get(uid);
    return this.#traces.hasProcess(uid) || (folder !== undefined && this.#mayStart(folder));
  }

  /** A kubelet that has not heard of a deletion still starts the pod. One that has may leave its folder for ever. */
  #mayStart({ uid, foundAt, startedAt = Infinity, identity }: Folder): boolean {
    const now = this.#clock.now();
    if (now >= startedAt + PROCESSES_LAG_MS) return false;
    const listed = this.#listing()?.pods;
    if (now < foundAt + SHOWS_WITHIN_MS || !listed) return true;
    const wanted = identity && kubernetesNameOf(identity);
    return listed.some((pod) => pod.uid === uid || (pod.name === wanted && pod.namespace === identity?.namespace));
  }

  #look(): void {
    const now = this.#clock.now();
    const uids = this.#traces.folders();
    if (uids === null) return void (this.watchId = undefined);
    if (this.watchId === undefined || now - this.#lookedAt > LONGEST_GAP_MS) this.watchId = String(this.#random());
    this.#lookedAt = now;
    for (const uid of uids) {
      const folder = this.#folders.get(uid) ?? { uid, foundAt: now };
      this.#folders.set(uid, folder);
      if (folder.startedAt !== undefined) continue;
      // In this order, as a pod has its identity before it starts.
      if (this.#traces.hasStarted(uid)) folder.startedAt = now;
      folder.identity ??= this.#traces.identityOf(uid);
    }
    for (const { uid = '', devices } of this.#listing()?.pods ?? []) {
      const folder = this.#folders.get(uid);
      if (folder && devices.length > 0) folder.hasChips = true;
    }
    if (this.#folders.size > uids.length) this.#dropAllBut(new Set(uids));
  }

  #dropAllBut(uids: ReadonlySet<string>): void {
    for (const [uid, folder] of this.#folders) {
      if (uids.has(uid)) continue;
      this.#folders.delete(uid);
      if (folder.identity) this.#gone.set(uid, folder);
    }
    for (const uid of this.#gone.keys()) {
      if (this.#gone.size <= GONE_KEPT) break;
      this.#gone.delete(uid);
    }
  }
}
