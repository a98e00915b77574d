// The manual provider's pool: hosts that have joined, and take work only while they are lent.
import { count, LENT_BY_LABEL, type ManualHosts } from '@muster/model';
import type { FleetView } from '../fleet.ts';
import { isOffered } from '../records/chips.ts';
import { type HostRecord, labelKey, labelsOf } from '../records/hosts.ts';
import { AWAITING_LOAN, runtimeOf, whyUnschedulable } from '../runtimes.ts';

/** The hosts that could be lent now, in the order to take them. Those asked for by name come all or none. */
export interface Supply {
  readonly hosts: readonly HostRecord[];
  readonly obstacle?: string;
}

export function supplyOf(fleet: FleetView, wanted: Partial<ManualHosts> = {}): Supply {
  const pool = fleet.hostsByLabel.get(labelKey(LENT_BY_LABEL, 'manual'));
  if (wanted.hosts === undefined) {
    const free = pool.filter((host) => whyNotLendable(fleet, host, wanted) === null);
    return { hosts: free.sort((a, b) => a.id.length - b.id.length || (a.id < b.id ? -1 : 1)) };
  }
  const hosts: HostRecord[] = [];
  for (const name of wanted.hosts) {
    const host = pool.find(({ id }) => id === name) ?? pool.find(({ facts }) => facts.address === name);
    if (!host) return { hosts: [], obstacle: `host ${name} is not in the pool` };
    const why = hosts.includes(host) ? 'named twice' : whyNotLendable(fleet, host, wanted);
    if (why !== null) return { hosts: [], obstacle: `host ${name} is ${why}` };
    hosts.push(host);
  }
  return { hosts };
}

/** Why there is not enough for one more loan of that size, after `loansAhead` of them. */
export function shortageOf({ hosts, obstacle }: Supply, size: number, loansAhead = 0): string | undefined {
  const left = Math.max(hosts.length - loansAhead * size, 0);
  return left >= size ? undefined : (obstacle ?? `Need ${count(size, 'host')} but only ${left} available`);
}

/** Worded to follow "is". A host that came back sick, or with a pod that has not ended, is not lent until that passes. */
function whyNotLendable(
  fleet: FleetView,
  host: HostRecord,
  { chipsPerHost = 0, hostSelector = {} }: Partial<ManualHosts>,
): string | null {
  const borrower = fleet.loansByHost.get(host.id)[0] ?? host.slice;
  if (borrower) return `already allocated to ${borrower.id}`;
  const closed = whyUnschedulable(host);
  if (closed !== AWAITING_LOAN) return closed;
  if (runtimeOf(host) !== 'process') return 'on Kubernetes';
  if (fleet.holdersByHost.has(host.id)) return 'still running a pod';
  if (!host.chips.every(isOffered)) return 'held out for a chip that takes no work';
  if (host.chips.length < chipsPerHost) return `short of ${count(chipsPerHost, 'chip')}`;
  const labels = labelsOf(host);
  return Object.entries(hostSelector).every(([name, value]) => labels[name] === value) ? null : 'not selected';
}
