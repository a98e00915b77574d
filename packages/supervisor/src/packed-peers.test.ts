import { brotliCompressSync, constants } from 'node:zlib';
import { limits, MusterError, type Peer } from '@muster/model';
import fc from 'fast-check';
import { expect, it } from 'vitest';
import { anyText, damagedData, forAll, valueOrRefusal } from '../../../test/support/properties.mjs';
import { unpackPeers } from './packed-peers.ts';

const jobUid = '0123456789abcdef';
const FAST = { params: { [constants.BROTLI_PARAM_QUALITY]: 0 } };
const unpack = (columns: unknown) =>
  unpackPeers({ v: 1, type: 'peers', packed: brotliCompressSync(JSON.stringify(columns), FAST).toString('base64') });
const columnsOf = (peers: Peer[]) => ({
  jobUid,
  ranks: peers.map(({ rank }) => rank),
  hosts: peers.map(({ host }) => host),
  addresses: peers.map(({ address }) => address),
  ports: peers.map(({ port }) => port),
});
const peer = fc.record({ rank: fc.nat(), host: anyText, address: fc.ipV6(), port: fc.nat(65_535) });

it('gives back any peers, with their rank table', () => {
  forAll(fc.array(peer), anyText, (peers, rankTable) =>
    expect(unpack({ ...columnsOf(peers), rankTable })).toEqual({ jobUid, peers, rankTable }),
  );
});

it('refuses damaged columns, or makes up no part of a peer', () => {
  const sound = columnsOf([0, 1].map((rank) => ({ rank, host: 'npu', address: '10.0.0.1', port: 20_000 })));
  forAll(damagedData(sound), (columns) => {
    const unpacked = valueOrRefusal(MusterError, () => unpack(columns));
    const repacked = unpacked && { ...columnsOf(unpacked.peers), jobUid: unpacked.jobUid };
    expect({ columns }).toMatchObject(repacked ? { columns: repacked } : {});
  });
});

it('refuses what would unpack to more than a frame', () => {
  const rankTable = 'x'.repeat(limits.coordinatorFrameBytes);
  expect(() => unpack({ ...columnsOf([]), rankTable })).toThrow('larger than');
});
