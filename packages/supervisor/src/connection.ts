import {
  type AgentMessage,
  backOffMs,
  type CancelTimer,
  type Clock,
  type CoordinatorMessage,
  type CoordinatorMessageOf,
  formatDuration,
  type JobPeers,
  type Logger,
  messageOf,
  PROTOCOL_VERSION as v,
  type Random,
} from '@muster/model';
import { unpackPeers } from './packed-peers.ts';
import type { Link, Transport } from './transport.ts';

const FIRST_RETRY_MS = 100;
const LONGEST_RETRY_MS = 2000;
/** For the dial, and again for the answer to `hello`. */
const HANDSHAKE_TIMEOUT_MS = 5000;
const FEWEST_MISSED_HEARTBEATS = 3;

export type Request = Exclude<CoordinatorMessage, { type: 'welcome' | 'ack' | 'peers' }>;

export interface ConnectionOptions {
  clock: Clock;
  random: Random;
  logger: Logger;
  transport: Transport;
  /** Must send `hello`. */
  onOpen(localAddress: string, remoteAddress?: string): void;
  onWelcome?(welcome: CoordinatorMessageOf<'welcome'>): void;
  onClose?(): void;
  /** For each heartbeat. */
  watchId?(): string | undefined;
  onRequest(request: Request): void;
  onLease(untilMs: number): void;
  needsLease(): boolean;
  /** Whether a lease will run out unless the coordinator is found. */
  isInAHurry(): boolean;
}

interface Session {
  link: Link;
  /** Null until the link is open. */
  helloSentAt: number | null;
  /** Null until `welcome`. */
  leaseMs: number | null;
  /** Those that asked for an answer since anything last came, and those that did not since the last answer. */
  unansweredHeartbeats: number;
  quietHeartbeats: number;
  /** For the next orders. */
  unpackedPeers: JobPeers[];
}

/** Stays connected to the coordinator for ever, and turns its answers to heartbeats into a lease. */
export class Connection {
  readonly #options: ConnectionOptions;
  #session: Session | null = null;
  /** Only one thing is ever awaited: the next dial, the handshake's deadline or the next heartbeat. */
  #cancelTimer: CancelTimer | undefined;
  #failures = 0;
  #spreadMs = 0;
  #loggedFailure: string | null = null;

  constructor(options: ConnectionOptions) {
    this.#options = options;
  }

  dial(): void {
    const isCurrent = (): boolean => this.#session === session;
    const session: Session = {
      helloSentAt: null,
      leaseMs: null,
      unansweredHeartbeats: 0,
      quietHeartbeats: 0,
      unpackedPeers: [],
      link: this.#options.transport.dial({
        opened: (local, remote) => isCurrent() && this.#greet(session, local, remote),
        received: (message) => isCurrent() && this.#receive(session, message),
        closed: (reason, isDown) => isCurrent() && this.#retry(reason, isDown),
      }),
    };
    this.#session = session;
    this.#awaitHandshake();
  }

  /** Drops the message while there is no connection: the next one begins with the whole state. */
  send(message: AgentMessage): void {
    const session = this.#session;
    if (session !== null && session.helloSentAt !== null) session.link.send(message);
  }

  close(): void {
    const session = this.#session;
    this.#session = null;
    this.#cancelTimer?.();
    session?.link.close();
    this.#options.onClose?.();
  }

  #greet(session: Session, localAddress: string, remoteAddress?: string): void {
    session.helloSentAt = this.#options.clock.now();
    this.#awaitHandshake();
    this.#options.onOpen(localAddress, remoteAddress);
  }

  #receive(session: Session, message: CoordinatorMessage): void {
    session.unansweredHeartbeats = 0;
    if (message.type === 'welcome') {
      this.#options.logger.info({}, 'connected to the coordinator');
      this.#failures = 0;
      this.#spreadMs = message.spreadMs ?? 0;
      this.#loggedFailure = null;
      session.leaseMs = message.leaseMs;
      this.#beat(session, message);
      this.#extendLease(session, session.helloSentAt);
      this.#options.onWelcome?.(message);
    } else if (message.type === 'ack') {
      session.quietHeartbeats = 0;
      this.#extendLease(session, message.sentAt);
    } else if (message.type === 'peers') {
      this.#unpack(session, message);
    } else if (message.type === 'orders') {
      this.#options.onRequest({ ...message, peers: [...message.peers, ...session.unpackedPeers.splice(0)] });
    } else {
      this.#options.onRequest(message);
    }
  }

  #unpack(session: Session, message: CoordinatorMessageOf<'peers'>): void {
    try {
      session.unpackedPeers.push(unpackPeers(message));
    } catch (error) {
      this.#retry(`the coordinator sent malformed peers: ${messageOf(error)}`);
    }
  }

  /** Counted from the sending, since a late answer proves only that the coordinator heard this host back then. */
  #extendLease({ leaseMs }: Session, sentAt: number | null): void {
    if (leaseMs !== null && sentAt !== null) this.#options.onLease(sentAt + leaseMs);
  }

  #beat(session: Session, welcome: CoordinatorMessageOf<'welcome'>): void {
    const { heartbeatMs, leaseMs } = welcome;
    // Half the lease leaves time to redial. Counting heartbeats keeps a pause of the agent from looking like silence.
    const inHalfALease = Math.floor(leaseMs / 2 / heartbeatMs);
    const allowed = Math.max(FEWEST_MISSED_HEARTBEATS, inHalfALease);
    if (session.unansweredHeartbeats >= allowed) {
      this.#retry(`nothing heard for ${formatDuration(allowed * heartbeatMs)}`);
      return;
    }
    // An answer costs the coordinator more than the heartbeat does. With no lease to keep, an answer only shows that
    // the connection works, and that can wait the other half: the redial still comes before the host is lost.
    const quiet = session.quietHeartbeats + 1 < inHalfALease && !this.#options.needsLease();
    if (quiet) session.quietHeartbeats += 1;
    else session.unansweredHeartbeats += 1;
    this.#wait(heartbeatMs, () => this.#beat(session, welcome));
    const watchId = this.#options.watchId?.();
    const sentAt = this.#options.clock.now();
    this.send({ v, type: 'heartbeat', sentAt, ...(quiet && { quiet }), ...(watchId !== undefined && { watchId }) });
  }

  #awaitHandshake(): void {
    this.#wait(HANDSHAKE_TIMEOUT_MS, () => this.#retry(`no answer within ${formatDuration(HANDSHAKE_TIMEOUT_MS)}`));
  }

  #retry(reason: string, isDown = false): void {
    this.close();
    if (reason !== this.#loggedFailure) {
      this.#options.logger.warn({ reason }, 'not connected to the coordinator; retrying');
      this.#loggedFailure = reason;
    }
    const ceilingMs = backOffMs(this.#failures, FIRST_RETRY_MS, LONGEST_RETRY_MS);
    this.#failures += 1;
    // Jitter keeps a whole fleet from returning at the same instant.
    const share = this.#options.random();
    // A coordinator that is down will call no host lost for a minute once it is back, so only a lease is in a hurry.
    const spreadMs = isDown && !this.#options.isInAHurry() ? this.#spreadMs : 0;
    this.#wait(Math.max((ceilingMs * (1 + share)) / 2, spreadMs * share), () => this.dial());
  }

  #wait(delayMs: number, then: () => void): void {
    this.#cancelTimer?.();
    this.#cancelTimer = this.#options.clock.after(delayMs, then);
  }
}
