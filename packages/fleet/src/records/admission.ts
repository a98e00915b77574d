// What a Kubernetes cluster says of pods that it does not have yet.

/**
 * A quota or a queue that is full. By the id of a job or a spare that might give way: the part of what is lacking
 * that it would free, from 0 to 1.
 */
export type Shortfall = Readonly<Record<string, number>>;

export interface Refusal {
  readonly message: string;
  /** No other work's ending will cure it. */
  readonly needsPerson: boolean;
  /** Set if it would be admitted once each of these is made up. */
  readonly shortfalls?: readonly Shortfall[];
}

/** Of a job's ranks, its spares, or a pool's pods. Without one, they are taken to be welcome. */
export interface Admission {
  /** While there is one, they get no Kubernetes host. */
  readonly refusal?: Refusal;
  /** Why they may be refused all the same. They may try free room, but nobody gives way and no host is reserved. */
  readonly doubt?: string;
  /** The doubt is only over who would get freed chips. Some waiting work would, so spares give way after all. */
  readonly contested?: true;
  /** They would wait on a scheduling gate, which may never open, so nobody is preempted for them. */
  readonly gated?: true;
  /** A quota or a queue counts them, so each pod that is placed later may change the answer. */
  readonly counted?: true;
  /** When their share was last worked out. */
  readonly answeredAt?: number;
  /** When the API server last answered a dry run. */
  readonly triedAt?: number;
  /** The allocator would have others give way, and waits for a fresh answer. */
  readonly asked?: true;
}
