import type { IncomingMessage } from 'node:http';
import type { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { formatDuration, parseJson } from '@muster/model';
import { type Endpoint, tlsOptionsOf, transportOf, urlOf } from './endpoint.ts';
import { refusal, UnreachableError } from './errors.ts';

/** The stream fails if it is cut short, or falls silent for `silenceMs`. */
export async function download(endpoint: Endpoint, path: string, silenceMs: number): Promise<Readable> {
  const url = urlOf(endpoint, path);
  const transport = await transportOf(url);
  const options = { headers: endpoint.headers, timeout: silenceMs, ...(await tlsOptionsOf(endpoint)) };
  const response = await new Promise<IncomingMessage>((resolve, reject) => {
    const outgoing = transport.get(url, options, resolve);
    outgoing.on('error', (cause) => reject(new UnreachableError(endpoint.url, cause)));
    outgoing.on('timeout', () => outgoing.destroy(new Error(`no answer within ${formatDuration(silenceMs)}`)));
  });
  if (response.statusCode === 200) return response;
  throw refusal(endpoint.url, response.statusCode ?? 0, parseJson(await text(response)));
}
