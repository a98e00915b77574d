// What the lease needs of the machine: a way to freeze pods, to reach other agents, and to remember.
import type { LeaseOrders, PeerPort, VouchAnswer, VouchRequest, Witness } from '@muster/model';

/** Freezes the pods that ask for it when the lease runs out, whether or not the agent is still running. */
export interface Freezer {
  /** 0 or less once it has run out; undefined if it was never given. */
  leftMs(): number | undefined;
  /** Thaws all but `stayFrozen`. Asking for `leftMs` last keeps a stall in between from lengthening the lease. */
  renew(leftMs: () => number, stayFrozen: readonly string[]): void;
}

/** Both ends of each exchange have proved that they hold their keys. */
export interface PeerNetwork {
  readonly port: PeerPort;
  /** Answers the agents whose keys `knows`, wherever `address` may be dialled from. A later call replaces this one. */
  serve(
    address: string,
    handlers: { knows(key: string): boolean; answer(key: string, request: VouchRequest): VouchAnswer },
  ): void;
  /** Gives up within seconds. `done` gets null for a failure, or is not called. */
  ask(witness: Witness, request: VouchRequest, done: (answer: VouchAnswer | null) => void): void;
}

export interface LeaseStore {
  load(): LeaseOrders | null;
  /** Whether the earlier orders are gone for good; if `durable`, even after a power cut. */
  save(orders: LeaseOrders, options: { durable: boolean }): boolean;
}

export interface LeaseHost {
  /** Left out where pods cannot be frozen. */
  freezer?: Freezer | undefined;
  peers: PeerNetwork;
  store: LeaseStore;
}
