// Where other hosts reach this one, and through which interface.
import { lookup } from 'node:dns/promises';
import { readlinkSync } from 'node:fs';
import { isIP, SocketAddress } from 'node:net';
import { type NetworkInterfaceInfo, networkInterfaces } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { hostFactsSchema, isLoopback, limits, type NetworkFacts, quietly } from '@muster/model';
import { readBootId } from './process/process-table.ts';

/** A resolver that is down must not keep the agent from its pods. */
const LOOKUP_MS = 2000;

type Interfaces = NodeJS.Dict<Pick<NetworkInterfaceInfo, 'address' | 'internal'>[]>;

/** `given` is the operator's word on the address. Without it, the host has that of its end of the connection. */
export async function networkReader(given?: string): Promise<(local: string, remote?: string) => NetworkFacts> {
  const resolved = given === undefined || isIP(given) ? [] : await resolve(given);
  // A sandbox may hide these, and the host then goes without them.
  const loopbackId = quietly(() => `${readBootId()} ${readlinkSync('/proc/self/ns/net')}`);
  return (local, remote) => ({
    ...locate(quietly(networkInterfaces) ?? {}, { given, resolved, local }),
    loopbackId,
    coordinatorAddress: hostFactsSchema.shape.coordinatorAddress.safeParse(remote).data,
  });
}

export function locate(
  interfaces: Interfaces,
  { given, resolved, local }: { given: string | undefined; resolved: readonly string[]; local: string },
): NetworkFacts {
  const address = given ?? local;
  const carried = Object.entries(interfaces).flatMap(([name, entries = []]) =>
    entries.map((entry) => ({ ...entry, interface: name })),
  );
  if (isLoopback(address)) {
    // A routed address may sit on the loopback interface, but a library that was sent there would take 127.0.0.1.
    const others = carried
      .filter((each) => !isLoopback(each.address) && !/^fe80:/i.test(each.address))
      .slice(0, limits.addressesPerHost)
      .map((each) => ({ address: each.address, interface: each.internal ? undefined : each.interface }));
    const loopback = carried.find(({ internal }) => internal)?.interface;
    return { address, interface: loopback, otherAddresses: given === undefined ? others : undefined };
  }
  // Debian resolves a machine's own name to 127.0.1.1, which is not where the others find it.
  const wanted = (isIP(address) ? [address] : resolved).filter((each) => !isLoopback(each)).map(canonical);
  const [carrier] = wanted.flatMap((each) => carried.filter((entry) => !entry.internal && entry.address === each));
  return { address, interface: carrier?.interface };
}

function canonical(address: string): string {
  return isIP(address) === 6
    ? new SocketAddress({ address: address.replace(/%.*/, ''), family: 'ipv6' }).address
    : address;
}

async function resolve(name: string): Promise<string[]> {
  const found = await Promise.race([lookup(name, { all: true }).catch(() => []), sleep(LOOKUP_MS, [], { ref: false })]);
  return found.map(({ address }) => address);
}
