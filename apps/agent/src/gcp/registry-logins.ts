import { parseJson } from '@muster/model';
import * as z from 'zod';
import type { RegistryLogins } from '../container/pull.ts';
import type { Metadata } from './metadata.ts';

/** The token opens more than images, so nobody else is shown it. */
const GOOGLE_REGISTRY = /^([a-z0-9-]+\.)*(pkg\.dev|gcr\.io)$/;
const ANSWER_WITHIN_MS = 10_000;

const tokenSchema = z.object({ access_token: z.string() });

/** As the machine's own account. gcloud's helper has to be set up for each region, and may be a snap that is not ready. */
export function googleLogins(metadata: Metadata): RegistryLogins {
  return async (registry) => {
    if (!GOOGLE_REGISTRY.test(registry)) return undefined;
    const answer = await metadata
      .read('instance/service-accounts/default/token', AbortSignal.timeout(ANSWER_WITHIN_MS))
      .catch(() => undefined);
    const token = tokenSchema.safeParse(parseJson(answer ?? '')).data?.access_token;
    return token === undefined ? undefined : `oauth2accesstoken:${token}`;
  };
}
