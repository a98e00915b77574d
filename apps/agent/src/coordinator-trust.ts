import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { requireTlsForPinned, splitToken } from '@muster/model';
import { fetchPinnedCa, fingerprintOf, readCaFile, type TlsOptions, trusting } from '@muster/service/trust';
import { replaceFile } from './files.ts';
import { readJoinToken } from './join.ts';
import type { RunFlags } from './run-command.ts';

type TrustOptions = Pick<RunFlags, 'dataDir' | 'joinTokenFile' | 'caFile' | 'allowPlainHttp'> & { coordinator: URL };

/** What to trust on the next connection. The CA that the join token names is kept, so the token can be deleted. */
export async function coordinatorTrust(options: TrustOptions, signal: AbortSignal): Promise<TlsOptions> {
  const { coordinator, dataDir, joinTokenFile, caFile, allowPlainHttp = false } = options;
  // Should the host have to join, that is when a missing token is reported.
  const token = await readJoinToken(joinTokenFile).catch(() => undefined);
  if (coordinator.protocol !== 'https:') {
    if (token !== undefined) requireTlsForPinned(coordinator, token, { allowPlainHttp });
    return {};
  }
  if (caFile !== undefined) return trusting(readCaFile(caFile));

  const savedFile = join(dataDir, 'coordinator-ca.crt');
  const saved = existsSync(savedFile) ? readCaFile(savedFile) : undefined;
  if (token === undefined) return trusting(saved);
  const { caFingerprint } = splitToken(token);
  if (caFingerprint === undefined) return {};
  if (saved !== undefined && fingerprintOf(saved) === caFingerprint) return trusting(saved);
  const ca = await fetchPinnedCa(coordinator, caFingerprint, signal);
  replaceFile(savedFile, ca, { durable: true });
  return trusting(ca);
}
