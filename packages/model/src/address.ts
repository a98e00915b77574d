import { MusterError } from './error.ts';

export const DEFAULT_URL = 'http://127.0.0.1:7420';

export function isLoopback(hostname: string): boolean {
  return /^(localhost|127(\.\d{1,3}){3}|\[?::1\]?)$/.test(hostname);
}

/** An IPv6 address goes in brackets. */
export function withPort(host: string, port: number | string): string {
  return `${host.includes(':') ? `[${host}]` : host}:${port}`;
}

/** Tokens travel in a header, so plain HTTP beyond this machine has to be asked for. */
export function parseCoordinatorUrl(text: string, { allowPlainHttp }: { allowPlainHttp: boolean }): URL {
  const url = URL.canParse(text) ? new URL(text) : null;
  if (url === null || !['http:', 'https:'].includes(url.protocol)) {
    throw new MusterError('invalid', `"${text}" is not a coordinator URL such as ${DEFAULT_URL}`);
  }
  if (url.protocol === 'http:' && !isLoopback(url.hostname) && !allowPlainHttp) {
    throw new MusterError(
      'invalid',
      `${url.origin} would carry tokens unencrypted beyond this machine; use https, or pass --allow-plain-http`,
    );
  }
  return url;
}
