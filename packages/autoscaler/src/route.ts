import { count } from '@muster/model';
import type { Candidate } from './candidate.ts';
import type { Want } from './demand.ts';
import type { GroupDraft } from './group-draft.ts';

/** Shares the work out among the groups, which come best first. Returns what each want is waiting for. */
export function routeDemand(drafts: readonly GroupDraft[], wants: readonly Want[]): Map<Want, string> {
  // Room only shrinks here, so one refusal answers for all work of that shape.
  const refusals = new Map<string, string>();
  const reasons = new Map<Want, string>();
  for (const want of wants) {
    const shape = shapeOf(want);
    for (let time = 0; time < want.times && !refusals.has(shape); time++) {
      const fitted = assign(drafts, want);
      if (fitted) reasons.set(want, fitted);
      else refusals.set(shape, refuse(drafts, want));
    }
    if (!reasons.has(want)) reasons.set(want, refusals.get(shape) ?? '');
  }
  return reasons;
}

/** All that a group's answer depends on. */
function shapeOf({ pods, needs, template, only, job }: Want): string {
  const { slice, hostSelector, chipModels, image, mounts, podTemplate } = template;
  const runtime = [image !== undefined, mounts, podTemplate !== undefined];
  return JSON.stringify([pods, needs, slice, hostSelector, chipModels, only, runtime, job?.spec.topology]);
}

/** Work stays where capacity is on its way, even if a better group has opened since. */
function assign(drafts: readonly GroupDraft[], want: Want): string | undefined {
  for (const mayGrow of [false, true]) {
    for (const draft of drafts) {
      const candidates = draft.assign(want, { mayGrow });
      if (candidates) return describeCandidates(draft, candidates);
    }
  }
  return undefined;
}

function describeCandidates({ group }: GroupDraft, candidates: Candidate[]): string {
  const [first] = candidates;
  if (candidates.length > 1 || !first)
    return `waiting for ${count(candidates.length, 'slice')} of scale group ${group.id}`;
  if (!first.slice) return `waiting for scale group ${group.id} to ask for a slice in ${first.zone}`;
  const { id, zone, state, reason } = first.slice;
  return `waiting for slice ${id} in ${zone}, which is ${state}${reason && `: ${reason}`}`;
}

function refuse(drafts: readonly GroupDraft[], want: Want): string {
  const able = drafts.filter((draft) => draft.whyNever(want) === undefined);
  if (able.length === 0)
    return `no scale group could ever hold it: ${drafts.map((draft) => `${draft.group.id} ${draft.whyNever(want)}`).join('; ')}`;
  for (const draft of able) draft.blockedReason = draft.whyStuck(want);
  return able.map(({ group, blockedReason }) => `scale group ${group.id} ${blockedReason}`).join('; ');
}
