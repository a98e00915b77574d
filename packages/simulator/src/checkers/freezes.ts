import { quorumOf } from '@muster/model';
import type { Checker } from './checker.ts';
import { promisedLeaseMs } from './leases.ts';

/** How long before its answer a witness may have been asked. */
const LONGEST_EXCHANGE_SHARE = 0.625;

/** No pod is frozen unless its agent was down or stalled, or had asked its witnesses and too few had vouched. */
export const checkFreezes: Checker = (world, fail) => {
  const { clock } = world;
  const leaseMs = promisedLeaseMs(world.settings);
  const askedAt = new Map<string, number>();
  const vouchedAt = new Map<string, Map<string, number>>();
  /** When its agent was last down, stalled, or between two terms. */
  const unsettledAt = new Map<string, number>();
  const terms = new Map<string, { id: string; witnesses: unknown[] } | null>();

  function check(name: string, host: string): void {
    const term = terms.get(host);
    const isRecent = (at = -Infinity, withinMs = leaseMs): boolean => clock.now() - at <= withinMs;
    if (!term || isRecent(unsettledAt.get(host), 2 * leaseMs)) return;
    const freshMs = leaseMs * (1 - LONGEST_EXCHANGE_SHARE);
    const vouching = [...(vouchedAt.get(host)?.values() ?? [])].filter((at) => isRecent(at, freshMs)).length;
    if (vouching >= quorumOf(term.witnesses.length)) fail(`${name} was frozen though ${vouching} witnesses vouched`);
    else if (term.witnesses.some(Boolean) && !isRecent(askedAt.get(host)))
      fail(`${name} was frozen with no witness asked`);
  }

  return {
    observe(event) {
      if (event.type === 'witnessAsked') askedAt.set(event.host, clock.now());
      if (event.type === 'witnessVouched')
        vouchedAt.set(
          event.host,
          (vouchedAt.get(event.host) ?? new Map<string, number>()).set(event.witness, clock.now()),
        );
      if (event.type === 'delivered' && event.message.type === 'lease') {
        if (terms.get(event.host)?.id !== event.message.term?.id) unsettledAt.set(event.host, clock.now());
        terms.set(event.host, event.message.term);
      }
      if (event.type === 'processFrozen') check(event.process.name, event.process.host);
    },
    afterStep() {
      for (const { name, agent } of world.machines) if (!agent || agent.stalled) unsettledAt.set(name, clock.now());
    },
  };
};
