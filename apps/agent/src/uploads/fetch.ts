import { createWriteStream } from 'node:fs';
import { get as httpGet, type IncomingMessage } from 'node:http';
import { get as httpsGet } from 'node:https';
import { pipeline } from 'node:stream/promises';
import { AGENT_UPLOADS_PATH, formatDuration, type UploadName } from '@muster/model';
import type { TlsOptions } from '@muster/service/trust';
import { type JoinOptions, refusalOf } from '../join.ts';

/** Long, because the coordinator serves a few hosts at a time. */
const SILENCE_MS = 60_000;

export type FetchArchive = (name: UploadName, file: string) => Promise<void>;

type FetchOptions = Omit<JoinOptions, 'joinTokenFile'> & { trust(signal: AbortSignal): Promise<TlsOptions> };

/** Over a connection of its own, so that no heartbeat queues behind an archive. */
export function archiveFetcher(options: FetchOptions): FetchArchive {
  const { coordinator, credential } = options;
  const get = coordinator.protocol === 'https:' ? httpsGet : httpGet;
  return async ({ namespace, hash }, file) => {
    const url = new URL(`${AGENT_UPLOADS_PATH}/${namespace}/${hash}`, coordinator);
    const headers = { authorization: `Bearer ${credential.secret}` };
    const tls = await options.trust(AbortSignal.timeout(SILENCE_MS));
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      const request = get(url, { headers, agent: false, timeout: SILENCE_MS, ...tls }, resolve).on('error', reject);
      request.on('timeout', () => request.destroy(new Error(`nothing heard for ${formatDuration(SILENCE_MS)}`)));
    });
    if (response.statusCode !== 200) throw new Error(await refusalOf(response));
    await pipeline(response, createWriteStream(file, { mode: 0o600, flush: true }));
  };
}
