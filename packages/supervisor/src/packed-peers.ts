import { brotliDecompressSync } from 'node:zlib';
import { type CoordinatorMessageOf, type JobPeers, limits, parse, peerColumnsSchema } from '@muster/model';

/** Throws if the message is malformed. */
export function unpackPeers({ packed }: CoordinatorMessageOf<'peers'>): JobPeers {
  const text = brotliDecompressSync(Buffer.from(packed, 'base64'), { maxOutputLength: limits.coordinatorFrameBytes });
  const { ranks, hosts, addresses, ports, ...job } = parse(peerColumnsSchema, JSON.parse(text.toString()));
  const peers = ranks.map((rank, at) => ({
    rank,
    host: hosts[at] ?? '',
    address: addresses[at] ?? '',
    port: ports[at] ?? 0,
  }));
  return { ...job, peers };
}
