import { readFile } from 'node:fs/promises';
import { type IncomingMessage, request as httpRequest } from 'node:http';
import { request as httpsRequest } from 'node:https';
import { errorBodySchema, messageOf, MusterError, parseJson, routes } from '@muster/model';
import type { TlsOptions } from '@muster/service/trust';
import type { HostCredential } from './host-credential.ts';

/** Whatever answers may not be a coordinator, and may never stop. */
const LONGEST_BODY_CHARACTERS = 64 * 1024;

export interface JoinOptions {
  coordinator: URL;
  credential: HostCredential;
  joinTokenFile: string | undefined;
}

/** Registers this host's credential. Safe to repeat. */
export async function join(options: JoinOptions, tls: TlsOptions, signal: AbortSignal): Promise<void> {
  const { coordinator, credential, joinTokenFile } = options;
  const headers = { authorization: `Bearer ${await readJoinToken(joinTokenFile)}`, 'content-type': 'application/json' };
  const { method, path } = routes.join;
  const request = coordinator.protocol === 'https:' ? httpsRequest : httpRequest;
  const response = await new Promise<IncomingMessage>((resolve, reject) => {
    request(new URL(path, coordinator), { method, headers, signal, agent: false, ...tls }, resolve)
      .on('error', reject)
      .end(JSON.stringify({ name: credential.name, credential: credential.secret }));
  });
  const { statusCode = 0 } = response;
  if (statusCode >= 300) throw new MusterError('unauthorized', `joining was refused: ${await refusalOf(response)}`);
  response.destroy();
}

/** The coordinator's own words for an error, or else its status. */
export async function refusalOf(response: IncomingMessage): Promise<string> {
  let body = '';
  for await (const text of response.setEncoding('utf8')) {
    body += String(text);
    if (body.length > LONGEST_BODY_CHARACTERS) break;
  }
  return errorBodySchema.safeParse(parseJson(body)).data?.message ?? `HTTP status ${response.statusCode}`;
}

/** Read on every attempt, so that a missing or wrong token can be put right without a restart. */
export async function readJoinToken(file: string | undefined): Promise<string> {
  if (file === undefined) throw new MusterError('invalid', 'this host has to join, which needs --join-token-file');
  const text = await readFile(file, 'utf8').catch((cause: unknown) => {
    throw new MusterError('invalid', `cannot read the join token: ${messageOf(cause)}`, { cause });
  });
  const token = text.trim();
  if (!/^[!-~]+$/.test(token)) throw new MusterError('invalid', `${file} does not hold a join token`);
  return token;
}
