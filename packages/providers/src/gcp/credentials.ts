import { readFile } from 'node:fs/promises';
import type { GcpSettings } from '@muster/model';
import type { GoogleAuth } from 'google-auth-library';
import { type AccessToken, Rest, type RestEnvironment, type TokenSource } from './rest.ts';
import { generatedTokenSchema } from './wire.ts';

export const CLOUD_PLATFORM_SCOPE = 'https://www.googleapis.com/auth/cloud-platform';

/** The caller's own identity. With neither file, Google's library looks for credentials, the metadata server included. */
export function tokenSourceOf(settings: GcpSettings): TokenSource {
  const { accessTokenFile } = settings;
  // Its lifetime is unknown, so it is read for every call.
  if (accessTokenFile !== undefined)
    return async () => ({ token: (await readFile(accessTokenFile, 'utf8')).trim(), expiresAt: 0 });
  return async () => {
    const client = await (await googleAuthOf(settings)).getClient();
    const { token } = await client.getAccessToken();
    if (!token) throw new Error('the credentials gave none');
    return { token, expiresAt: client.credentials.expiry_date ?? 0 };
  };
}

/** Only a service account's credentials say whose they are. */
export async function callerEmailOf(settings: GcpSettings): Promise<string | undefined> {
  if (settings.accessTokenFile !== undefined) return undefined;
  const credentials = await (await googleAuthOf(settings)).getCredentials().catch(() => undefined);
  return credentials?.client_email;
}

async function googleAuthOf({ project, credentialsFile }: GcpSettings): Promise<GoogleAuth> {
  const { GoogleAuth } = await import('google-auth-library');
  return new GoogleAuth({ projectId: project, scopes: CLOUD_PLATFORM_SCOPE, keyFile: credentialsFile });
}

/** The client for a service account that the caller may impersonate, or without one the caller's own. */
export type ClientAs = (account: string | undefined) => Rest;

export function clientsOf(environment: RestEnvironment, iamUrl: string, source: TokenSource): ClientAs {
  const caller = new Rest(environment, source);
  const impersonated = new Map<string, Rest>();

  async function tokenOf(account: string): Promise<AccessToken> {
    const { accessToken, expireTime } = await caller.call('POST', {
      url: `${iamUrl}/v1/projects/-/serviceAccounts/${encodeURIComponent(account)}:generateAccessToken`,
      body: { scope: [CLOUD_PLATFORM_SCOPE], lifetime: '3600s' },
      reply: generatedTokenSchema,
    });
    return { token: accessToken, expiresAt: expireTime };
  }

  return (account) => {
    if (account === undefined) return caller;
    const rest = impersonated.get(account) ?? new Rest(environment, () => tokenOf(account));
    impersonated.set(account, rest);
    return rest;
  };
}
