import type { FaultReason, PodExit, PodIdentity, PodReport } from '@muster/model';
import type { FoundChips, PodObjectRecord } from './kubernetes.ts';

export type RuntimeName = 'process' | 'kubernetes';

export interface StopOrder {
  readonly reason: string;
  readonly since: number;
  /** False when the command had already ended by itself. */
  readonly interrupted: boolean;
  /** Used only once the job is gone; until then its current setting counts. */
  readonly graceMs: number;
  /** When SIGKILL was ordered; null during the grace period. */
  readonly killedAt: number | null;
  /** It was killed because it had not ended when its grace did. */
  readonly outOfGrace?: boolean;
  /** Its agent says that it has been sent SIGKILL. */
  readonly killConfirmed?: boolean;
}

/** The latest create of a Kubernetes pod. It is stored before it is sent, as it may land unseen. */
export interface Announcement {
  readonly placeholder: boolean;
  /** That of its host's agent at the time. */
  readonly watchId: string | null;
}

/** What a pod of any kind has. */
export interface PodBase extends Readonly<PodIdentity> {
  readonly runtime: RuntimeName;
  readonly host: string;
  readonly address: string;
  /** Those that its template names, besides its own. */
  readonly namedPorts: Readonly<Record<string, number>>;
  readonly createdAt: number;
  /** Why it was put on this host. */
  readonly placement: string;
  /** Pods on its host that must end before it starts. */
  readonly after: readonly string[];
  /** `pending` until its runtime has it. */
  readonly state: 'pending' | PodReport['state'];
  readonly ready: boolean;
  readonly exit: PodExit | null;
  /** When its exit was first reported. */
  readonly exitedAt?: number;
  /** Whether it takes up its chips, CPU, memory and port. Outlasts the pod briefly, for its replacement. */
  readonly holding: boolean;
  /** Set once the pod no longer fills its place, even if it had ended by then. */
  readonly stop: StopOrder | null;
  /** Its owner has stopped waiting for it to end. */
  readonly abandoned: boolean;
  /** Why it must be replaced at once. */
  readonly mustReplace: string | null;
  /** It must be replaced as it never got to its Kubernetes node. */
  readonly neverBound?: true;
  /** Set while it is taken as ended only because its host was removed. */
  readonly hostRemovedAt?: number | undefined;
  /** Until when it may really be running then, on what is left of that host's lease. */
  readonly mayRunUntil?: number | undefined;
  readonly folderLost?: true;
  readonly kubernetes?: PodObjectRecord;
  /** It was given a Kubernetes Secret, whose values cannot be masked in its log. */
  readonly usesSecret?: true;
  /** Read it with `foundChipsOf`. */
  readonly foundChips?: FoundChips | undefined;
  readonly announced?: Announcement;
  /** Why it must be placed again, unless the API server says that it has reached its node. */
  readonly obstacle?: string;
  /** Kubernetes turned it away, or someone else deleted it there. */
  readonly ousted?: true;
  /** Why a Kubernetes pod has yet to be given these, without which it does not start. */
  readonly undelivered?: { readonly upload?: string | undefined; readonly secrets?: string | undefined };
  /** Why its runtime cannot start it or stop it. */
  readonly trouble?: string | undefined;
}

/** Of a pod that may be running a job's program. */
interface Working extends PodBase {
  /** When it last made progress, once that is overdue. */
  readonly stalledSince?: number | undefined;
  /** With a process for each chip: those that have finished, in that order, and when the first had. */
  readonly finishedProcesses?: { readonly since: number; readonly ranks: readonly number[] };
  /** A user deleted its job before it was abandoned, so a new job of the name waits for it even then. */
  readonly holdsName?: boolean;
}

/** Of a pod that is started ahead of demand. */
interface Early extends PodBase {
  /** When it was first ready, or waiting for its assignment. */
  readonly warmAt?: number | undefined;
  /** Why it must be replaced as soon as it is idle. */
  readonly evicted?: string | undefined;
}

export interface RankPod extends Working {
  readonly kind: 'rank';
  readonly role: string;
  /** It began as a spare or a successor, and so gets its rank by an assignment. */
  readonly deferred: boolean;
  /** The instance set of its job, both of which it may outlive. */
  readonly instanceSet?: { readonly name: string; readonly uid: string };
}

/** A rank of a foreign job. It is never `holding`: what it takes of its node is counted with everyone else's pods. */
export interface ForeignPod extends Working {
  readonly kind: 'foreign';
  readonly role: string;
  readonly node: string;
  /** As annotated; empty when it is not. */
  readonly rankIndex: string;
  /** The others cannot outlive it. */
  readonly master: boolean;
  /** Whether the API server still has it. */
  readonly listed: boolean;
  /** It gave up its rank by someone else's doing, so its stop is no order. */
  readonly left: boolean;
  /** How it left, for as long as its gang may prove unable to go on without it. */
  readonly missed?: 'deleted' | 'evicted';
  /** When another pod of its job last left so, or was first seen to have. */
  readonly lostPeerAt?: number;
  /** Why Muster removes it: its own fault, or else the incident's. */
  readonly removal: FaultReason | null;
  /** The exit code of a container that the kubelet has since restarted. */
  readonly crashCode: number | null;
  /** What other components have marked it with. */
  readonly marked: 'Separate' | 'SubHealth' | null;
  readonly hasStandIn: boolean;
}

export interface SparePod extends Early {
  readonly kind: 'spare';
}

export interface SuccessorPod extends Early {
  readonly kind: 'successor';
  /** The pod that it waits beside, and the chips that it was told to expect. */
  readonly succeeds: { readonly podId: string; readonly chips: readonly number[] };
}

export interface PoolPod extends Early {
  readonly kind: 'pool';
  /** Its command is told of its claim by an assignment. */
  readonly deferred: boolean;
  /** Of the template that it was made from. */
  readonly revision: string;
  /** The ledger: a pod has one such field, and so at most one claim. */
  readonly grant: Grant | null;
  /** While it is being restarted for its next claim: when to delete it instead. */
  readonly restartBy: number | null;
  /** Set before it is warm. It stays, as the process keeps its user when its pool or its agent changes. */
  readonly mayBeRoot?: true | undefined;
}

/** A repair or a burn-in. */
export interface TaskPod extends PodBase {
  readonly kind: 'task';
}

/** Found on a host but not started by this database. Its owner is the one that it names itself. */
export interface UnknownPod extends Working {
  readonly kind: 'unknown';
  /** Its owner was deleted without it, so no other pod has taken its place. */
  readonly orphaned?: true;
  /** Of an orphan: a digest of what its job ran. */
  readonly ran?: string | undefined;
}

export type GangPod = RankPod | ForeignPod;
export type WaitingPod = SparePod | SuccessorPod;
export type EarlyPod = WaitingPod | PoolPod;
export type PodRecord = GangPod | EarlyPod | TaskPod | UnknownPod;

export interface Grant {
  readonly claimId: string;
  readonly claimName: string;
  readonly since: number;
  /** Its claim is gone, or no longer names this pool. */
  readonly orphaned: boolean;
}

export function isGangPod(pod: PodRecord): pod is GangPod {
  return pod.kind === 'rank' || pod.kind === 'foreign';
}

export function isWaitingPod(pod: PodRecord): pod is WaitingPod {
  return pod.kind === 'spare' || pod.kind === 'successor';
}

export function isEarlyPod(pod: PodRecord): pod is EarlyPod {
  return pod.kind === 'pool' || isWaitingPod(pod);
}

/** Whether it is started before it is told what it is for. */
export function isDeferred(pod: PodRecord): boolean {
  return 'deferred' in pod ? pod.deferred : isWaitingPod(pod);
}

export function grantOf(pod: PodRecord | undefined): Grant | null {
  return pod?.kind === 'pool' ? pod.grant : null;
}

/** A successor holds no chips, but is started with those of its predecessor in view. */
export function chipsSeenBy(pod: PodRecord): readonly number[] {
  return pod.kind === 'successor' ? pod.succeeds.chips : pod.chips;
}

/** A spare that is given a rank gets its chips anew. */
export function foundChipsOf({ foundChips, owner }: PodRecord): FoundChips | undefined {
  return foundChips?.placeholder && owner.kind !== 'Spares' ? undefined : foundChips;
}

/** Whether the pod fills its rank, or its place in a pool. It may have ended. */
export function isCurrent(pod: PodRecord): boolean {
  return pod.stop === null && pod.kind !== 'unknown';
}

/** Its attempt was taken back, as the cluster refused it, and so it has the number of none. */
export function isWithdrawn({ kind, attempt }: PodRecord): boolean {
  return kind === 'rank' && attempt === 0;
}

export function hasSucceeded(pod: PodRecord): boolean {
  return pod.exit?.cause === 'exited' && pod.exit.code === 0;
}

/** A program that saves its state and exits 0 when it is asked to stop has not. */
export function hasFinished(pod: PodRecord): boolean {
  return hasSucceeded(pod) && !pod.stop?.interrupted;
}

/** Some or all of its processes have. What that means for a foreign pod's peers is its owner's business. */
export function hasFinishedInPart(pod: GangPod): boolean {
  if (pod.kind !== 'rank') return false;
  return hasFinished(pod) || (pod.finishedProcesses !== undefined && pod.exit?.cause !== 'vanished');
}

/** Told to stop, and still expected to. */
export function isStopping(pod: PodRecord): boolean {
  return pod.stop !== null && pod.state !== 'ended' && !pod.abandoned;
}

export function isWarm(pod: PodRecord): boolean {
  return pod.exit === null && (pod.ready || pod.state === 'waiting');
}

/** A claimed pod that exits 0 has done its claim's work, and stays until it is given back. */
export function needsReplacing(pod: EarlyPod): boolean {
  if (pod.stop) return false;
  if (pod.mustReplace !== null) return true;
  return grantOf(pod) ? pod.exit !== null && !hasSucceeded(pod) : pod.exit !== null || pod.evicted !== undefined;
}

/** Muster has ordered it removed, and it is still there. */
export function awaitsRemoval({ stop, left, listed }: ForeignPod): boolean {
  return stop !== null && !left && listed;
}

/**
 * Whether a later job of its job's name must wait for the pod, which may yet write what that job will read.
 * One that a recovery abandoned has had its rank given away already, and an instance set has nobody to ask.
 * One that freezes is abandoned only when it can run no more.
 */
export function holdsUpName(pod: PodRecord): boolean {
  if (pod.kind !== 'rank' && pod.kind !== 'unknown') return false;
  const { owner, stop, state, abandoned, holdsName, exit } = pod;
  if (owner.kind !== 'Job' || !stop || state === 'ended') return false;
  return !abandoned || (holdsName === true && !pod.freezes && (exit === null || exit.processRank !== undefined));
}

/** In thousandths. */
export function chipsHeldBy({ chips, demand }: PodRecord): number {
  return chips.length * demand.chipShare;
}

/** `fields` are its kind's own, and any others that differ from those of a pod that has yet to start. */
export function newPod<Pod extends PodRecord>(
  identity: PodIdentity,
  fields: Omit<Pod, keyof PodBase> &
    Pick<Pod, 'runtime' | 'host' | 'address' | 'createdAt' | 'placement'> &
    Partial<Pod>,
): Pod {
  // V8 is many times slower to add fields to a spread copy than to spread into a literal.
  return {
    after: [],
    state: 'pending',
    ready: false,
    exit: null,
    holding: true,
    stop: null,
    abandoned: false,
    mustReplace: null,
    namedPorts: {},
    ...identity,
    ...fields,
  } as unknown as Pod;
}

export function identityOf(pod: PodRecord): PodIdentity {
  const { id, name, namespace, owner, rank, attempt, chips, demand, port, freezes } = pod;
  return { id, name, namespace, owner, rank, attempt, chips, demand, port, ...(freezes && { freezes }) };
}

/** Whether a stored spare was found running as a rank of its job. Only a restored database can be behind so. */
export function tookRankUnseen(pod: PodRecord, host: string, { owner }: PodIdentity): boolean {
  return pod.host === host && pod.owner.kind === 'Spares' && owner.kind === 'Job' && owner.uid === pod.owner.uid;
}

/** The pod with an order to stop: SIGTERM first, or SIGKILL at once when there is no grace. */
export function stopped<Pod extends PodRecord>(pod: Pod, order: { reason: string; graceMs: number; now: number }): Pod {
  const { reason, graceMs, now } = order;
  const interrupted = pod.exit === null;
  // Once the command has exited, only its leftovers remain, and they get no grace. The ranks beside a failed one do.
  const hasRanksLeft = pod.exit?.processRank !== undefined && pod.state !== 'ended';
  const killedAt = graceMs > 0 && (interrupted || hasRanksLeft) ? null : now;
  return { ...pod, stop: { reason, graceMs, since: now, interrupted, killedAt } };
}

export function vanished<Pod extends PodRecord>(pod: Pod): Pod {
  return { ...pod, state: 'ended', ready: false, exit: pod.exit ?? { cause: 'vanished', code: null, logTail: '' } };
}

/** Whether the change makes a pod, or gives a waiting one its rank. */
export function takesPlace(before: PodRecord | undefined, after: PodRecord): boolean {
  return before?.owner.kind !== after.owner.kind;
}

/** Why a pod is replaced whose end a restored database had not ordered. That is neither its host's fault nor its program's. */
export const ENDED_SINCE_BACKUP = 'it ended or was told to stop after the backup was taken';
