import { MusterError, parseCoordinatorUrl, requireTlsForPinned, splitToken } from '@muster/model';
import type { TlsOptions } from '@muster/service/trust';
import { UnreachableError } from './errors.ts';

export interface ClientOptions {
  url: string;
  token: string;
  /** The CA to trust, as PEM. The default is the one that the token names, or else the system's. */
  ca?: string | undefined;
  /** Permits `http:` to another machine. */
  allowPlainHttp?: boolean;
  /** For one whole request, on top of any `wait`, and for a watch to answer a ping. The default is 30 s. */
  timeoutMs?: number;
}

/** Where a coordinator is and how to talk to it. */
export class Endpoint {
  /** Without a trailing slash. It may have a path, for a coordinator behind a proxy. */
  readonly url: string;
  readonly headers: { authorization: string };
  readonly timeoutMs: number;
  readonly #caFingerprint: string | undefined;
  #ca: string | undefined;

  constructor({ url: text, token, ca, allowPlainHttp = false, timeoutMs = 30_000 }: ClientOptions) {
    const url = parseCoordinatorUrl(text, { allowPlainHttp });
    requireTlsForPinned(url, token, { allowPlainHttp });
    if (!/^[!-~]+$/.test(token)) throw new MusterError('invalid', 'a token is one word of ASCII characters');
    this.url = url.origin + url.pathname.replace(/\/+$/, '');
    this.headers = { authorization: `Bearer ${token}` };
    this.timeoutMs = timeoutMs;
    this.#caFingerprint = url.protocol === 'https:' ? splitToken(token).caFingerprint : undefined;
    this.#ca = ca;
  }

  /** The CA to trust: the one given, the one that the token names, or none for the system's. */
  async ca(): Promise<string | undefined> {
    if (this.#ca !== undefined || this.#caFingerprint === undefined) return this.#ca;
    const { fetchPinnedCa } = await import('@muster/service/trust');
    const url = new URL(this.url);
    try {
      return (this.#ca = await fetchPinnedCa(url, this.#caFingerprint, AbortSignal.timeout(this.timeoutMs)));
    } catch (error) {
      throw error instanceof MusterError ? error : new UnreachableError(url.origin, error);
    }
  }

  /** Every connection needs these. TLS is loaded only where it is used. */
  async tlsOptions(): Promise<TlsOptions> {
    const ca = await this.ca();
    return ca === undefined ? {} : (await import('@muster/service/trust')).trusting(ca);
  }

  urlOf(path: string, query: Query = {}): URL {
    const url = new URL(this.url + path);
    for (const [name, value] of Object.entries(query)) {
      if (value !== undefined) url.searchParams.set(name, String(value));
    }
    return url;
  }
}

export type Query = Record<string, string | number | boolean | undefined>;

export function encodeSegment(name: string): string {
  // No encoding protects these: a URL parser would turn the path into that of another route.
  if (/^\.{0,2}$/.test(name)) throw new MusterError('invalid', `"${name}" is not a name`);
  return encodeURIComponent(name);
}
