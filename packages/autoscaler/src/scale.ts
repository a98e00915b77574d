import { inQueueOrder } from '@muster/allocator';
import {
  hasRestoreHold,
  HOSTS_HOLD_ID,
  isLive,
  lookAgain,
  type Plan,
  podsHoldingName,
  podsOnSlice,
  put,
  SCALING,
  type SliceRecord,
  tell,
  type World,
} from '@muster/fleet';
import { cloudName, count, formatDuration, nameSuffix, sliceKindOf } from '@muster/model';
import type { Candidate } from './candidate.ts';
import { wantsOf, withinQuotas } from './demand.ts';
import { GroupDraft } from './group-draft.ts';
import { newSlice } from './new-slice.ts';
import { createsAllowed, deletesAllowed, projectCreatesAllowed, recent, RETHINK_MS } from './rates.ts';
import { routeDemand } from './route.ts';
import { condemn, subjectOf } from './tend.ts';

/** How many slices each group should have, and where. */
export function scale(world: World): Plan {
  const { fleet, now } = world;
  const isFree = ({ id }: { id: string }): boolean =>
    !hasRestoreHold(fleet, id) && !hasRestoreHold(fleet, HOSTS_HOLD_ID);
  const waiting = fleet.queuedJobs().filter((job) => isFree(job) && podsHoldingName(fleet, job).length === 0);
  const queue = withinQuotas(fleet, inQueueOrder(fleet, waiting));
  const groups = [...fleet.scaleGroups.values()]
    .filter(isFree)
    .sort((a, b) => a.spec.priority - b.spec.priority || (a.id < b.id ? -1 : 1));
  const drafts = groups.map((group) => new GroupDraft(world, group));
  const reasons = groups.length > 0 ? [...routeDemand(drafts, wantsOf(fleet, queue))] : [];
  const reasonsByJob = new Map(reasons.map(([{ job }, reason]) => [job?.id, reason]));
  const plan: Plan = fleet.queuedJobs().flatMap((job) => {
    const scaling = reasonsByJob.get(job.id) ?? '';
    return scaling === (job.scaling ?? '') ? [] : [put('jobs', { ...job, scaling })];
  });

  let projectAllows = projectCreatesAllowed(groups, now);
  for (const draft of drafts) {
    const { group } = draft;
    const target = targetOf(draft);
    const wanted = grow(draft, target);
    const created = affordable(draft, wanted, Math.min(projectAllows, createsAllowed(group, now)));
    projectAllows -= created.length;
    plan.push(...created.flatMap((candidate) => create(world, draft, candidate)), ...shrink(world, draft, target));

    const delay = group.unlisted ? 'is pacing its creates' : "is listing its provider's slices";
    const reason = draft.blockedReason || draft.churn.reason || (created.length < wanted.length ? delay : '');
    const creates = [...recent(group.creates, now), ...created.map(() => now)];
    if (target !== group.target || reason !== group.reason || created.length > 0)
      plan.push(put('scaleGroups', { ...group, target, reason, creates }));
    const unblocks = group.blocks.map(({ until }) => until).filter((until) => until > now);
    plan.push(lookAgain(SCALING, Math.min(now + RETHINK_MS, ...unblocks)));
  }
  return plan;
}

function targetOf({ group: { spec }, busy, candidates }: GroupDraft): number {
  const demanded = candidates.filter(({ wantedBy }) => wantedBy !== undefined).length;
  return Math.min(spec.maxSlices, Math.max(spec.minSlices, busy + demanded + spec.bufferSlices));
}

/** The slices to make: those that work has asked for, and idle ones up to the target. */
function grow(draft: GroupDraft, target: number): Candidate[] {
  const unmade = (): Candidate[] => draft.candidates.filter(({ slice }) => !slice);
  for (let supply = draft.slices.filter(isLive).length + unmade().length; supply < target; supply++) {
    if (draft.addBuffer()) continue;
    draft.blockedReason ||= draft.whyStuck();
    break;
  }
  return unmade();
}

/** A zone whose block has run out gets one trial at a time. */
function affordable({ group, slices }: GroupDraft, wanted: Candidate[], allowed: number): Candidate[] {
  if (group.unlisted === null) return [];
  return wanted
    .filter((candidate) => {
      const block = group.blocks.find(({ zone }) => zone === candidate.zone);
      if (!block) return true;
      const isTrial = (slice: SliceRecord): boolean =>
        slice.zone === block.zone && slice.createdAt >= block.until && isLive(slice);
      return !slices.some(isTrial) && candidate === wanted.find(({ zone }) => zone === block.zone);
    })
    .slice(0, Math.max(allowed, 0));
}

function create(world: World, { group }: GroupDraft, { zone, template, wantedBy }: Candidate): Plan {
  const id = cloudName(group.id, nameSuffix(world.now, world.random));
  const { provider } = group.spec;
  const kind = provider === 'manual' ? 'hosts' : sliceKindOf(template);
  const namespaces = wantedBy ? [wantedBy.namespace] : [];
  const slice = newSlice(world, { id, provider, kind, zone, scaleGroup: group.id, template, namespaces });
  const purpose = wantedBy === undefined ? `to keep scale group ${group.id} at its size` : `for ${wantedBy.name}`;
  return [put('slices', slice), tell(subjectOf(slice), 'SliceRequested', `asked for in ${zone} ${purpose}`)];
}

/** Requests that still wait in line go at once, and ready slices when they have been idle for long enough. */
function shrink(world: World, { group, slices, candidates, churn }: GroupDraft, target: number): Plan {
  const { fleet, now } = world;
  const wanted = new Set(candidates.flatMap(({ slice, wantedBy }) => (wantedBy === undefined ? [] : [slice?.id])));
  const live = slices.filter(isLive);
  const unwanted = live.filter(({ id }) => !wanted.has(id));
  const queued = unwanted.filter(({ phase }) => phase === 'queue').sort((a, b) => b.createdAt - a.createdAt);
  const plan = queued
    .slice(0, Math.max(live.length - target, 0))
    .flatMap((slice) => condemn(world, slice, 'nothing needs this request any more'));
  if (churn.keepsIdle) return plan;

  const idleMs = group.spec.timing.idleSeconds * 1000;
  const surplus = live.filter(({ state }) => state === 'READY').length - target;
  const idle = unwanted
    .filter((slice) => slice.state === 'READY' && podsOnSlice(fleet, slice).length === 0)
    .flatMap((slice) => (slice.idleSince === null ? [] : [{ slice, dueAt: slice.idleSince + idleMs }]))
    .sort((a, b) => a.dueAt - b.dueAt)
    .slice(0, Math.max(Math.min(surplus, deletesAllowed(group, now)), 0));
  const reason = `idle for ${formatDuration(idleMs)}, and scale group ${group.id} needs ${count(target, 'slice')}`;
  return [
    ...plan,
    ...idle.flatMap(({ slice, dueAt }) => (now >= dueAt ? condemn(world, slice, reason) : [lookAgain(SCALING, dueAt)])),
  ];
}
