import { isDeepStrictEqual } from 'node:util';
import {
  automationOf,
  isLive,
  isStopping,
  labelKey,
  lookAgain,
  type Plan,
  type PodRecord,
  podsOnSlice,
  put,
  remove,
  type SliceRecord,
  tell,
  vanished,
  warn,
  workersOf,
  type World,
} from '@muster/fleet';
import { SLICE_LABEL } from '@muster/model';
import { afterFailure, afterProgress } from './group.ts';
import { type Failure, judgeSlice } from './judge.ts';
import { deletesAllowed, recent, RETHINK_MS } from './rates.ts';
import { markWorkers } from './workers.ts';

/** Takes one slice from requested to ready, and from failed to gone. */
export function tendSlice(world: World, slice: SliceRecord): Plan {
  if (!isLive(slice) && slice.status?.gone) return (slice.kind === 'hosts' ? giveBack : forget)(world, slice);
  if (!isLive(slice)) return windDown(world, slice);
  const judgement = judgeSlice(world, slice);
  if ('failure' in judgement)
    return automationOf(world).state === 'Paused'
      ? markWorkers(world.fleet, slice)
      : fail(world, slice, judgement.failure);

  const { fleet, now } = world;
  const { deadline } = judgement;
  const next = withNamespaces(world, judgement.slice);
  const plan = markWorkers(fleet, next);
  if (deadline !== undefined) plan.push(lookAgain(slice.id, deadline));
  if (isDeepStrictEqual(next, slice)) return plan;
  if (next.state !== slice.state)
    plan.push(tell(subjectOf(slice), eventOf(next), next.reason || `ready in ${slice.zone}`));
  const group = fleet.scaleGroups.get(slice.scaleGroup);
  const informed = group && afterProgress(fleet, group, { before: slice, after: next, now });
  if (informed && !isDeepStrictEqual(informed, group)) plan.push(put('scaleGroups', informed));
  return [...plan, put('slices', next)];
}

function withNamespaces({ fleet }: World, slice: SliceRecord): SliceRecord {
  const known = slice.namespaces ?? [];
  const work = podsOnSlice(fleet, slice).filter(({ kind }) => kind !== 'task');
  const namespaces = [...new Set([...known, ...work.map(({ namespace }) => namespace)])];
  return namespaces.length > known.length ? { ...slice, namespaces } : slice;
}

/** Closes the slice's hosts in the same commit. The provider hears of it once their work has stopped. */
export function condemn({ fleet }: World, slice: SliceRecord, reason: string): Plan {
  if (slice.state === 'DELETING') return [];
  const condemned: SliceRecord = { ...slice, state: 'DELETING', reason };
  return [put('slices', condemned), ...markWorkers(fleet, condemned), tell(subjectOf(slice), 'SliceDeleting', reason)];
}

export function subjectOf({ id }: SliceRecord): { kind: string; name: string } {
  return { kind: 'Slice', name: id };
}

function eventOf({ state }: SliceRecord): string {
  return `Slice${state[0]}${state.slice(1).toLowerCase()}`;
}

function fail({ fleet, now }: World, slice: SliceRecord, failure: Failure): Plan {
  const failed: SliceRecord = { ...slice, state: 'FAILED', reason: failure.message };
  const group = fleet.scaleGroups.get(slice.scaleGroup);
  return [
    put('slices', failed),
    warn(subjectOf(slice), 'SliceFailed', failure.message),
    ...markWorkers(fleet, failed),
    ...(group ? afterFailure(group, slice, failure, now) : []),
  ];
}

/** Runs a pass after the hosts were marked, by when their pods have been told to stop. */
function windDown({ fleet, now }: World, slice: SliceRecord): Plan {
  const marks = markWorkers(fleet, slice);
  const group = fleet.scaleGroups.get(slice.scaleGroup);
  // Without its group, only an operator's word deletes a slice.
  if (marks.length > 0 || slice.deleteOrdered || (!group && slice.state === 'FAILED')) return marks;
  const hasMachines = slice.status?.state !== 'FAILED' && slice.status?.state !== 'DELETING';
  // On a lost host, deleting the machine is what ends a pod. One that was only lent is not switched off.
  const isAwaited = (pod: PodRecord): boolean =>
    isStopping(pod) && (fleet.hosts.get(pod.host)?.state !== 'Lost' || fleet.loansByHost.has(pod.host));
  if (hasMachines && podsOnSlice(fleet, slice).some(isAwaited)) return [];
  if (group && deletesAllowed(group, now) <= 0) return [lookAgain(slice.id, now + RETHINK_MS)];
  return [
    put('slices', { ...slice, state: 'DELETING', deleteOrdered: true }),
    ...(group ? [put('scaleGroups', { ...group, deletes: [...recent(group.deletes, now), now] })] : []),
  ];
}

/** The machines are gone, which proves that their pods have ended. */
function forget(world: World, slice: SliceRecord): Plan {
  const { fleet } = world;
  const hosts = workersOf(slice).filter((host) => fleet.hosts.get(host));
  const pods = hosts.flatMap((host) => fleet.holdersByHost.get(host)).filter(({ state }) => state !== 'ended');
  const endings = pods.map((pod) => put('pods', vanished(pod)));
  // A pass ahead of the rest, so that their jobs count as demand without a break. A task would only be started again.
  if (pods.some(({ kind }) => kind !== 'task')) return endings;
  const removals = [...endings, ...hosts.map((host) => remove('hosts', host))];
  if (slice.createUnanswered) return removals.length > 0 ? removals : windDown(world, slice);
  return [
    remove('slices', slice.id),
    ...removals,
    tell({ kind: 'Slice', name: slice.id }, 'SliceGone', 'its provider no longer has it'),
  ];
}

/** Lent hosts live on, and so may a pod on one that is lost. */
function giveBack({ fleet }: World, { id }: SliceRecord): Plan {
  const hosts = fleet.hostsByLabel.get(labelKey(SLICE_LABEL, id)).filter(({ slice }) => slice?.id === id);
  return [
    remove('slices', id),
    ...hosts.map((host) => put('hosts', { ...host, slice: undefined })),
    tell({ kind: 'Slice', name: id }, 'SliceGone', 'its hosts are back in the pool'),
  ];
}
