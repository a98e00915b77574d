import { readFile } from 'node:fs/promises';
import { type Clock, DAY_MS, type GcpSettings, InfraError, messageOf, MusterError } from '@muster/model';
import * as z from 'zod';
import { callerEmailOf } from './credentials.ts';
import type { Rest } from './rest.ts';

const KEY_LIFETIME_MS = DAY_MS;
const RENEW_KEY_EARLY_MS = 300_000;

const profileSchema = z.object({
  posixAccounts: z.array(z.object({ username: z.string(), primary: z.boolean().default(false) })).default([]),
});

/** The OS Login profile of the account that SSH impersonates, or else of the caller. Never a machine's own account. */
export class OsLogin {
  readonly #settings: GcpSettings;
  readonly #rest: Rest;
  readonly #clock: Clock;
  /** By key file. */
  readonly #keysExpireAt = new Map<string, number>();
  #username: string | undefined;

  constructor(settings: GcpSettings, rest: Rest, clock: Clock) {
    this.#settings = settings;
    this.#rest = rest;
    this.#clock = clock;
  }

  /** The first key also gives an account its Unix user. */
  async register(keyFile: string): Promise<void> {
    const now = this.#clock.now();
    if (now < (this.#keysExpireAt.get(keyFile) ?? 0) - RENEW_KEY_EARLY_MS) return;
    const key = await readFile(`${keyFile}.pub`, 'utf8').catch((cause: unknown) => {
      throw new MusterError('invalid', `cannot read the public key for OS Login: ${messageOf(cause)}`, { cause });
    });
    const expiresAt = now + KEY_LIFETIME_MS;
    const body = { key: key.trim(), expirationTimeUsec: String(expiresAt * 1000) };
    await this.#call('POST', ':importSshPublicKey', { body, reply: z.object({}) });
    this.#keysExpireAt.set(keyFile, expiresAt);
  }

  async username(): Promise<string> {
    if (this.#username !== undefined) return this.#username;
    const { posixAccounts } = await this.#call('GET', '/loginProfile', { reply: profileSchema });
    const account = posixAccounts.find(({ primary }) => primary) ?? posixAccounts[0];
    if (!account)
      throw new InfraError('the OS Login profile has no Unix user; set gcp.ssh.keyFile or gcp.ssh.osLoginUser');
    return (this.#username = account.username);
  }

  async #call<T>(method: 'GET' | 'POST', path: string, call: { body?: object; reply: z.ZodType<T> }): Promise<T> {
    const { ssh, endpoints, project } = this.#settings;
    const email = ssh.impersonateServiceAccount ?? ssh.account ?? (await callerEmailOf(this.#settings));
    if (email === undefined)
      throw new MusterError('invalid', "OS Login needs your account's email address; set gcp.ssh.account");
    const url = `${endpoints.osLogin}/v1/users/${encodeURIComponent(email)}${path}`;
    return this.#rest.call(method, { ...call, url, query: { projectId: project } });
  }
}
