import { hostFactsSchema } from '@muster/model';
import { expect, test } from 'vitest';
import { locate, networkReader } from './network.ts';

const carrying = (...addresses: string[]) => addresses.map((address) => ({ address, internal: false }));
const INTERFACES = {
  lo: ['127.0.0.1', '192.0.2.200'].map((address) => ({ address, internal: true })),
  eth0: carrying('192.0.2.7', 'fe80::7'),
  ib0: carrying('198.51.100.7', '2001:db8::7'),
};

test.each([
  ['its end of the connection', undefined, [], 'eth0'],
  ['an address on another network', '198.51.100.7', [], 'ib0'],
  ['an IPv6 address, however it is spelled', '2001:DB8:0::7', [], 'ib0'],
  ['a name', 'gpu-7', ['127.0.1.1', '198.51.100.7'], 'ib0'],
  ['a name that is loopback only here', 'gpu-7', ['127.0.1.1'], undefined],
  ['an address behind NAT', '203.0.113.7', [], undefined],
  ['any loopback address', '127.0.0.9', [], 'lo'],
])('finds the interface of %s', (_, given, resolved, name) => {
  expect(locate(INTERFACES, { given, resolved, local: '192.0.2.7' })).toEqual({
    address: given ?? '192.0.2.7',
    interface: name,
  });
});

test('a host that joined by loopback offers its other addresses', () => {
  expect(locate(INTERFACES, { given: undefined, resolved: [], local: '127.0.0.1' }).otherAddresses).toEqual([
    { address: '192.0.2.200' },
    { address: '192.0.2.7', interface: 'eth0' },
    { address: '198.51.100.7', interface: 'ib0' },
    { address: '2001:db8::7', interface: 'ib0' },
  ]);
});

test("this machine's facts are ones that the coordinator accepts", async () => {
  const facts = (await networkReader())('127.0.0.1', '127.0.0.1');
  expect(hostFactsSchema.partial().parse(facts)).toMatchObject({
    interface: 'lo',
    loopbackId: expect.stringContaining('net:['),
    coordinatorAddress: '127.0.0.1',
  });
});
