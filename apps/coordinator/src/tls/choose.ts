import { isIP } from 'node:net';
import { hostname, networkInterfaces } from 'node:os';
import { isLoopback, type Logger, MusterError, parseCoordinatorUrl, withPort } from '@muster/model';
import { type CertificateSource, operatorCertificates, ownCertificates } from './certificates.ts';

export interface NetworkOptions {
  listen: { host: string; port: number };
  /** The URL at which other machines reach the coordinator, or only its host. */
  advertise?: string | undefined;
  allowPlainHttp?: boolean | undefined;
  /** Even on loopback. */
  tls?: boolean | undefined;
  tlsCert?: string | undefined;
  tlsKey?: string | undefined;
}

const EVERY_ADDRESS = ['0.0.0.0', '::'];

function speaksTls({ listen, allowPlainHttp, tls, tlsCert }: NetworkOptions): boolean {
  return tls === true || tlsCert !== undefined || !(isLoopback(listen.host) || allowPlainHttp);
}

/** Undefined for plain HTTP. */
export function chooseCertificates(
  options: NetworkOptions,
  dataDir: string,
  log: Logger,
): CertificateSource | undefined {
  const { listen, tlsCert: cert, tlsKey: key } = options;
  const advertised = new URL(advertisedUrlOf(options, listen.port)).hostname.replace(/^\[|\]$/g, '');
  if (cert !== undefined && key !== undefined) return operatorCertificates({ cert, key });
  if (cert !== undefined || key !== undefined) throw new MusterError('invalid', '--tls-cert and --tls-key go together');
  if (!speaksTls(options)) return undefined;

  // Muster's own clients go by the CA alone. These names are for browsers and curl.
  const interfaces = EVERY_ADDRESS.includes(listen.host) ? Object.values(networkInterfaces()).flat() : [];
  const addresses = interfaces.flatMap((each) => (each?.family === 'IPv4' ? [each.address] : []));
  const names = new Set([advertised, listen.host, hostname(), 'localhost', '127.0.0.1', ...addresses]);
  return ownCertificates(dataDir, [...names], log);
}

export function urlOf(options: NetworkOptions, port: number, host = options.listen.host): string {
  return `${speaksTls(options) ? 'https' : 'http'}://${withPort(host, port)}`;
}

export function advertisedUrlOf(options: NetworkOptions, port: number): string {
  const { listen, advertise = EVERY_ADDRESS.includes(listen.host) ? hostname() : listen.host } = options;
  const isBareHost = isIP(advertise) !== 0 || !advertise.includes(':');
  const scheme = advertise.includes('://') ? '' : `${speaksTls(options) ? 'https' : 'http'}://`;
  const url = isBareHost ? urlOf(options, port, advertise) : scheme + advertise;
  return parseCoordinatorUrl(url, { allowPlainHttp: options.allowPlainHttp ?? false }).origin;
}
