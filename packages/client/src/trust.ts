import { MusterError, splitToken } from '@muster/model';
import { UnreachableError } from './errors.ts';

interface TrustOptions {
  url: URL;
  token: string;
  ca: string | undefined;
  timeoutMs: number;
}

/** Returns how to get the CA to trust: the one given, the one that the token names, or none for the system's. */
export function caFinder({ url, token, ca, timeoutMs }: TrustOptions): () => Promise<string | undefined> {
  const { caFingerprint } = splitToken(token);
  let found = ca;
  return async () => {
    if (found !== undefined || caFingerprint === undefined || url.protocol !== 'https:') return found;
    const { fetchPinnedCa } = await import('@muster/service/trust');
    try {
      return (found = await fetchPinnedCa(url, caFingerprint, AbortSignal.timeout(timeoutMs)));
    } catch (error) {
      throw error instanceof MusterError ? error : new UnreachableError(url.origin, error);
    }
  };
}
