// Which hosts can reach each other at the addresses that they have.
import { type HostFacts, isLoopback } from '@muster/model';

/** Whether the address leads to whoever dials it, as 0.0.0.0 does too. */
export function isLocalOnly(address: string): boolean {
  return isLoopback(address) || address === '0.0.0.0' || address === '::';
}

/** A host that has not said hello has no address yet. */
export function isRoutable({ address }: HostFacts): boolean {
  return address !== '' && !isLocalOnly(address);
}

/** An agent that cannot name its loopback is taken to have its machine's. */
export function shareLoopback(a: HostFacts, b: HostFacts): boolean {
  return a.bootId === b.bootId && (!a.loopbackId || !b.loopbackId || a.loopbackId === b.loopbackId);
}
