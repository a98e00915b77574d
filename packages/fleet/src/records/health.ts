// What the coordinator remembers about the health of chips and hosts.
import type { HealthPolicySpec, Labels, Level, TaskSpec } from '@muster/model';

export interface ChipFault {
  /** A fault code, a health word, or `Missing`. */
  readonly code: string;
  /** A one-off is a code that the chip raises once and never clears. */
  readonly source: 'code' | 'oneOff' | 'word';
  readonly severity: number | null;
  readonly text: string;
  /** As last judged while it was raised. */
  readonly level: Level;
  readonly raisedAt: number;
  readonly clearedAt: number | null;
  /** It came from a job or from a cause that many hosts shared, so no rule counts it. */
  readonly excused?: boolean;
}

/** A failed check, or the faults of one chip, that would move work. It is kept for a while after it has ended. */
export interface Condemnation {
  /** Null for a check. */
  readonly chip: number | null;
  /** Fault codes, health words, or `check NAME`. */
  readonly causes: readonly string[];
  readonly since: number;
  readonly endedAt: number | null;
  /** `Doubted` until the breaker has either `Upheld` or `Withheld` it. A person's reset makes that `Confirmed`. */
  readonly state: 'Doubted' | 'Upheld' | 'Withheld' | 'Confirmed';
  readonly confirmedAt?: number;
}

export function isHeld({ state }: Condemnation): boolean {
  return state === 'Doubted' || state === 'Withheld';
}

/** Holds a chip at a level though its faults have cleared. */
export interface Latch {
  readonly level: Level;
  readonly reason: string;
  readonly since: number;
  /** The code whose rule may lift it. */
  readonly code: string | null;
}

export interface Cordon {
  readonly reason: string;
  readonly since: number;
  readonly ttlMs: number | null;
  readonly drain: boolean;
  readonly rollout: { readonly id: string; readonly maxUnavailable: number } | null;
  /** Waiting for its turn in the rollout. */
  readonly queued: boolean;
}

/** A failure that counts towards quarantine. */
export interface Strike {
  readonly at: number;
  readonly reason: string;
  /** What tells one crashing program from another; null for the host's own failure. */
  readonly program: string | null;
  /** Those of its condemnation, if it had one. */
  readonly causes?: readonly string[];
}

/** A command that Muster runs on a host's chips, in a pod of the host's own. */
export interface HostTask {
  readonly kind: 'repair' | 'burn-in';
  readonly spec: TaskSpec & { readonly needsIdle?: 'card' | 'host' };
  readonly podId: string;
  /** Those that it is for. It may hold their neighbours too. */
  readonly chips: readonly number[];
  readonly startedAt: number;
  /** Set while a fresh reading is awaited after a repair. */
  readonly endedAt: number | null;
}

export interface PolicyRecord {
  readonly id: string;
  readonly uid: string;
  readonly labels: Labels;
  readonly createdAt: number;
  readonly spec: HealthPolicySpec;
}

/** It exists while automation is paused. */
export interface PauseRecord {
  readonly id: string;
  readonly reason: string;
  readonly until: number | null;
}
