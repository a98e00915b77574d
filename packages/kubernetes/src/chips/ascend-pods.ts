// Muster's pods on Ascend nodes, whose scheduler may overwrite the chips that Muster named.
import type { V1Pod } from '@kubernetes/client-node';
import type { Roster } from '@muster/agents';
import { type HostRecord, isCurrent, jobOfRank, type PodRecord } from '@muster/fleet';
import { ASCEND_REAL, ascendRealAnnotations, isAscend, ownChipsOf } from '../chips.ts';
import type { Context } from '../context.ts';
import { chipsKeyOf } from '../job-layout.ts';
import { podIdOf } from '../objects.ts';
import { hasTerminated, standsFor } from '../pod-status.ts';
import { DEFAULT_SCHEDULER, type Scheduler, schedulerOf } from '../scheduler-choice.ts';

/** Whether it is sure to. Any scheduler but Kubernetes' own may have Ascend's plugin built in. */
export function getsChosenChips(where: {
  pod: PodRecord;
  host: HostRecord;
  scheduler: Scheduler;
  volcanoPicksChips: boolean;
}): boolean {
  const { pod, host, scheduler, volcanoPicksChips } = where;
  if (pod.chips.length === host.chips.length) return true;
  return isAscend(host.node?.chipResource) && scheduler.name === DEFAULT_SCHEDULER && !volcanoPicksChips;
}

function mayBeOverruled(context: Context, pod: PodRecord): boolean {
  const { engine, volcanoPicksChips } = context;
  const [host, job] = [engine.fleet.hosts.get(pod.host), jobOfRank(engine.fleet, pod)];
  if (!host || !job || pod.chips.length === 0 || !isAscend(host.node?.chipResource)) return false;
  return !getsChosenChips({ pod, host, scheduler: schedulerOf(context, job.spec.template, job), volcanoPicksChips });
}

function hasStarted({ state }: PodRecord): boolean {
  return state === 'running' || state === 'ended';
}

/** Of a rank: its job's rank table may be waiting for it to be bound. */
export function holdsUpRankTable(context: Context, pod: PodRecord): boolean {
  return !hasStarted(pod) && mayBeOverruled(context, pod);
}

export function knowsItsChips(context: Context, pod: PodRecord): boolean {
  return !holdsUpRankTable(context, pod) || hasItsChips(context, pod);
}

/** Each rank's `$MUSTER_CHIPS`. None that has yet to start gets its own until the rank table can be right. */
export function chipsEntriesOf(context: Context, { pods }: Roster): Record<string, string> {
  const areKnown = pods.every((pod) => !isCurrent(pod) || knowsItsChips(context, pod));
  const isDue = (pod: PodRecord): boolean => hasStarted(pod) || (areKnown && isCurrent(pod));
  const waitsForEntry = (pod: PodRecord): boolean =>
    objectOf(context, pod)?.spec?.volumes?.some(({ configMap }) =>
      configMap?.items?.some(({ key }) => key === chipsKeyOf(pod)),
    ) ?? false;
  return Object.fromEntries(
    pods.filter((pod) => isDue(pod) && waitsForEntry(pod)).map((pod) => [chipsKeyOf(pod), pod.chips.join(',')]),
  );
}

function objectOf({ pods }: Context, pod: PodRecord): V1Pod | undefined {
  return pods.where(podIdOf, pod.id).find((object) => standsFor(object, pod));
}

/** Whether the pod is bound, and its record has the chips that it was bound with. */
function hasItsChips(context: Context, pod: PodRecord): boolean {
  const [host, object] = [context.engine.fleet.hosts.get(pod.host), objectOf(context, pod)];
  const resource = host?.node?.chipResource;
  if (!host || !isAscend(resource) || !object?.spec?.nodeName) return false;
  const real = ownChipsOf(host, object, resource);
  return real.length === pod.chips.length && real.every((id) => pod.chips.includes(id));
}

/** The annotations in which the pod still shows the chips that Muster had chosen; undefined if there are none. */
export function correctionFor(context: Context, pod: PodRecord): V1Pod['metadata'] {
  const [host, object] = [context.engine.fleet.hosts.get(pod.host), objectOf(context, pod)];
  const { namespace, name, uid, annotations: shown } = object?.metadata ?? {};
  if (!host || !object || shown?.[ASCEND_REAL] === undefined || hasTerminated(object) || !hasItsChips(context, pod))
    return undefined;
  const annotations = ascendRealAnnotations(pod, host, host.node?.chipResource ?? '');
  const inOrder = (names = ''): string => names.split(',').sort().join();
  return inOrder(shown[ASCEND_REAL]) === inOrder(annotations[ASCEND_REAL])
    ? undefined
    : { namespace, name, uid, annotations };
}

/** Ascend's scheduler finds a node's busy chips in these, and its plugin leaves alone a pod that has them. */
export async function correctAnnotations(context: Context, id: string): Promise<void> {
  const pod = context.engine.fleet.pods.get(id);
  const metadata = pod && correctionFor(context, pod);
  if (metadata) await context.pods.send('PATCH', metadata, { metadata }, 404);
}
