import { createCipheriv, createDecipheriv, createHmac, randomBytes } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { OpenSecret } from '@muster/agents';
import { MusterError } from '@muster/model';
import { newSecret, writeSecretFile } from '../access/secrets.ts';

export const SECRETS_KEY_FILE = 'secrets.key';
const CIPHER = 'aes-256-gcm';
const KEY_BYTES = 32;
const NONCE_BYTES = 12;
const TAG_BYTES = 16;

/** Encrypts secrets, so that a copy of the database alone, such as a replica, gives none away. */
export class SecretsKey {
  readonly #key: Buffer;

  /** Made at the first start, so that every backup has it, even one taken before the first secret. */
  constructor(dataDir: string) {
    const file = join(dataDir, SECRETS_KEY_FILE);
    if (!existsSync(file)) writeSecretFile(file, `${newSecret()}\n`);
    this.#key = Buffer.from(readFileSync(file, 'utf8').trim(), 'hex');
    if (this.#key.length !== KEY_BYTES) {
      throw new MusterError('invalid', `${file} is damaged; restore it, or delete it and set every secret again`);
    }
  }

  /** A key for another purpose, which is the same wherever this fleet is restored. */
  derive(purpose: string): string {
    return createHmac('sha256', this.#key).update(purpose).digest('hex');
  }

  /** The result opens only under this `id`, so it cannot be moved to another name or namespace. */
  seal(id: string, value: string): string {
    const nonce = randomBytes(NONCE_BYTES);
    const cipher = createCipheriv(CIPHER, this.#key, nonce).setAAD(Buffer.from(id));
    return Buffer.concat([nonce, cipher.update(value), cipher.final(), cipher.getAuthTag()]).toString('base64');
  }

  readonly open: OpenSecret = ({ id, sealed }) => {
    const bytes = Buffer.from(sealed, 'base64');
    try {
      const decipher = createDecipheriv(CIPHER, this.#key, bytes.subarray(0, NONCE_BYTES));
      decipher.setAAD(Buffer.from(id)).setAuthTag(bytes.subarray(-TAG_BYTES));
      return Buffer.concat([decipher.update(bytes.subarray(NONCE_BYTES, -TAG_BYTES)), decipher.final()]).toString();
    } catch {
      return undefined;
    }
  };
}
