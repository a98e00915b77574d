import {
  type AgentMessage,
  type CancelTimer,
  type Clock,
  type CoordinatorMessageOf,
  type LeaseOrders,
  leaseOrdersSchema,
  type Logger,
  PROTOCOL_VERSION as v,
  quorumOf,
  type Witness,
} from '@muster/model';
import type { LeaseHost } from './lease-host.ts';
import { Vouching } from './vouching.ts';

const ROUNDS_PER_LEASE = 8;
/** The witnesses are asked once the coordinator has missed this many rounds. */
const MISSED_ROUNDS = 2;
const TRIAL_EVERY_MS = 60_000;
/** A witness may hear of a term a moment after its host does, or be restarting. */
const TRIAL_TRIES = 3;

export interface LeaseOptions extends LeaseHost {
  clock: Clock;
  logger: Logger;
  send(message: AgentMessage): void;
  /** Whether a pod here depends on the lease, or may. */
  isNeeded(): boolean;
  onRenewed(): void;
}

/** Keeps the lease of pods that freeze: from the coordinator, or else from a quorum of this host's witnesses. */
export class Lease {
  readonly #options: LeaseOptions;
  readonly #vouching: Vouching;
  #orders: LeaseOrders | null;
  /** Whether they came on this connection. Until then, other copies of the pods here may have started unknown. */
  #isUpToDate = false;
  #isSaved = true;
  #untilMs: number;
  #coordinatorsUntilMs = -Infinity;
  /** By witness, for the present term. */
  readonly #vouchedUntilMs = new Map<string, number>();
  readonly #failedTrials = new Map<string, number>();
  #trialDueAt = -Infinity;
  #toldOfTerm: string | undefined;
  #hasLapsed = false;
  /** How to abandon the requests that are under way, by their round. */
  readonly #rounds: (() => void)[][] = [];
  #cancelRound: CancelTimer | undefined;

  constructor(options: LeaseOptions) {
    this.#options = options;
    this.#orders = options.store.load();
    this.#untilMs = options.clock.now() + (options.freezer?.leftMs() ?? 0);
    this.#vouching = new Vouching(options.clock, this.#orders);
  }

  /** Whether the witnesses are keeping it, so that there is no hurry to find the coordinator. */
  get isVouchedFor(): boolean {
    return this.#quorumUntilMs() > this.#options.clock.now();
  }

  start(): void {
    if (this.#orders) this.#options.peers.serve(this.#orders.address, this.#vouching);
    this.#round();
  }

  stop(): void {
    this.#cancelRound?.();
    this.#vouching.release([], () => {});
    for (const abandon of this.#rounds.flat()) abandon();
  }

  /** For a new connection, just after its `hello`. */
  greet(): void {
    this.#isUpToDate = false;
    this.#toldOfTerm = undefined;
    this.#noteLapse();
    if (this.#hasLapsed) this.#options.send({ v, type: 'leaseLapsed' });
  }

  obey(message: CoordinatorMessageOf<'lease'>): void {
    const { store, peers, send } = this.#options;
    const orders = this.#vouching.follow(leaseOrdersSchema.parse(message));
    if (orders.term?.id !== this.#orders?.term?.id) {
      this.#vouchedUntilMs.clear();
      this.#failedTrials.clear();
      this.#trialDueAt = -Infinity;
    }
    this.#orders = orders;
    this.#isUpToDate = true;
    peers.serve(orders.address, this.#vouching);
    this.#isSaved = store.save(orders, { durable: message.release.length > 0 });
    this.#vouching.release(this.#isSaved ? message.release : [], (term) => send({ v, type: 'termReleased', term }));
    this.#tellOfTerm();
    this.#renew(this.#coordinatorsUntilMs);
  }

  /** On the coordinator's word. */
  extend(untilMs: number): void {
    this.#coordinatorsUntilMs = Math.max(this.#coordinatorsUntilMs, untilMs);
    // No pod is replaced while its lease lasts, so one that has not run out is safe to extend.
    if (this.#isUpToDate || (this.#options.freezer?.leftMs() ?? 0) > 0) this.#renew(untilMs);
  }

  /** Passes the lease on for a pod that is about to start. False if there is none. */
  cover(): boolean {
    if (this.#untilMs <= this.#options.clock.now()) return false;
    this.#options.freezer?.renew(() => this.#untilMs - this.#options.clock.now(), this.#orders?.stayFrozen ?? []);
    return true;
  }

  #renew(untilMs: number): void {
    const { isNeeded, onRenewed, clock, send } = this.#options;
    this.#untilMs = Math.max(this.#untilMs, untilMs);
    if (this.#untilMs <= clock.now()) return;
    this.#noteLapse();
    if (isNeeded()) this.cover();
    if (this.#hasLapsed && this.#isUpToDate && this.#coordinatorsUntilMs >= this.#untilMs) {
      this.#hasLapsed = false;
      send({ v, type: 'leaseLapsed' });
    }
    onRenewed();
  }

  #noteLapse(): void {
    const { freezer, isNeeded, logger } = this.#options;
    if (this.#hasLapsed || !isNeeded() || (freezer?.leftMs() ?? 1) > 0) return;
    this.#hasLapsed = true;
    logger.warn({}, 'the lease ran out, which froze the pods that depend on it');
  }

  #round(): void {
    const { clock, isNeeded } = this.#options;
    const { leaseMs = 1000, term } = this.#orders ?? {};
    const roundMs = leaseMs / ROUNDS_PER_LEASE;
    this.#cancelRound = clock.after(roundMs, () => this.#round());
    const underWay: (() => void)[] = [];
    for (const abandon of this.#rounds.unshift(underWay) > ROUNDS_PER_LEASE / 2 ? (this.#rounds.pop() ?? []) : [])
      abandon();
    if (!term) return;

    const witnesses = term.witnesses.filter((witness) => witness !== null);
    if (isNeeded() && this.#coordinatorsUntilMs - clock.now() < leaseMs - (MISSED_ROUNDS + 0.5) * roundMs) {
      underWay.push(...witnesses.map((witness) => this.#askToVouch(witness, term.id)));
      // A host that is alone in its fleet is its own majority.
      if (term.witnesses.length === 0) this.#renew(clock.now() + leaseMs);
    } else if (clock.now() >= this.#trialDueAt) {
      this.#tellOfTerm();
      this.#trialDueAt = clock.now() + TRIAL_EVERY_MS;
      underWay.push(...witnesses.map((witness) => this.#tryOut(witness, term.id)));
    } else if ([...this.#failedTrials.values()].some((failures) => failures > 0)) {
      const isSettled = [...this.#failedTrials.values()].every((failures) => failures === 0 || failures > TRIAL_TRIES);
      this.#trialDueAt = Math.min(this.#trialDueAt, clock.now() + (isSettled ? leaseMs : 0));
      this.#tellOfTerm();
    }
  }

  /** Counted from the asking, since a late answer proves only that the witness vouched some time after that. */
  #askToVouch(witness: Witness, term: string): () => void {
    const askedAt = this.#options.clock.now();
    return this.#options.peers.ask(witness, { term, trial: false }, (answer) => {
      if (!answer?.leaseMs || term !== this.#orders?.term?.id) return;
      const untilMs = Math.max(askedAt + answer.leaseMs, this.#vouchedUntilMs.get(witness.host) ?? 0);
      this.#vouchedUntilMs.set(witness.host, untilMs);
      this.#renew(this.#quorumUntilMs());
    });
  }

  #quorumUntilMs(): number {
    const quorum = quorumOf(this.#orders?.term?.witnesses.length ?? 0);
    return [...this.#vouchedUntilMs.values()].sort((a, b) => b - a)[quorum - 1] ?? -Infinity;
  }

  /** A trial counts as failed until it has passed, since one that a firewall drops never ends. */
  #tryOut(witness: Witness, term: string): () => void {
    this.#failedTrials.set(witness.host, (this.#failedTrials.get(witness.host) ?? 0) + 1);
    return this.#options.peers.ask(witness, { term, trial: true }, (answer) => {
      if (!answer?.leaseMs || term !== this.#orders?.term?.id) return;
      this.#failedTrials.set(witness.host, 0);
      this.#tellOfTerm();
    });
  }

  #tellOfTerm(): void {
    const term = this.#orders?.term?.id;
    if (term === undefined || !this.#isUpToDate || !this.#isSaved) return;
    const unreachable = [...this.#failedTrials].filter(([, failures]) => failures > TRIAL_TRIES).map(([host]) => host);
    const news = [term, ...unreachable].join();
    if (news !== this.#toldOfTerm) this.#options.send({ v, type: 'termTaken', term, unreachable });
    this.#toldOfTerm = news;
  }
}
