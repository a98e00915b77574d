import { X509Certificate } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import { isIP } from 'node:net';
import { join } from 'node:path';
import { createSecureContext } from 'node:tls';
import { type CancelTimer, type Clock, DAY_MS, every, type Logger, messageOf, MusterError } from '@muster/model';
import { fingerprintOf } from '@muster/service/trust';
import { writeSecretFile } from '../access/secrets.ts';
import type { KeyPair } from './issue.ts';

const RENEW_BEFORE_MS = 30 * DAY_MS;
const CHECK_EVERY_MS = 60_000;

/** Gives the chain and key to serve at this time. */
export type CertificateSource = (now: number) => Promise<KeyPair>;

/** Certificates from the coordinator's own CA, which is made on first use. */
export function ownCertificates(dataDir: string, names: string[], log: Logger): CertificateSource {
  const files = { cert: join(dataDir, 'ca.crt'), key: join(dataDir, 'ca.key') };
  // Kept only so that a start need not load the library. One file, so that the key and certificate always match.
  const savedFile = join(dataDir, 'server.pem');
  let ca: KeyPair | undefined;
  let server = existsSync(savedFile) ? readFileSync(savedFile, 'utf8') : '';

  async function createCa(now: number): Promise<KeyPair> {
    const created = await (await import('./issue.ts')).issueCa(now);
    writeSecretFile(files.key, created.key);
    writeSecretFile(files.cert, created.cert);
    return created;
  }

  return async (now) => {
    ca ??= existsSync(files.cert) ? readKeyPair(files) : await createCa(now);
    if (!isGood(server, ca, names, now)) {
      const { cert, key } = await (await import('./issue.ts')).issueServerCertificate(ca, names, now);
      server = key + cert;
      try {
        writeSecretFile(savedFile, server);
      } catch (error) {
        log.warn({ reason: messageOf(error) }, 'cannot save the new certificate; it is used all the same');
      }
    }
    return { cert: new X509Certificate(server).toString() + ca.cert, key: server };
  };
}

function isGood(pem: string, ca: KeyPair, names: string[], now: number): boolean {
  try {
    const certificate = new X509Certificate(pem);
    return (
      certificate.verify(new X509Certificate(ca.cert).publicKey) &&
      Date.parse(certificate.validFrom) <= now &&
      Date.parse(certificate.validTo) - now > RENEW_BEFORE_MS &&
      names.every((name) => (isIP(name) ? certificate.checkIP(name) : certificate.checkHost(name)))
    );
  } catch {
    return false;
  }
}

/** The operator's files, read afresh each time, so that whatever renews them need not restart the coordinator. */
export function operatorCertificates(files: KeyPair): CertificateSource {
  return async () => readKeyPair(files);
}

function readKeyPair(files: KeyPair): KeyPair {
  try {
    const pair = { cert: readFileSync(files.cert, 'utf8'), key: readFileSync(files.key, 'utf8') };
    createSecureContext(pair);
    fingerprintOf(pair.cert);
    return pair;
  } catch (cause) {
    const message = `${files.cert} and ${files.key} are not a PEM certificate and its key: ${messageOf(cause)}`;
    throw new MusterError('invalid', message, { cause });
  }
}

/** The root at the end of a chain. A public CA's chain leaves its root out, as every system has it. */
export function rootOf({ cert }: KeyPair): X509Certificate | undefined {
  const last = new X509Certificate(cert.slice(cert.lastIndexOf('-----BEGIN CERTIFICATE-----')));
  return last.verify(last.publicKey) ? last : undefined;
}

export function rootFingerprintOf(pair: KeyPair): string | undefined {
  const root = rootOf(pair);
  return root && fingerprintOf(root.raw);
}

export interface Renewal {
  source: CertificateSource;
  /** What the server was started with. */
  served: KeyPair;
  server: { setSecureContext(pair: KeyPair): void };
  clock: Clock;
  log: Logger;
}

/** New connections get a renewed certificate, and open ones go on. Returns how to stop. */
export function keepRenewed({ source, served, server, clock, log }: Renewal): CancelTimer {
  let current = served;

  async function renew(): Promise<void> {
    const next = await source(clock.now());
    if (next.cert === current.cert) return;
    server.setSecureContext(next);
    current = next;
    log.info({ validTo: new X509Certificate(next.cert).validTo }, 'serving a renewed certificate');
  }

  return every(clock, CHECK_EVERY_MS, () => {
    renew().catch((error: unknown) => log.warn({ reason: messageOf(error) }, 'cannot renew the certificate'));
  });
}
