import { keyOf, touchedResources } from '@muster/api';
import type { Commit, Engine } from '@muster/engine';
import { type Claim, MusterError } from '@muster/model';
import type { FastifyReply } from 'fastify';
import type { Credentials } from '../access/credentials.ts';

/** Given the claim after each commit that touches it; undefined once it is gone. */
type Waiter = (claim: Claim | undefined) => void;

/** Delays the answer about a claim until it has stopped waiting, so that a client needs one request. */
export class ClaimWaits {
  readonly #engine: Engine;
  readonly #credentials: Credentials;
  readonly #waiters = new Map<string, Set<Waiter>>();

  constructor(engine: Engine, credentials: Credentials) {
    this.#credentials = credentials;
    this.#engine = engine;
    engine.onCommit((commit) => this.#notify(commit));
  }

  /** `claim` must be current. At the deadline, or when the client leaves, the claim is given as it then is. */
  settled(claim: Claim, timeoutMs: number, { raw: response, request }: FastifyReply): Promise<Claim> {
    if (claim.status.phase !== 'Pending') return Promise.resolve(claim);
    const key = keyOf({ kind: 'Claim', ...claim.metadata });
    const waiters = this.#waiters.get(key) ?? new Set();
    this.#waiters.set(key, waiters);

    return new Promise((resolve, reject) => {
      let latest: Claim | undefined = claim;
      const finish = (): void => {
        clearTimeout(deadline);
        letGo();
        if (waiters.delete(waiter) && waiters.size === 0) this.#waiters.delete(key);
        if (latest) resolve(latest);
        else reject(new MusterError('notFound', `claim ${claim.metadata.name} was deleted or expired while it waited`));
      };
      const waiter: Waiter = (now) => {
        latest = now?.metadata.uid === claim.metadata.uid ? now : undefined;
        if (latest?.status.phase !== 'Pending') finish();
      };
      const deadline = setTimeout(finish, timeoutMs);
      const letGo = this.#credentials.whenInvalid(request.caller, (reason) => {
        reject(new MusterError('unauthorized', reason));
        finish();
      });
      response.once('close', finish);
      waiters.add(waiter);
    });
  }

  #notify({ changes }: Commit): void {
    if (this.#waiters.size === 0) return;
    for (const touched of touchedResources(this.#engine.fleet, changes)) {
      const waiters = touched.reference.kind === 'Claim' && this.#waiters.get(keyOf(touched.reference));
      if (waiters) for (const waiter of waiters) waiter(touched.view() as Claim | undefined);
    }
  }
}
