import http from 'node:http';
import { MusterError } from '@muster/model';
import type { TlsOptions } from '@muster/service/trust';

/** Where a coordinator is and how to talk to it. */
export interface Endpoint {
  /** Without a trailing slash. It may have a path, for a coordinator behind a proxy. */
  url: string;
  headers: { authorization: string };
  timeoutMs: number;
  /** Undefined for the system's. */
  ca(): Promise<string | undefined>;
}

/** Every connection needs these. TLS is loaded only where it is used. */
export async function tlsOptionsOf(endpoint: Endpoint): Promise<TlsOptions> {
  const ca = await endpoint.ca();
  return ca === undefined ? {} : (await import('@muster/service/trust')).trusting(ca);
}

export async function transportOf(url: URL): Promise<Pick<typeof http, 'request' | 'get'>> {
  return url.protocol === 'https:' ? import('node:https') : http;
}

export type Query = Record<string, string | number | boolean | undefined>;

export function encodeSegment(name: string): string {
  // No encoding protects these: a URL parser would turn the path into that of another route.
  if (/^\.{0,2}$/.test(name)) throw new MusterError('invalid', `"${name}" is not a name`);
  return encodeURIComponent(name);
}

export function urlOf(endpoint: Endpoint, path: string, query: Query = {}): URL {
  const url = new URL(endpoint.url + path);
  for (const [name, value] of Object.entries(query)) {
    if (value !== undefined) url.searchParams.set(name, String(value));
  }
  return url;
}
