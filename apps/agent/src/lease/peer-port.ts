import { once } from 'node:events';
import { type AddressInfo, isIP } from 'node:net';
import { join } from 'node:path';
import type { Server } from 'node:tls';
import { codeOf, DEFAULT_PEER_PORT, isLoopback, type Logger, messageOf, MusterError } from '@muster/model';
import type { PeerNetwork } from '@muster/supervisor';
import { attempt } from '../attempt.ts';
import { readText, replaceFile } from '../files.ts';
import type { Handlers, PeerTls } from './peer-tls.ts';

const LOOPBACK = '127.0.0.1';

export interface PeerPortOptions {
  tls: PeerTls;
  dataDir: string;
  logger: Logger;
  /** The operator's choice. */
  port: number | undefined;
}

/** Listens for other agents: on loopback, until the host is known to have another address. */
export async function openPeerPort({ tls, dataDir, logger, port: chosen }: PeerPortOptions): Promise<PeerNetwork> {
  let handlers: Handlers | undefined;
  const server = tls.createServer({
    knows: (key) => handlers?.knows(key) ?? false,
    answer: (key, request) => handlers?.answer(key, request) ?? { leaseMs: 0 },
  });
  // The others know only the last port until the coordinator tells them, and it may be down.
  const file = join(dataDir, 'peer-port');
  const last = Number(readText(file)) || DEFAULT_PEER_PORT;
  const port = await listenOnFirstFree(server, chosen === undefined ? [last, 0] : [chosen]);
  attempt(logger, 'record the peer port', () => replaceFile(file, `${port}\n`));
  server.on('error', (error) => logger.error({ port, reason: messageOf(error) }, 'cannot listen for other agents'));

  let boundTo: string | undefined = LOOPBACK;
  return {
    port: { port, key: tls.publicKey },
    serve(address, given) {
      handlers = given;
      const wanted = isLoopback(address) || address === '' ? (isIP(address) ? address : LOOPBACK) : undefined;
      if (wanted === boundTo && server.listening) return;
      boundTo = wanted;
      server.close().listen(port, wanted);
    },
    ask: (witness, request, done) => tls.ask(witness, request, done),
  };
}

/** Several agents may share a machine. */
async function listenOnFirstFree(server: Server, [port, ...others]: number[]): Promise<number> {
  try {
    await once(server.listen(port, LOOPBACK), 'listening');
    return (server.address() as AddressInfo).port;
  } catch (cause) {
    if (codeOf(cause) === 'EADDRINUSE' && others.length > 0) return listenOnFirstFree(server, others);
    throw new MusterError('unavailable', `cannot listen for other agents on port ${port}: ${messageOf(cause)}`, {
      cause,
    });
  }
}
