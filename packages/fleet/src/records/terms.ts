/** The hosts that may renew one host's lease in the coordinator's place. A term that is revoked stays so. */
export interface Term {
  readonly id: string;
  readonly witnesses: readonly string[];
  /** Those that the host could not reach when it last tried. */
  readonly unreachable: readonly string[];
  /** Null until it is revoked. Then the witnesses that have released it, and whose vouching has run out. */
  readonly releasedBy: readonly string[] | null;
  /** From when no lease that was given under it can be left. Set once too few witnesses remain to give another. */
  readonly voidAt?: number;
}
