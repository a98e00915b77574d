import {
  type Assignment,
  type CancelTimer,
  type Clock,
  type CoordinatorMessageOf,
  limits,
  type LogChunk,
  type Logger,
  MusterError,
  type PodIdentity,
  type PodOrder,
  type PodReport,
  type StopSignal,
} from '@muster/model';
import type { LaunchedPod, PodCommand, PodRunner, RunStatus } from './pod-runner.ts';
import { type Preparation, startPreparation } from './preparation.ts';
import { ProgressWatch } from './progress.ts';
import { watchReadiness } from './readiness.ts';

const KILL_SHOWS_MS = 1000;
const FROZEN = 'frozen, as its host has no lease';

export interface PodsOptions {
  clock: Clock;
  logger: Logger;
  runner: PodRunner;
  onReport(report: PodReport): void;
  /** Why a pod cannot start yet. */
  onTrouble(id: string, trouble: string): void;
  /** A bad ending is about to be reported. What is sent now decides where the job restarts. */
  beforeFailure(): void;
  /** A command ended badly, which a failing chip may explain. */
  onFailure(): void;
  /** A pod that freezes has outlived SIGKILL. */
  onKilled(id: string): void;
  /** Passes on the lease of pods that freeze; false if there is none. */
  coverWithLease(): boolean;
}

interface Pod extends LaunchedPod {
  stopping: boolean;
  /** Known to have been sent no signal while its command ran, which an adopted pod is not. */
  unasked: boolean;
  checkPassed: boolean;
  stopChecking?: () => void;
  progress?: ProgressWatch;
  cancelKillNotice?: CancelTimer;
}

type Gang = Omit<CoordinatorMessageOf<'orders'>['peers'][number], 'jobUid'>;
const ALONE: Gang = { peers: [] };

interface WaitingPod {
  order: PodOrder;
  gang: Gang;
  preparation: Preparation | undefined;
}

interface WaitingAssignment {
  assignment: Assignment;
  gang: Gang;
}

/** Brings the host's pods to what the coordinator ordered, and reports each change. */
export class Pods {
  readonly #options: PodsOptions;
  readonly #launched = new Map<string, Pod>();
  readonly #waiting = new Map<string, WaitingPod>();
  readonly #waitingAssignments = new Map<string, WaitingAssignment>();
  /** Pods that were stopped before they started. */
  readonly #cancelled = new Set<string>();
  #leaseUntilMs = -Infinity;

  constructor(options: PodsOptions) {
    this.#options = options;
  }

  adopt(): void {
    const adopted = this.#options.runner.adopt((id, status) => this.#update(id, status));
    for (const pod of adopted) this.#track(pod, false);
    if (adopted.length > 0) this.#options.logger.info({ pods: adopted.length }, 'adopted pods');
  }

  /** Leaves the pods running. */
  stopWatching(): void {
    for (const pod of this.#launched.values()) {
      pod.stopChecking?.();
      pod.progress?.stop();
      pod.cancelKillNotice?.();
    }
    this.#launched.clear();
    this.#dropWaiting();
  }

  /**
   * The pods for a `hello`. It promises that no other pod is here, so waiting starts and assignments are
   * dropped: the coordinator orders again those that it still wants.
   */
  declare(): { identities: PodIdentity[]; reports: PodReport[] } {
    this.#dropWaiting();
    const pods = [...this.#launched.values()];
    return { identities: pods.map((pod) => pod.order.identity), reports: pods.map(reportOf) };
  }

  obey({ stop, peers, start, assign, forget }: CoordinatorMessageOf<'orders'>): void {
    for (const { id, signal } of stop) this.#stop(id, signal);
    const gangs = new Map(peers.map((job) => [job.jobUid, job]));
    // A spare has its job's uid too, but no peers until it has a rank.
    const gangOf = ({ owner }: PodIdentity): Gang | undefined =>
      owner.kind === 'Job' ? gangs.get(owner.uid) : undefined;
    this.#setPeers(gangOf);
    for (const order of start) this.#admit(order, gangOf(order.identity) ?? ALONE);
    for (const each of assign) this.#admitAssignment(each, gangOf(each.identity) ?? ALONE);
    this.releaseUnblocked();
    for (const id of forget) this.#forget(id);
  }

  get anyStops(): boolean {
    const live = [...this.#launched.values()].filter(isLive);
    return [...live, ...this.#waiting.values()].some(({ order }) => order.stopOnDisconnect);
  }

  get anyFreezes(): boolean {
    return [...this.#launched.values()].some((pod) => pod.order.identity.freezes && isLive(pod));
  }

  hasChip(id: number): boolean {
    return [...this.#launched.values()].some((pod) => isLive(pod) && pod.order.identity.chips.includes(id));
  }

  get anyWaits(): boolean {
    return this.#waiting.size > 0;
  }

  /** That of pods which stop without the coordinator. */
  extendLease(untilMs: number): void {
    this.#leaseUntilMs = Math.max(this.#leaseUntilMs, untilMs);
    const leased = [...this.#launched.values()].some((pod) => pod.order.stopOnDisconnect && isLive(pod));
    if (leased) this.#passLeaseOn();
    this.releaseUnblocked();
  }

  readLog(id: string, offset: number): LogChunk | null {
    if (this.#waiting.has(id)) return { base64: '', offset, ended: false };
    const slice = this.#options.runner.readLog(id, { offset, maxBytes: limits.logChunkBytes });
    if (slice === null) return null;
    const ended = slice.atEnd && !isLive(this.#launched.get(id));
    return { base64: slice.bytes.toString('base64'), offset: slice.offset, ended };
  }

  #dropWaiting(): void {
    for (const { preparation } of this.#waiting.values()) preparation?.abandon();
    this.#waiting.clear();
    this.#waitingAssignments.clear();
  }

  /** Throws to refuse. */
  exec({ podId, command, users }: CoordinatorMessageOf<'exec'>): PodCommand {
    const { runner } = this.#options;
    const pod = this.#launched.get(podId);
    if (!pod || !runner.exec || pod.status.exit) throw new MusterError('conflict', 'the pod is not running');
    const { user = runner.runsAsRoot?.(podId) ? 'root' : undefined, identity, container } = pod.order;
    if (user !== undefined && users?.includes(user) === false) {
      throw new MusterError('forbidden', `pod ${identity.name} runs as user ${user}, whom this token may not act as`);
    }
    if (container && pod.status.state === 'starting') {
      throw new MusterError('conflict', `the container of pod ${identity.name} is still starting`);
    }
    return runner.exec(podId, command);
  }

  #stop(id: string, signal: StopSignal): void {
    const pod = this.#launched.get(id);
    if (pod === undefined) return this.#cancel(id);
    if (!isLive(pod)) return;
    pod.stopping = true;
    pod.unasked &&= pod.status.exit !== null || this.#options.runner.hasExited?.(id) === true;
    this.#followProgress(pod);
    this.#waitingAssignments.delete(id);
    this.#options.runner.stop(id, signal);
    if (signal !== 'SIGKILL' || !pod.order.identity.freezes) return;
    pod.cancelKillNotice?.();
    pod.cancelKillNotice = this.#options.clock.after(KILL_SHOWS_MS, () => this.#options.onKilled(id));
  }

  #cancel(id: string): void {
    this.#cancelled.add(id);
    this.#waiting.get(id)?.preparation?.abandon();
    this.#waiting.delete(id);
    this.#waitingAssignments.delete(id);
    const [oldest] = this.#cancelled;
    if (oldest !== undefined && this.#cancelled.size > limits.podsPerHost) this.#cancelled.delete(oldest);
    this.#options.onReport({ id, state: 'ended', ready: false, exit: { cause: 'vanished', code: null, logTail: '' } });
  }

  #setPeers(gangOf: (identity: PodIdentity) => Gang | undefined): void {
    for (const [id, pod] of this.#launched) {
      const gang = gangOf(pod.order.identity);
      if (gang !== undefined && isLive(pod)) this.#options.runner.setPeers(id, gang.peers, gang.rankTable);
    }
    for (const pod of this.#waiting.values()) pod.gang = gangOf(pod.order.identity) ?? pod.gang;
    for (const waiting of this.#waitingAssignments.values()) {
      waiting.gang = gangOf(waiting.assignment.identity) ?? waiting.gang;
    }
  }

  #admit(order: PodOrder, gang: Gang): void {
    const { id } = order.identity;
    if (this.#launched.has(id) || this.#waiting.has(id)) return;
    if (this.#cancelled.has(id) || this.#options.runner.hasRun(id)) this.#cancel(id);
    else this.#waiting.set(id, { order, gang, preparation: this.#prepare(order) });
  }

  #prepare(order: PodOrder): Preparation | undefined {
    const { clock, runner } = this.#options;
    const prepare = runner.preparationOf?.(order);
    const onResult = (trouble: string | null): void =>
      trouble === null ? this.releaseUnblocked() : this.#options.onTrouble(order.identity.id, trouble);
    return prepare && startPreparation(clock, prepare, onResult);
  }

  #admitAssignment(assignment: Assignment, gang: Gang): void {
    const { id } = assignment.identity;
    const pod = this.#launched.get(id);
    const order = (pod ?? this.#waiting.get(id))?.order;
    if (order?.deferred === false || this.#waitingAssignments.has(id)) return;
    const canTakeIt = pod === undefined ? order !== undefined : isLive(pod) && !pod.stopping;
    if (canTakeIt) this.#waitingAssignments.set(id, { assignment, gang });
  }

  /** Warm pods go first, since each start costs milliseconds. */
  releaseUnblocked(): void {
    this.#assignUnblocked();
    this.#startUnblocked();
    this.#assignUnblocked();
  }

  #assignUnblocked(): void {
    for (const [id, { assignment, gang }] of this.#waitingAssignments) {
      const pod = this.#launched.get(id);
      if (pod === undefined || this.#anyHoldsChips(assignment.after) || this.#lacksLease(pod.order)) continue;
      this.#waitingAssignments.delete(id);
      pod.order = { ...pod.order, identity: assignment.identity, deferred: false };
      this.#options.runner.assign(assignment, gang.peers, gang.rankTable);
      this.#options.logger.info({ pod: assignment.identity.name, id }, 'pod assigned');
    }
  }

  #startUnblocked(): void {
    const { logger, runner } = this.#options;
    for (const [id, { order, gang, preparation }] of this.#waiting) {
      if (preparation?.isReady === false || this.#anyHoldsChips(order.after) || this.#lacksLease(order)) continue;
      if (order.stopOnDisconnect) this.#passLeaseOn();
      this.#waiting.delete(id);
      runner.start(order, gang.peers, gang.rankTable);
      logger.info({ pod: order.identity.name, id }, 'pod started');
      this.#options.onReport(reportOf(this.#track({ order, status: { state: 'starting', exit: null } }, true)));
    }
  }

  #anyHoldsChips(after: string[]): boolean {
    return after.some((id) => this.#waiting.has(id) || isLive(this.#launched.get(id)));
  }

  #lacksLease({ stopOnDisconnect, identity }: PodOrder): boolean {
    if (identity.freezes) return !this.#options.coverWithLease();
    return stopOnDisconnect && this.#leaseUntilMs <= this.#options.clock.now();
  }

  #passLeaseOn(): void {
    const remainingMs = this.#leaseUntilMs - this.#options.clock.now();
    if (remainingMs > 0) this.#options.runner.renewLease(remainingMs);
  }

  #forget(id: string): void {
    if (this.#launched.get(id)?.status.state !== 'ended') return;
    this.#launched.delete(id);
    this.#options.runner.forget(id);
  }

  #track({ order, status, stopping = false }: LaunchedPod, unasked: boolean): Pod {
    const pod: Pod = { order, status, stopping, unasked, checkPassed: false };
    this.#launched.set(order.identity.id, pod);
    this.#checkWhileRunning(pod);
    this.#followProgress(pod);
    return pod;
  }

  #update(id: string, status: RunStatus): void {
    const pod = this.#launched.get(id);
    if (pod === undefined) return;
    const failed = pod.status.exit === null && status.exit !== null && status.exit.code !== 0;
    pod.status = status;
    this.#checkWhileRunning(pod);
    this.#followProgress(pod);
    if (failed) this.#options.beforeFailure();
    this.#options.onReport(reportOf(pod));
    if (status.state === 'ended') {
      pod.cancelKillNotice?.();
      this.#waitingAssignments.delete(id);
      this.releaseUnblocked();
      const { cause, code } = status.exit ?? {};
      this.#options.logger.info({ pod: pod.order.identity.name, id, cause, code }, 'pod ended');
    }
    if (failed) this.#options.onFailure();
  }

  #followProgress(pod: Pod): void {
    const { progress, identity } = pod.order;
    if (progress === undefined || pod.stopping || pod.status.frozen || !isCommandRunning(pod)) {
      pod.progress?.stop();
      pod.progress = undefined;
      return;
    }
    pod.progress ??= new ProgressWatch({
      clock: this.#options.clock,
      progress,
      look: (done) => this.#options.runner.lookAtProgress?.(identity.id, done),
      onChange: () => this.#options.onReport(reportOf(pod)),
    });
  }

  #checkWhileRunning(pod: Pod): void {
    const { readiness, identity } = pod.order;
    if (readiness === undefined || !isCommandRunning(pod)) {
      pod.stopChecking?.();
      pod.stopChecking = undefined;
      return;
    }
    pod.stopChecking ??= watchReadiness({
      clock: this.#options.clock,
      readiness,
      check: (done) => this.#options.runner.check(identity.id, readiness, done),
      onResult: (passed) => {
        if (passed === pod.checkPassed) return;
        pod.checkPassed = passed;
        this.#options.onReport(reportOf(pod));
      },
    });
  }
}

function isLive(pod: Pod | undefined): boolean {
  return pod !== undefined && pod.status.state !== 'ended';
}

function isCommandRunning({ status }: Pod): boolean {
  return status.state === 'running' && status.exit === null;
}

function reportOf(pod: Pod): PodReport {
  const ready = isCommandRunning(pod) && (pod.order.readiness === undefined || pod.checkPassed);
  const unasked = (pod.unasked && pod.status.exit?.code === 0) || undefined;
  const stopping = (pod.stopping && !unasked) || undefined;
  const { frozen, ...status } = pod.status;
  const known = { ...status, ...(frozen && isLive(pod) && { trouble: FROZEN }), unasked, stopping };
  return { id: pod.order.identity.id, ready, ...known, stalledMs: pod.progress?.stalledMs };
}
