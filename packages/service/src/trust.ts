// How an agent or a client comes to trust a coordinator before it sends any secret.
import { createHash, X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { isIP } from 'node:net';
import { checkServerIdentity, connect, type DetailedPeerCertificate, type PeerCertificate } from 'node:tls';
import { MusterError } from '@muster/model';
import { orInvalid } from './or-invalid.ts';

/** The name of the CA that a coordinator makes for itself. */
export const OWN_CA_NAME = 'Muster coordinator CA';

export interface TlsOptions {
  ca?: string;
  rejectUnauthorized?: true;
  checkServerIdentity?: typeof checkServerIdentity;
}

/** SHA-256 of a certificate, given as PEM or DER. */
export function fingerprintOf(certificate: string | Buffer): string {
  return createHash('sha256').update(new X509Certificate(certificate).raw).digest('hex');
}

/** For `https.request` and WebSockets: trust this CA alone, or the system's without one. */
export function trusting(ca: string | undefined): TlsOptions {
  if (ca === undefined) return {};
  return {
    ca,
    rejectUnauthorized: true,
    // A coordinator's own CA signs for nobody else, so any address that leads there will do.
    checkServerIdentity: (host: string, certificate: PeerCertificate) =>
      certificate.issuer.CN === OWN_CA_NAME ? undefined : checkServerIdentity(host, certificate),
  };
}

export function readCaFile(file: string): string {
  return orInvalid(`cannot read a PEM certificate from ${file}`, () => {
    const pem = readFileSync(file, 'utf8');
    fingerprintOf(pem);
    return pem;
  });
}

/**
 * Finds the CA with this fingerprint in the chain that a server shows, and sends it nothing. Anyone can show a CA's
 * certificate: the proof comes on the next connection, which trusts that CA alone.
 */
export async function fetchPinnedCa(url: URL, fingerprint: string, signal: AbortSignal): Promise<string> {
  const host = url.hostname.replace(/^\[|\]$/g, '');
  const servername = isIP(host) ? undefined : host;
  const socket = connect({ host, port: Number(url.port || 443), servername, rejectUnauthorized: false });
  try {
    await once(socket, 'secureConnect', { signal });
    const chain = new Set<DetailedPeerCertificate>();
    let link: DetailedPeerCertificate | undefined = socket.getPeerCertificate(true);
    for (; link?.raw && !chain.has(link); link = link.issuerCertificate) chain.add(link);
    const ca = [...chain].find(({ raw }) => fingerprintOf(raw) === fingerprint);
    if (ca) return new X509Certificate(ca.raw).toString();
    throw new MusterError(
      'unauthorized',
      `${url.origin} does not have the CA that the token names, so nothing was sent: the token is another coordinator's, or the connection is intercepted`,
    );
  } finally {
    socket.on('error', () => {}).destroy();
  }
}
