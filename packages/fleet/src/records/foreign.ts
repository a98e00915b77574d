/** One round of deletions. Its words are those that are published, and may come from an earlier rescheduler. */
export interface Restart {
  readonly at: number;
  readonly faults: readonly { reason: string; pod: string; node: string; rankIndex: string }[];
}

export interface RestartHistory {
  readonly total: number;
  /** The latest few, newest first. */
  readonly restarts: readonly Restart[];
}

/** What a job has for being someone else's gang. */
export interface ForeignJob {
  /** Its UID tells the job from a later one of the same name. */
  readonly owner: { readonly kind: string; readonly name: string; readonly uid: string };
  /** Its PodGroup's name, if the job is called after its owner. It answers to both. */
  readonly gangName?: string;
  /** It is known through its owner's controller, and needs no PodGroup. */
  readonly controlled?: true;
  /** In all, if its pods ask for different numbers. */
  readonly chips?: number;
  /** Its owner has given it up, or calls it done. */
  readonly ended?: { readonly succeeded: boolean; readonly reason: string };
  /** Whether this coordinator has looked at it. Until then, what is stored may be out of date. */
  readonly seen: boolean;
  /** Whether its scheduler says that it is running. */
  readonly running: boolean;
  /** Why it is left alone, such as a bad label. */
  readonly unprotected: string | null;
  /** Its faulty pods are only annotated, for their own controller to act on. */
  readonly annotates: boolean;
  /** A pod-level recovery waits for room however long it takes. */
  readonly patient: boolean;
  /** A crash has found no retry left, so later ones are the owner's business. */
  readonly exhausted: boolean;
  readonly history: RestartHistory;
}
