import type { ClaimSpec, Labels, PoolSpec } from '@muster/model';
import { qualifiedName } from '../names.ts';
import type { Admission } from './admission.ts';
import type { Bounds, Source } from './kubernetes.ts';
import type { Rights } from './rights.ts';
import { isWarm, needsReplacing, type PoolPod } from './pods.ts';

export interface StartFailure {
  readonly at: number;
  readonly pod: string;
  readonly message: string;
  readonly logTail: string;
  /** Rounds of pods in a row that ended early. */
  readonly streak: number;
  /** No pod is started before this. */
  readonly retryAt: number;
}

/** How starting pods ahead of demand is going, for a pool or for a job's spares. */
export interface Launch {
  /** Pods that count as created but have no host yet. */
  readonly unplaced: number;
  /** The last try found no room, so the next waits for some to appear. */
  readonly starved: boolean;
  /** Worded to follow "the pool is". */
  readonly reason: string;
  readonly failure: StartFailure | null;
  readonly admission?: Admission | undefined;
}

export const NO_LAUNCH: Launch = { unplaced: 0, starved: false, reason: '', failure: null };

export interface PoolRecord extends Launch, Bounds, Pick<Rights, 'unprivileged'> {
  readonly id: string;
  readonly namespace: string;
  readonly name: string;
  readonly labels: Labels;
  readonly createdAt: number;
  readonly spec: PoolSpec;
  readonly revision: string;
  readonly generation: number;
  readonly source?: Source;
}

export interface ClaimRecord {
  readonly id: string;
  readonly namespace: string;
  readonly name: string;
  readonly labels: Labels;
  readonly createdAt: number;
  /** Its `release` has only pods that it was granted. */
  readonly spec: ClaimSpec;
  /** Every pod granted, in order, given back or not. Null where a lost pod awaits its replacement. */
  readonly allocated: readonly (string | null)[];
  /** Pods whose recycling has finished. */
  readonly released: readonly string[];
  /** Its submitter may not name root, so it is granted no pod that may be root. */
  readonly refusesRoot?: true;
  readonly guarded: boolean;
  /** Deleted, and kept by its guard. */
  /** The end that its last renewal gave it, which is only as right as the coordinator's clock was. */
  readonly renewedUntil?: string | undefined;
  readonly terminating: boolean;
  readonly losses: readonly { readonly at: number; readonly pod: string; readonly reason: string }[];
  /** A stand-in for a stored record that could not be read. */
  readonly unreadable: boolean;
  readonly source?: Source;
}

/** Where a pod stands in its pool. `warm` and `cold` are idle; `spent` is idle and about to be stopped. */
export type Standing = 'warm' | 'cold' | 'spent' | 'claimed' | 'claimedCold' | 'terminating';

export function standingOf(pod: PoolPod): Standing | undefined {
  // An abandoned pod is not waited for, here as in a job.
  if (pod.stop) return pod.state === 'ended' || pod.abandoned ? undefined : 'terminating';
  if (pod.grant) return isWarm(pod) || pod.exit ? 'claimed' : 'claimedCold';
  if (needsReplacing(pod)) return 'spent';
  return isWarm(pod) ? 'warm' : 'cold';
}

export function poolKey(poolId: string, part: string): string {
  return `${poolId} ${part}`;
}

export function poolNameOf({ namespace, spec }: ClaimRecord): string {
  return qualifiedName({ namespace, name: spec.pool });
}

/** How many more pods the claim should be granted. One that was given back is not replaced. */
export function needOf({
  terminating,
  spec,
  allocated,
}: Pick<ClaimRecord, 'terminating' | 'allocated'> & { spec: { replicas: number } }): number {
  return terminating ? 0 : Math.max(spec.replicas - allocated.filter((name) => name !== null).length, 0);
}

export function claimedNames({ allocated, released }: ClaimRecord): string[] {
  const gone = new Set(released);
  return allocated.filter((name): name is string => name !== null && !gone.has(name));
}

export function hasPodsToReturn({ terminating, spec, released }: ClaimRecord): boolean {
  return terminating || spec.release.length > released.length;
}
