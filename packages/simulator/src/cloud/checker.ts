import { isLive, type SliceRecord, workersOf } from '@muster/fleet';
import { MINUTE_MS } from '@muster/model';
import { changesTo, type Checker } from '../checkers/checker.ts';
import type { WorldEvent } from '../world/events.ts';
import { type Cloud, sliceIdOf } from './cloud.ts';

/**
 * A slice is stored for as long as it is paid for, made once and within its group's limits, given up only for a cause,
 * and deleted only on an order.
 */
export const checkSlices: Checker = (world, report) => {
  const fail = (violation: string): void => report(`[slices] ${violation}`);
  const { project, stored, clock } = world as Cloud;
  /** Those whose workers Muster has met. */
  const used = new Set<string>();
  /** Those that the cloud has at some time preempted, repaired or removed. */
  const troubled = new Set<string>();
  /** A call may outlast its coordinator, and the restore that drops its order. */
  const ordered = new Set<string>();
  const everStored = new Set<string>();
  /** Those that a restore has made Muster forget. They count again from when they are found. */
  const lost = new Set<string>();
  const requests: { group: string; at: number }[] = [];

  function checkFailed(slice: SliceRecord): void {
    const isBad = (name: string): boolean => {
      const host = stored.hosts.get(name);
      return !host || host.state === 'Lost' || host.chips.some(({ health }) => health === 'Unhealthy');
    };
    if (!troubled.has(slice.id) && !workersOf(slice).some(isBad))
      fail(`${slice.id} was given up with nothing wrong: ${slice.reason}`);
  }

  function checkRequested({ id, scaleGroup }: SliceRecord): void {
    const group = stored.scaleGroups.get(scaleGroup);
    if (!group) return fail(`${id} was asked for without a scale group`);
    // A slice that the database never knew counts from when it is found.
    const paidFor = [...project.slices.values()].filter(
      ({ order, isForeign }) => order.scaleGroup === scaleGroup && !isForeign && !lost.has(order.id),
    );
    const ids = new Set(
      [...stored.slicesByGroup.get(scaleGroup), ...paidFor.map(({ order }) => order)].map((each) => each.id),
    );
    if (ids.size > group.spec.maxSlices) fail(`${id} takes ${scaleGroup} past maxSlices`);
    requests.push({ group: group.uid, at: clock.now() });
    const recent = requests.filter((each) => each.group === group.uid && clock.now() - each.at < MINUTE_MS);
    if (recent.length > group.spec.createsPerMinute) fail(`${id} takes ${scaleGroup} past createsPerMinute`);
  }

  function checkCloud(type: WorldEvent['type'], id: string): void {
    if (type === 'sliceGone') troubled.add(id);
    if (type === 'sliceAsked' && used.has(id) && !project.slices.has(id)) fail(`${id} was created twice`);
    if (type === 'sliceDeleted' && !ordered.has(id)) fail(`${id} was deleted without an order`);
    if (type === 'sliceCreated' && !project.slices.get(id)?.isForeign && !lost.has(id) && !stored.slices.get(id))
      fail(`${id} is paid for, though it is not stored`);
  }

  return {
    observe(event) {
      if ('id' in event) checkCloud(event.type, event.id);
      // Muster counts its creates by its own clock.
      if (event.type === 'clockStepped' || event.type === 'restored') requests.length = 0;
      if (event.type === 'restored') for (const id of everStored) if (!stored.slices.get(id)) lost.add(id);
      for (const { id, before } of changesTo('hosts', event)) if (!before) used.add(sliceIdOf(id) ?? '');
      for (const { id, before, after } of changesTo('slices', event)) {
        everStored.add(id);
        if (after?.deleteOrdered) ordered.add(id);
        if (!after && project.slices.has(id)) fail(`${id} was forgotten, though it is still paid for`);
        if (!after && before && workersOf(before).some((host) => stored.hosts.get(host)))
          fail(`${id} has left a host behind`);
        if (!before && after && !after.accepted) checkRequested(after);
        if (before?.phase === null && isLive(before) && after?.state === 'FAILED') checkFailed(after);
        if (after && !isLive(after) && after.reason.trim() === '') fail(`${id} is going without a reason`);
      }
    },
    afterStep() {
      for (const [id, { state }] of project.slices) if (state !== 'READY' && state !== 'CREATING') troubled.add(id);
    },
  };
};
