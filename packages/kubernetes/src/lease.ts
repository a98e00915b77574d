import { randomUUID } from 'node:crypto';
import { hostname } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import type { V1LeaseSpec } from '@kubernetes/client-node';
import { type Logger, messageOf, MusterError } from '@muster/model';
import { Api } from './api.ts';
import type { Credentials } from './kubeconfig.ts';
import { hasStatus, ignoring } from './errors.ts';
import { type Address, keyOf, type Kind, type KubeObject, pathOf } from './objects.ts';

// Those of Kubernetes' own controllers. The 5 s between the last two allow for writes that are under way.
const TRY_EVERY_MS = 2000;
const GOOD_FOR_MS = 10_000;
const DURATION_SECONDS = 15;

interface LeaseObject extends KubeObject {
  spec?: Omit<V1LeaseSpec, 'acquireTime' | 'renewTime'> & { acquireTime?: string; renewTime?: string };
}

const LEASES: Kind<LeaseObject> = { root: '/apis/coordination.k8s.io/v1', plural: 'leases' };

function microTime(): string {
  return new Date().toISOString().replace('Z', '000Z');
}

/** Lets one coordinator act. Time is only ever measured on this machine, so clocks need not agree. */
export class Lease {
  readonly #api: Api;
  readonly #address: Address;
  readonly #log: Logger;
  readonly #identity = `${hostname()}_${randomUUID()}`;
  readonly #stopping = new AbortController();
  #goodUntil = 0;
  #seen = { version: '', at: 0 };
  #lastTrouble = '';
  #keeping: Promise<unknown> | undefined;

  constructor(credentials: Credentials, address: Address, log: Logger) {
    this.#api = new Api(credentials, () => true);
    this.#address = address;
    this.#log = log;
  }

  /** Asked before each action, as a process that was frozen may act before any timer has told it. */
  get isLeader(): boolean {
    return performance.now() < this.#goodUntil;
  }

  /** Waits for as long as another has it. */
  async acquire(signal: AbortSignal | undefined): Promise<void> {
    for (; ; await sleep(TRY_EVERY_MS, undefined, { signal })) {
      try {
        const holder = await this.#take();
        if (this.isLeader) return this.#log.info({ lease: keyOf(this.#address) }, 'holding the lease');
        this.#note(`waiting for the lease, which ${holder} holds`);
      } catch (error) {
        if (hasStatus(error, 401, 403, 404, 422))
          throw new MusterError('invalid', `cannot take the lease: ${error.message}`);
        this.#note(`cannot take the lease: ${messageOf(error)}`);
      }
    }
  }

  /** Renews it, and rejects once it is lost. It is never taken again: another may have acted meanwhile. */
  keep(): Promise<void> {
    const keeping = this.#renewUntilLost();
    this.#keeping = keeping.catch(() => {});
    return keeping;
  }

  /** Lets the next coordinator start at once. Call it only when this one has stopped acting. */
  async release(): Promise<void> {
    this.#stopping.abort();
    await this.#keeping;
    try {
      const lease = this.isLeader ? await this.#read() : undefined;
      this.#goodUntil = 0;
      if (lease?.spec?.holderIdentity === this.#identity) await this.#write(lease, { holderIdentity: '' });
    } catch (error) {
      this.#note(`cannot release the lease: ${messageOf(error)}`);
    }
    this.#api.close();
  }

  async #renewUntilLost(): Promise<void> {
    const { signal } = this.#stopping;
    let cause = 'it was not renewed in time';
    while (this.isLeader) {
      await sleep(Math.min(TRY_EVERY_MS, this.#goodUntil - performance.now()), undefined, { signal }).catch(() => {});
      if (signal.aborted) return;
      try {
        const askedAt = performance.now();
        const lease = await this.#read();
        if (lease?.spec?.holderIdentity !== this.#identity) {
          cause = lease?.spec?.holderIdentity ? `${lease.spec.holderIdentity} holds it` : 'it was deleted or cleared';
          this.#goodUntil = 0;
        }
        if (!lease || !this.isLeader) break;
        await this.#write(lease, { renewTime: microTime() });
        if (this.isLeader) this.#goodUntil = askedAt + GOOD_FOR_MS;
      } catch (error) {
        this.#note(`cannot renew the lease: ${messageOf(error)}`);
      }
    }
    throw new MusterError('unavailable', `lost the lease ${keyOf(this.#address)}: ${cause}`);
  }

  /** Answers with its holder. */
  async #take(): Promise<string> {
    const lease = await this.#read();
    const now = performance.now();
    const { holderIdentity, leaseDurationSeconds = DURATION_SECONDS, leaseTransitions = -1 } = lease?.spec ?? {};
    const version = lease?.metadata?.resourceVersion ?? '';
    if (version !== this.#seen.version) this.#seen = { version, at: now };
    const isAnothers = holderIdentity && holderIdentity !== this.#identity;
    if (isAnothers && now - this.#seen.at < leaseDurationSeconds * 1000) return holderIdentity;
    await this.#write(lease, {
      holderIdentity: this.#identity,
      leaseDurationSeconds: DURATION_SECONDS,
      acquireTime: microTime(),
      renewTime: microTime(),
      leaseTransitions: leaseTransitions + 1,
    });
    this.#goodUntil = now + GOOD_FOR_MS;
    return this.#identity;
  }

  #read(): Promise<LeaseObject | undefined> {
    return this.#api
      .call<LeaseObject>('GET', pathOf(LEASES, this.#address), { timeoutMs: 2 * TRY_EVERY_MS })
      .catch(ignoring(404));
  }

  /** Fails if it has changed since it was read. */
  async #write(lease: LeaseObject | undefined, spec: LeaseObject['spec']): Promise<void> {
    const body = { metadata: this.#address, ...lease, spec: { ...lease?.spec, ...spec } };
    const path = pathOf(LEASES, lease ? this.#address : { namespace: this.#address.namespace });
    await this.#api.call(lease ? 'PUT' : 'POST', path, { body, timeoutMs: 2 * TRY_EVERY_MS });
  }

  #note(trouble: string): void {
    if (trouble !== this.#lastTrouble) this.#log.warn({ lease: keyOf(this.#address) }, trouble);
    this.#lastTrouble = trouble;
  }
}
