import { allowanceOf, chipsWanted, queueOrder } from '@muster/allocator';
import { scale, tendSlice } from '@muster/autoscaler';
import {
  type FleetView,
  isLive,
  type JobRecord,
  labelKey,
  type Plan,
  podsHoldingName,
  put,
  remove,
  SCALING,
  type SliceRecord,
  tell,
  workersOf,
  type World,
} from '@muster/fleet';
import { SLICE_LABEL } from '@muster/model';
import { everyId, forEach, type Step } from '@muster/rescheduler';
import { vanished } from '../facts/pod.ts';
import { HOSTS_HOLD_ID, isHeld } from '../restore/holds.ts';

export const TEND_SLICES_STEP: Step = {
  name: 'tend slices',
  subjects: everyId,
  plan: forEach('slices', (world, slice) => {
    if (isLive(slice) || !slice.status?.gone) return tendSlice(world, slice);
    return (slice.kind === 'hosts' ? giveBack : forget)(world, slice);
  }),
  onError: 'error',
};

export const SCALE_STEP: Step = {
  name: 'scale',
  role: 'initiates',
  subjects: ({ ids }) => (ids.includes(SCALING) ? [SCALING] : []),
  plan(world) {
    const { fleet } = world;
    const isFree = ({ id }: { id: string }): boolean => !isHeld(fleet, id) && !isHeld(fleet, HOSTS_HOLD_ID);
    const groups = [...fleet.scaleGroups.values()].filter(isFree);
    const waiting = fleet.queuedJobs().filter((job) => isFree(job) && podsHoldingName(fleet, job).length === 0);
    return scale(world, { groups, queue: withinQuotas(fleet, waiting.sort(queueOrder(fleet))) });
  },
  onError: 'error',
};

/** Nothing is bought for a job that its namespace's quota would not let start. */
function withinQuotas(fleet: FleetView, queue: JobRecord[]): JobRecord[] {
  const allowances = new Map<string, number>();
  return queue.filter((job) => {
    const wanted = chipsWanted(fleet, job);
    const allowance = allowances.get(job.namespace) ?? allowanceOf(fleet, job.namespace);
    if (wanted > 0 && wanted > allowance) return false;
    allowances.set(job.namespace, allowance - wanted);
    return true;
  });
}

/** The machines are gone, which proves that their pods have ended. */
function forget(world: World, slice: SliceRecord): Plan {
  const { fleet } = world;
  const hosts = workersOf(slice).filter((host) => fleet.hosts.get(host));
  const pods = hosts.flatMap((host) => fleet.holdersByHost.get(host)).filter(({ state }) => state !== 'ended');
  // A pass ahead of the rest, so that their jobs count as demand without a break.
  if (pods.length > 0) return pods.map((pod) => put('pods', vanished(pod)));
  const removals = hosts.map((host) => remove('hosts', host));
  if (slice.createUnanswered) return removals.length > 0 ? removals : tendSlice(world, slice);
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
