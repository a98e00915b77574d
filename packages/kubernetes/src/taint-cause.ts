// Whether other schedulers must be kept off a node.
import type { V1Node } from '@kubernetes/client-node';
import {
  type ChipRecord,
  type FleetView,
  type HostRecord,
  isOnlyPartitioned,
  isSubHealthy,
  openIncident,
  withoutSparedParts,
} from '@muster/fleet';
import { amountOf } from '@muster/model';
import { chipResourceOf } from './chips.ts';

/** The taint's value. */
export type TaintCause = 'Unhealthy' | 'Cordoned' | 'Repairing' | 'SubHealthy' | 'Quarantined' | 'Degraded';

/** These move no work, so the breaker never judges them. */
export function isPrecaution(cause: string | undefined): boolean {
  return cause === 'Quarantined' || cause === 'Degraded';
}

/** How many nodes may be tainted as a precaution. More than that have a cause in common. */
export function precautionsAllowed({ hosts: { size } }: FleetView): number {
  return Math.max(Math.min(Math.max(Math.ceil(size / 10), 2), size - 1), 1);
}

export function taintCauseOf(fleet: FleetView, host: HostRecord, node: V1Node): TaintCause | undefined {
  const { conditions, chips } = withoutSparedParts(host);
  const resource = chipResourceOf(host, node) ?? '';
  // Its driver and its device plugin may need new pods to come back, and they know nothing of the taint.
  if (hasWithdrawnAll(node, resource)) return undefined;
  const withheld = withheldByPlugin(host, node, resource);
  const allocatable = host.node?.allocatable;
  // Without the kubelet's listing, the Node says only how many are withheld. That cannot be a chip that is bad by Muster's word alone.
  const mayBeGiven = (bad: ChipRecord[]): boolean =>
    allocatable
      ? bad.some(({ id }) => allocatable.includes(id))
      : bad.length > withheld || bad.some(({ drill }) => drill !== null);
  const failed = chips.filter(({ health }) => health === 'Unhealthy');

  const hasFailed = conditions.some(({ severity }) => severity === 'Failed') || host.nodeStatus?.switchFailed;
  if (hasFailed || host.slice?.fault || mayBeGiven(failed)) return 'Unhealthy';
  if ([host, ...host.chips].some(({ cordon }) => cordon?.queued === false)) return 'Cordoned';
  if (host.task || chips.some(({ unproven }) => unproven)) return 'Repairing';
  if (isSubHealthy(host) && isBeingLeft(fleet, host)) return 'SubHealthy';
  if (host.quarantine) return 'Quarantined';
  const failsCheck = conditions.some(({ severity, blameless }) => severity === 'Degraded' && !blameless);
  return failsCheck || mayBeGiven([...failed, ...chips.filter(isDegraded)]) ? 'Degraded' : undefined;
}

/** Neither a split by MIG nor someone's process on it is a fault of the chip. */
function isDegraded(chip: ChipRecord): boolean {
  const { health, faults, pluginFaults, latch, drill } = chip;
  const hasFault = faults.some(({ clearedAt }) => clearedAt === null) || Boolean(pluginFaults ?? latch ?? drill);
  return health === 'Degraded' && hasFault && !isOnlyPartitioned(chip);
}

/** Under whichever of the vendor's names they were offered, as MIG has its own. */
function hasWithdrawnAll({ status }: V1Node, resource: string): boolean {
  const [vendor] = resource.split('/');
  const names = Object.keys(status?.capacity ?? {}).filter((name) => name.startsWith(`${vendor}/`));
  return names.length > 0 && names.every((name) => amountOf(status?.allocatable?.[name]) === 0);
}

function withheldByPlugin({ chips }: HostRecord, { status }: V1Node, resource: string): number {
  const capacity = amountOf(status?.capacity?.[resource]);
  const present = chips.filter((chip) => chip.present).length;
  // A plugin that starts after a chip has vanished never lists it.
  const unlisted = capacity === present ? chips.length - present : 0;
  // With time-slicing, each chip is offered several times.
  const shares = Math.max(Math.ceil(capacity / Math.max(chips.length, 1)), 1);
  return unlisted + Math.floor((capacity - amountOf(status?.allocatable?.[resource])) / shares);
}

/** A sub-healthy node is fit for others, but not for the replacements of the pods that are moving off it. */
function isBeingLeft(fleet: FleetView, { id }: HostRecord): boolean {
  return fleet.foreignPodsByHost
    .get(id)
    .some(({ owner }) =>
      openIncident(fleet, owner.uid)?.faults.some(({ host, reason }) => host === id && reason === 'SubHealthFault'),
    );
}
