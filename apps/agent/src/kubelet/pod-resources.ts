// The kubelet's pod-resources API: two gRPC calls, of whose answers only these fields are read.
import { type ClientHttp2Session, connect, type IncomingHttpHeaders } from 'node:http2';
import { createConnection } from 'node:net';
import protobuf from 'protobufjs/light.js';

const TIMEOUT_MS = 5000;
/** Before each message: whether it is compressed, and its length. */
const PREFIX_BYTES = 5;
const MOST_BYTES = 16 * 1024 * 1024;

export interface Devices {
  resource: string;
  ids: string[];
}

export interface PodResources {
  name: string;
  namespace: string;
  containers: { devices: Devices[]; claims: { devices: { driver: string; name: string }[] }[] }[];
}

const text = (id: number): protobuf.IField => ({ id, type: 'string' });
const list = (id: number, type: string): protobuf.IField => ({ id, type, rule: 'repeated' });
const MESSAGES = protobuf.Root.fromJSON({
  nested: {
    List: { fields: { pods: list(1, 'Pod') } },
    GetAllocatableResources: { fields: { devices: list(1, 'Devices') } },
    Pod: { fields: { name: text(1), namespace: text(2), containers: list(3, 'Container') } },
    Container: { fields: { devices: list(2, 'Devices'), claims: list(5, 'Claim') } },
    Devices: { fields: { resource: text(1), ids: list(2, 'string') } },
    Claim: { fields: { devices: list(4, 'ClaimedDevice') } },
    ClaimedDevice: { fields: { driver: text(2), name: text(4) } },
  },
});

/** One connection. After a call has failed for want of it, make another. */
export class PodResourcesClient {
  readonly #session: ClientHttp2Session;

  constructor(socket: string) {
    this.#session = connect('http://localhost', { createConnection: () => createConnection(socket) });
    // The calls fail with it too.
    this.#session.on('error', () => {});
  }

  async pods(): Promise<PodResources[]> {
    return (await this.#call<{ pods: PodResources[] }>('List')).pods;
  }

  /** The devices that their plugins call healthy. */
  async allocatable(): Promise<Devices[]> {
    return (await this.#call<{ devices: Devices[] }>('GetAllocatableResources')).devices;
  }

  close(): void {
    this.#session.destroy();
  }

  async #call<Answer>(method: string): Promise<Answer> {
    const path = `/v1.PodResourcesLister/${method}`;
    const headers = { ':method': 'POST', ':path': path, 'content-type': 'application/grpc', te: 'trailers' };
    const stream = this.#session.request(headers);
    const timer = setTimeout(() => stream.destroy(new Error(`no answer within ${TIMEOUT_MS / 1000} s`)), TIMEOUT_MS);
    // A call that is refused at once has its status in the first headers.
    const outcome: IncomingHttpHeaders = {};
    for (const event of ['response', 'trailers']) stream.on(event, (more: object) => Object.assign(outcome, more));
    stream.end(Buffer.alloc(PREFIX_BYTES));
    const chunks: Buffer[] = [];
    let bytes = 0;
    try {
      for await (const chunk of stream as AsyncIterable<Buffer>) {
        chunks.push(chunk);
        if ((bytes += chunk.length) > MOST_BYTES) throw new Error('its answer is too large');
      }
    } finally {
      clearTimeout(timer);
    }
    if (outcome['grpc-status'] !== '0')
      throw new Error(`${method} failed: ${String(outcome['grpc-message'] ?? 'the connection was lost')}`);
    const type = MESSAGES.lookupType(method);
    const message = type.decode(Buffer.concat(chunks).subarray(PREFIX_BYTES));
    return type.toObject(message, { defaults: true, arrays: true }) as Answer;
  }
}
