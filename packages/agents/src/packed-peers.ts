import { brotliCompressSync, constants } from 'node:zlib';
import { type CoordinatorMessageOf, type JobPeers, type PeerColumns, PROTOCOL_VERSION as v } from '@muster/model';

/** Every rank is sent every rank's address. From here on that is worth packing, once for all of them. */
export const FEWEST_PACKED_PEERS = 64;
const QUALITY = 5;

export function packPeers({ peers, ...job }: JobPeers): CoordinatorMessageOf<'peers'> {
  const columns: PeerColumns = {
    ...job,
    ranks: peers.map(({ rank }) => rank),
    hosts: peers.map(({ host }) => host),
    addresses: peers.map(({ address }) => address),
    ports: peers.map(({ port }) => port),
  };
  const packed = brotliCompressSync(JSON.stringify(columns), { params: { [constants.BROTLI_PARAM_QUALITY]: QUALITY } });
  return { v, type: 'peers', packed: packed.toString('base64') };
}
