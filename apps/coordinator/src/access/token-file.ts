import { existsSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import type { TokenRecord } from '@muster/fleet';
import { MusterError, pinToken, splitToken } from '@muster/model';
import { hashOf, newSecret, writeSecretFile } from './secrets.ts';

/** `admin.token` or `join.token`: the way in for whoever can read the data folder. A missing one is made afresh. */
export class TokenFile {
  readonly path: string;
  readonly #role: 'admin' | 'join';
  readonly #caFingerprint: string | undefined;
  record: TokenRecord;

  constructor(dataDir: string, role: 'admin' | 'join', caFingerprint: string | undefined) {
    this.path = join(dataDir, `${role}.token`);
    this.#role = role;
    this.#caFingerprint = caFingerprint;
    const saved = existsSync(this.path) ? readFileSync(this.path, 'utf8').trim() : undefined;
    const secret = saved === undefined ? newSecret() : splitToken(saved).secret;
    if (!/^[!-~]{16,}$/.test(secret)) {
      throw new MusterError(
        'invalid',
        `${this.path} does not hold a token of 16 or more characters; delete it to get a new one`,
      );
    }
    if (saved !== pinToken(secret, caFingerprint)) this.#write(secret);
    this.record = this.#describe(secret);
  }

  replace(): void {
    const secret = newSecret();
    this.#write(secret);
    this.record = this.#describe(secret);
  }

  #write(secret: string): void {
    writeSecretFile(this.path, `${pinToken(secret, this.#caFingerprint)}\n`);
  }

  #describe(secret: string): TokenRecord {
    return {
      id: `${this.#role}.token`,
      hash: hashOf(secret),
      role: this.#role,
      namespaces: [],
      users: [],
      hosts: [],
      once: false,
      usedBy: null,
      createdAt: statSync(this.path).mtimeMs,
      expiresAt: null,
    };
  }
}
