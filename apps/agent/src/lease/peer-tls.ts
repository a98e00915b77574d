// Agents talk TLS with a pre-shared key. Each pair derives its own from their X25519 keys, whose public halves the
// coordinator passes on, so a handshake proves both ends and no secret ever travels.
import { createPrivateKey, createPublicKey, diffieHellman, hkdfSync, type KeyObject } from 'node:crypto';
import { connect, createServer, type Server, type TLSSocket } from 'node:tls';
import {
  parseJson,
  quietly,
  type VouchAnswer,
  vouchAnswerSchema,
  type VouchRequest,
  vouchRequestSchema,
  type Witness,
} from '@muster/model';
import type { PeerNetwork } from '@muster/supervisor';

/** TLS 1.3 would let a server show a certificate in place of the key. */
const ONLY_BY_KEY = { ciphers: 'ECDHE-PSK-CHACHA20-POLY1305', minVersion: 'TLSv1.2', maxVersion: 'TLSv1.2' } as const;
/** What precedes the 32 bytes of an X25519 key in PKCS #8. */
const PKCS8_HEADER = Buffer.from('302e020100300506032b656e04220420', 'hex');
const EXCHANGE_MS = 3000;
const LONGEST_LINE = 1024;
const MOST_CONNECTIONS = 512;

export type Handlers = Parameters<PeerNetwork['serve']>[1];

export class PeerTls {
  readonly publicKey: string;
  readonly #privateKey: KeyObject;

  /** `secret` is the host's credential, of which the coordinator stores only a hash. */
  constructor(secret: string) {
    const key = Buffer.concat([PKCS8_HEADER, derive(secret, 'muster peer key')]);
    this.#privateKey = createPrivateKey({ key, format: 'der', type: 'pkcs8' });
    this.publicKey = createPublicKey(this.#privateKey).export({ format: 'jwk' }).x ?? '';
  }

  createServer(handlers: Handlers): Server {
    const keys = new WeakMap<TLSSocket, string>();
    const pskCallback = (socket: TLSSocket, key: string): Buffer | null => {
      keys.set(socket, key);
      return (handlers.knows(key) && quietly(() => this.#sharedWith(key))) || null;
    };
    const server = createServer({ ...ONLY_BY_KEY, pskCallback, handshakeTimeout: EXCHANGE_MS }, (socket) =>
      readLine(socket, (json) => {
        const request = vouchRequestSchema.safeParse(json).data;
        if (request) socket.end(`${JSON.stringify(handlers.answer(keys.get(socket) ?? '', request))}\n`);
        else socket.destroy();
      }),
    );
    server.maxConnections = MOST_CONNECTIONS;
    return server.on('tlsClientError', (_error, socket) => socket.destroy());
  }

  ask({ address, port, key }: Witness, request: VouchRequest, done: (answer: VouchAnswer | null) => void): void {
    const psk = quietly(() => this.#sharedWith(key));
    const socket = connect({
      ...ONLY_BY_KEY,
      host: address,
      port,
      pskCallback: () => (psk ? { identity: this.publicKey, psk } : null),
      checkServerIdentity: () => undefined,
    });
    socket.write(`${JSON.stringify(request)}\n`);
    readLine(socket, (json) => {
      socket.destroy();
      done(vouchAnswerSchema.safeParse(json).data ?? null);
    });
  }

  #sharedWith(x: string): Buffer {
    const publicKey = createPublicKey({ key: { kty: 'OKP', crv: 'X25519', x }, format: 'jwk' });
    return derive(diffieHellman({ privateKey: this.#privateKey, publicKey }), 'muster peer connection');
  }
}

function derive(secret: string | Buffer, purpose: string): Buffer {
  return Buffer.from(hkdfSync('sha256', secret, '', purpose, 32));
}

/** Calls back once: with the first line as JSON, or with undefined if none came in time. */
function readLine(socket: TLSSocket, done: (json: unknown) => void): void {
  let text: string | null = '';
  const finish = (line: string | null): void => {
    if (text === null) return;
    text = null;
    done(parseJson(line));
  };
  const deadline = setTimeout(() => socket.destroy(), EXCHANGE_MS);
  socket.on('error', () => socket.destroy());
  socket.on('close', () => {
    clearTimeout(deadline);
    finish(null);
  });
  socket.setEncoding('utf8').on('data', (chunk: string) => {
    if (text === null) return;
    text += chunk;
    if (text.includes('\n') || text.length > LONGEST_LINE) finish(text);
  });
}
