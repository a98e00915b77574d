import type { HostRecord } from '@muster/fleet';
import { amountOf, reservedBy, sum } from '@muster/model';
import type { Context } from '../context.ts';
import { ownerUidOf, type PodGroup } from '../objects.ts';
import { hasTerminated } from '../pod-status.ts';

/** By default Volcano admits groups to this much more than the cluster has. */
const OVERCOMMIT = 0.2;

const phaseOf = ({ status }: PodGroup): string | undefined => status?.phase;

/** Why Volcano might not admit a group to chips that were freed for it: it has promised them to groups that wait. */
export function whyOvercommitted(
  { podGroups, nodes, pods }: Context,
  host: HostRecord,
  chips: number,
): string | undefined {
  const resource = host.node?.chipResource;
  if (!resource || chips === 0) return undefined;
  const waiting = podGroups.where(phaseOf, 'Inqueue').filter((group) => ownerUidOf(group) === undefined);
  const setAside = sum(waiting.map(({ spec }) => amountOf(spec.minResources?.[resource])));
  if (setAside === 0) return undefined;
  const total = sum([...nodes.values()].map(({ status }) => amountOf(status?.allocatable?.[resource])));
  const used = sum(
    [...pods.values()].map((pod) => (pod.spec?.nodeName && !hasTerminated(pod) ? reservedBy(pod.spec, resource) : 0)),
  );
  if (setAside <= total * OVERCOMMIT + Math.max(total - used - chips, 0)) return undefined;
  return `nobody gives way to it for now, as Volcano has set ${setAside} ${resource} aside for groups that are Inqueue`;
}
