/** What whoever submitted some work may not do. An admin's work has neither field. */
export interface Rights {
  /** Against other namespaces, its priority counts for no more than this. */
  readonly maxPriority?: number;
  /** Its pods are root only if the template's `user` says so. */
  readonly unprivileged?: true;
}

export interface Submitter extends Rights {
  /** Though it is `unprivileged`. */
  readonly mayNameRoot?: boolean;
}

type Prioritised = Rights & { readonly namespace: string; readonly spec: { readonly priority: number } };

/** The record with these rights in place of its own. */
export function withRights<T extends Rights>(
  record: T,
  { maxPriority, unprivileged }: { [K in keyof Rights]?: Rights[K] | undefined },
): T {
  const { maxPriority: _maxPriority, unprivileged: _unprivileged, ...rest } = record;
  return { ...rest, ...(maxPriority !== undefined && { maxPriority }), ...(unprivileged && { unprivileged }) } as T;
}

/** What the priority counts for against other namespaces. */
export function fleetPriorityOf({ spec, maxPriority = Infinity }: Prioritised): number {
  return Math.min(spec.priority, maxPriority);
}

export function priorityAgainst(other: { readonly namespace: string }, job: Prioritised): number {
  return other.namespace === job.namespace ? job.spec.priority : fleetPriorityOf(job);
}

export function outranks(job: Prioritised, other: Prioritised): boolean {
  return priorityAgainst(other, job) > priorityAgainst(job, other);
}
