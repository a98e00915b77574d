// How what is seen in the cluster changes the fleet.
import type { V1Pod } from '@kubernetes/client-node';
import { isDeepStrictEqual } from 'node:util';
import { planPodReport } from '@muster/engine';
import {
  type HostRecord,
  isCurrent,
  newPod,
  type Plan,
  type PodRecord,
  put,
  whyCannotRun,
  type World,
} from '@muster/fleet';
import { type PodExit, podIdentitySchema } from '@muster/model';
import { ASCEND_REAL, chipsNamed } from './chips.ts';
import { isTerminating } from './kinds.ts';
import { IDENTITY } from './marks.ts';
import { needsPlaceholder } from './pod-manifest.ts';
import { isPlaceholder, sightingOf } from './pod-status.ts';

/** It has been given a rank, and its placeholder is making way. */
export function isPromoted(pod: PodRecord, object: V1Pod): boolean {
  return isPlaceholder(object) && !needsPlaceholder(pod);
}

export function planSighting(world: World, id: string, object: V1Pod, gone: boolean, readChips: boolean): Plan {
  const { fleet, now } = world;
  const pod = fleet.pods.get(id);
  if (!pod || pod.state === 'ended' || isPromoted(pod, object)) return [];
  const { interference, trouble, ...report } = sightingOf(object, gone);
  // A program that had already exited is judged by its exit.
  const doomed = pod.doomed ?? (pod.stop || pod.exit ? null : (interference ?? null));
  // One that saves its state on SIGTERM and exits 0 has not finished. A late watch shows its deletion and exit at once.
  const exit = doomed !== null && report.exit?.code === 0 ? { ...report.exit, code: null } : report.exit;
  const [reported] = planPodReport(world, pod.host, { id, ...report, exit });
  const uid = object.metadata?.uid ?? '';
  const known = pod.kubernetes?.uid === uid ? pod.kubernetes : undefined;
  const deletedAt = known?.deletedAt ?? (gone || isTerminating(object) ? now : null);
  const chips = readChips && !known?.chipsReadBack ? chipsReadBack(world, pod, object) : undefined;
  const seen: PodRecord = {
    ...(reported?.type === 'write' && reported.table === 'pods' ? (reported.row ?? pod) : pod),
    address: (!object.spec?.hostNetwork && object.status?.podIP) || pod.address,
    chips: chips ?? pod.chips,
    doomed,
    kubernetes: {
      uid,
      placeholder: isPlaceholder(object),
      deletedAt,
      chipsReadBack: known?.chipsReadBack === true || chips !== undefined,
    },
    // While a stop has not been taken, the trouble is with that.
    trouble: pod.stop && deletedAt === null ? pod.trouble : trouble,
  };
  if (isDeepStrictEqual(seen, { trouble: undefined, ...pod })) return [];
  return [put('pods', seen), ...(chips ? planSwaps(world, pod, chips) : [])];
}

function chipsReadBack({ fleet }: World, pod: PodRecord, { metadata }: V1Pod): number[] | undefined {
  const host = fleet.hosts.get(pod.host);
  const chips = host ? chipsNamed(host, metadata?.annotations?.[ASCEND_REAL]) : [];
  return chips.length > 0 && chips.length === pod.chips.length ? chips : undefined;
}

/** The ids of a pod that Volcano has yet to serve only keep its place, so it gives up those that this pod got. */
function planSwaps({ fleet }: World, pod: PodRecord, chips: number[]): Plan {
  const vacated = pod.chips.filter((id) => !chips.includes(id));
  const gained = chips.filter((id) => !pod.chips.includes(id));
  return fleet.holdersByHost
    .get(pod.host)
    .filter((other) => other.id !== pod.id && !other.kubernetes?.chipsReadBack)
    .filter((other) => other.chips.some((id) => gained.includes(id)))
    .map((other) => put('pods', { ...other, chips: other.chips.map((id) => vacated[gained.indexOf(id)] ?? id) }));
}

/** For a pod that is known to have no object, and to have no process. */
export function planEnd(world: World, id: string, cause: PodExit['cause']): Plan {
  const host = world.fleet.pods.get(id)?.host ?? '';
  const exit = { cause, code: null, logTail: '' };
  return planPodReport(world, host, { id, state: 'ended', ready: false, exit });
}

export function planEdit({ fleet }: World, id: string, edit: (pod: PodRecord) => PodRecord): Plan {
  const pod = fleet.pods.get(id);
  const edited = pod && pod.state !== 'ended' && edit(pod);
  return edited && !isDeepStrictEqual(edited, pod) ? [put('pods', edited)] : [];
}

/** For a pod whose object went while nobody was watching. */
export function planDisappearance(world: World, id: string): Plan {
  return planEdit(world, id, (pod) => ({
    ...pod,
    ready: false,
    trouble: undefined,
    doomed: pod.doomed ?? (pod.stop || pod.exit ? null : 'it was deleted in Kubernetes'),
    kubernetes: pod.kubernetes && { ...pod.kubernetes, deletedAt: pod.kubernetes.deletedAt ?? world.now },
  }));
}

/** Has the pods that have yet to reach a node placed again, if it has since been closed to them or their chips taken. */
export function planDisplacement(
  { fleet }: World,
  host: HostRecord,
  isBound: (pod: PodRecord) => boolean,
  checkChips: boolean,
): Plan {
  return fleet.holdersByHost.get(host.id).flatMap((pod) => {
    const template = (fleet.jobs.get(pod.owner.uid) ?? fleet.pools.get(pod.owner.uid))?.spec.template;
    // The news that a pod exists is stored a little later, so even a pending one may be running.
    const isOnItsWay = (pod.state === 'pending' || pod.state === 'starting') && !isBound(pod);
    if (!template || !isOnItsWay || !isCurrent(pod) || pod.doomed !== null) return [];
    const lostChip = checkChips && pod.chips.some((id) => host.node?.taken.chips.includes(id));
    const obstacle =
      host.node?.problem ?? whyCannotRun(host, template) ?? (lostChip && 'short of the chips, which another pod took');
    return obstacle ? [put('pods', { ...pod, doomed: `before it started, ${host.id} was found ${obstacle}` })] : [];
  });
}

/** A pod that Muster made and the database does not know, as after a restore. */
export function planStray({ fleet, now }: World, id: string, hostName: string, object: V1Pod): Plan {
  const host = fleet.hosts.get(hostName);
  const identity = podIdentitySchema.parse(JSON.parse(object.metadata?.annotations?.[IDENTITY] ?? 'null'));
  if (!host || fleet.pods.get(id) || identity.id !== id || identity.namespace !== object.metadata?.namespace) return [];
  const placement = 'found in Kubernetes, though the database did not know it; delete it to end it';
  const uid = object.metadata.uid ?? '';
  const kubernetes = { uid, placeholder: isPlaceholder(object), deletedAt: null, chipsReadBack: false };
  const fields = { host: host.id, address: host.facts.address, createdAt: now, placement };
  return [put('pods', newPod(identity, { ...fields, state: 'starting', stray: true, kubernetes }))];
}
