import { isDeepStrictEqual } from 'node:util';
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
import { WitnessTrials } from './witness-trials.ts';

const ROUNDS_PER_LEASE = 8;
/** The witnesses are asked once the coordinator has missed this many rounds. */
const MISSED_ROUNDS = 2.5;

export interface LeaseOptions extends LeaseHost {
  clock: Clock;
  logger: Logger;
  send: (message: AgentMessage) => void;
  /** Whether a pod here depends on the lease, or may. */
  isNeeded: () => boolean;
  onRenewed: () => void;
}

/** Keeps the lease of pods that freeze: from the coordinator, or else from a quorum of this host's witnesses. */
export class Lease {
  readonly #options: LeaseOptions;
  readonly #vouching: Vouching;
  readonly #trials: WitnessTrials;
  #orders: LeaseOrders | null;
  /** Whether they came on this connection. Until then, other copies of the pods here may have started unknown. */
  #isUpToDate = false;
  #isSaved = true;
  #untilMs: number;
  #coordinatorsUntilMs = -Infinity;
  /** By witness, for the present term. */
  readonly #vouchedUntilMs = new Map<string, number>();
  #toldOfTerm: string | undefined;
  #hasLapsed = false;
  /** On this connection. */
  #toldOfLapse = false;
  #cancelRound: CancelTimer | undefined;

  constructor(options: LeaseOptions) {
    this.#options = options;
    this.#orders = options.store.load();
    this.#untilMs = options.clock.now() + (options.freezer?.leftMs() ?? 0);
    this.#vouching = new Vouching(options.clock, this.#orders);
    this.#trials = new WitnessTrials({ ...options, onResult: () => this.#tellOfTerm() });
  }

  /** Whether the witnesses are keeping it, so that there is no hurry to find the coordinator. */
  get isVouchedFor(): boolean {
    return this.#quorumUntilMs() > this.#options.clock.now();
  }

  start(): void {
    if (!this.#orders) return;
    this.#options.peers.serve(this.#orders.address, this.#vouching);
    this.#startTrials();
    this.#round(this.#orders);
  }

  stop(): void {
    this.#cancelRound?.();
    this.#vouching.release([], () => {});
    this.#trials.stop();
  }

  /** For a new connection, just after its `hello`. */
  greet(): void {
    this.#isUpToDate = false;
    this.#toldOfTerm = undefined;
    this.#toldOfLapse = false;
    this.#noteLapse();
    this.#tellOfLapse();
  }

  obey(message: CoordinatorMessageOf<'lease'>): void {
    const { store, peers, send } = this.#options;
    const orders = this.#vouching.follow(leaseOrdersSchema.parse(message));
    const before = this.#orders;
    this.#orders = orders;
    if (orders.term?.id !== before?.term?.id) this.#vouchedUntilMs.clear();
    if (!isDeepStrictEqual(orders.term, before?.term)) this.#startTrials();
    if (!before) this.#round(orders);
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
    const { isNeeded, onRenewed, clock, freezer } = this.#options;
    this.#untilMs = Math.max(this.#untilMs, untilMs);
    if (this.#untilMs <= clock.now()) return;
    this.#noteLapse();
    if (isNeeded()) this.cover();
    if (this.#hasLapsed && this.#isUpToDate && this.#coordinatorsUntilMs >= this.#untilMs) {
      this.#tellOfLapse();
      // The renewal may have failed, as on a disk that takes no writes.
      this.#hasLapsed = this.#toldOfLapse = isNeeded() && (freezer?.leftMs() ?? 1) <= 0;
    }
    onRenewed();
  }

  #noteLapse(): void {
    const { freezer, isNeeded, logger } = this.#options;
    if (this.#hasLapsed || !isNeeded() || (freezer?.leftMs() ?? 1) > 0) return;
    this.#hasLapsed = true;
    logger.warn({}, 'the lease ran out, which froze the pods that depend on it');
  }

  #tellOfLapse(): void {
    if (this.#hasLapsed && !this.#toldOfLapse) this.#options.send({ v, type: 'leaseLapsed' });
    this.#toldOfLapse = this.#hasLapsed;
  }

  #round({ leaseMs, term }: LeaseOrders): void {
    const { clock, isNeeded } = this.#options;
    const roundMs = leaseMs / ROUNDS_PER_LEASE;
    this.#cancelRound = clock.after(roundMs, () => this.#orders && this.#round(this.#orders));
    const isOverdue = this.#coordinatorsUntilMs - clock.now() < leaseMs - MISSED_ROUNDS * roundMs;
    if (!term || !isOverdue || !isNeeded()) return;
    for (const witness of term.witnesses) if (witness) this.#askToVouch(witness, term.id);
    // A host that is alone in its fleet is its own majority.
    if (term.witnesses.length === 0) this.#renew(clock.now() + leaseMs);
  }

  /** Counted from the asking, since a late answer proves only that the witness vouched some time after that. */
  #askToVouch(witness: Witness, term: string): void {
    const askedAt = this.#options.clock.now();
    this.#options.peers.ask(witness, { term, trial: false }, (answer) => {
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

  #startTrials(): void {
    const { id = '', witnesses = [] } = this.#orders?.term ?? {};
    this.#trials.start(
      id,
      witnesses.filter((witness) => witness !== null),
    );
  }

  #tellOfTerm(): void {
    const term = this.#orders?.term?.id;
    if (term === undefined || !this.#isUpToDate || !this.#isSaved) return;
    const { unreachable } = this.#trials;
    const news = [term, ...unreachable].join();
    if (news !== this.#toldOfTerm) this.#options.send({ v, type: 'termTaken', term, unreachable });
    this.#toldOfTerm = news;
  }
}
