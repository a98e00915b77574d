// Other people's groups that wait in Volcano, and may get what Muster frees for a job of its own.
import { possibleVictims } from '@muster/allocator';
import type { Admission, HostRecord, JobRecord } from '@muster/fleet';
import { amountOf, reservedBy, sum } from '@muster/model';
import type { Context } from '../context.ts';
import { keyOf, ownerUidOf, type PodGroup } from '../objects.ts';
import { groupKeyOf } from '../pod-groups.ts';
import { hasTerminated } from '../pod-status.ts';
import { DEFAULT_QUEUE } from './applicants.ts';
import type { Limits } from './limits.ts';

/** By default Volcano admits groups to this much more than the cluster has. */
const OVERCOMMIT = 0.2;

/** Why the job might not get chips that were freed for it. Nothing holds them for it while its victims end. */
export function overcommitDoubt(
  { engine: { fleet }, podGroups, nodes, pods, clock }: Context,
  limits: Limits,
  { job, host, chips }: { job: JobRecord; host: HostRecord; chips: number },
): Pick<Admission, 'doubt' | 'contested'> | undefined {
  const resource = host.node?.chipResource;
  if (!resource || chips === 0) return undefined;
  const minimumOf = ({ spec }: PodGroup): number => amountOf(spec.minResources?.[resource]);
  // A vcjob whose containers state only limits has no chips in its minimum.
  const needOf = (group: PodGroup): number => {
    const members = pods.where(groupKeyOf, keyOf(group.metadata));
    const unbound = sum(members.map(({ spec }) => (spec && !spec.nodeName ? reservedBy(spec, resource) : 0)));
    const hasStarted = !['Pending', 'Inqueue'].includes(group.status?.phase ?? 'Pending');
    return Math.max(unbound, hasStarted ? 0 : minimumOf(group));
  };
  const waiting = [...podGroups.values()].filter((group) => ownerUidOf(group) === undefined && needOf(group) > 0);
  if (waiting.length === 0) return undefined;

  const total = sum([...nodes.values()].map(({ status }) => amountOf(status?.allocatable?.[resource])));
  const used = sum(
    [...pods.values()].map((pod) => (pod.spec?.nodeName && !hasTerminated(pod) ? reservedBy(pod.spec, resource) : 0)),
  );
  const setAside = sum(waiting.filter(({ status }) => status?.phase === 'Inqueue').map(minimumOf));
  if (setAside > total * OVERCOMMIT + Math.max(total - used - chips, 0))
    return {
      doubt: `nobody gives way to it for now, as Volcano has set ${setAside} ${resource} aside for groups that are Inqueue`,
    };

  const victims = possibleVictims({ fleet, now: clock.now() }, job).flatMap((victim) => victim.pods);
  const leaving = new Set(
    [...victims, ...fleet.spares()].filter((pod) => fleet.hosts.get(pod.host)?.node?.chipResource === resource),
  );
  const fitsQueue = (group: PodGroup): boolean => {
    const { queue = DEFAULT_QUEUE } = group.spec;
    return (
      limits.whyClosed(queue) === undefined &&
      limits.ofQueue(queue).every((limit) => {
        const staying = limit.uses().filter(({ pod, isSetAside }) => (pod ? !leaving.has(pod) : !isSetAside));
        const held = sum(staying.map(({ spec }) => reservedBy(spec, resource)));
        return limit.hard[resource] === undefined || held + needOf(group) <= amountOf(limit.hard[resource]);
      })
    );
  };
  const room = total - used + sum([...leaving].map((pod) => pod.chips.length));
  let taken = 0;
  for (const group of waiting.filter(fitsQueue)) if (taken + needOf(group) <= room) taken += needOf(group);
  if (taken === 0 || taken + chips <= room) return undefined;
  const doubt = `no job gives way to it for now, as Volcano would first give ${taken} ${resource} to groups that wait, which leaves too few`;
  return { doubt, contested: true };
}
