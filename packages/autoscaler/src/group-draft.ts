import {
  isLive,
  podsOnSlice,
  type ScaleGroupRecord,
  shortageOf,
  type SliceRecord,
  type Supply,
  supplyOf,
  type World,
} from '@muster/fleet';
import { count, workerCountOf } from '@muster/model';
import { type Candidate, emptyCandidate, fitInto, mismatchOf } from './candidate.ts';
import type { Want } from './demand.ts';
import { type Churn, churnOf } from './rates.ts';
import { isImpaired, workerSizeOf } from './workers.ts';

/** One group's slices, and those that it is about to be asked for, while demand is shared out. */
export class GroupDraft {
  readonly group: ScaleGroupRecord;
  readonly churn: Churn;
  /** In every state, as those being deleted still count against the most that it may have. */
  readonly slices: readonly SliceRecord[];
  readonly busy: number;
  /** Ready slices first, then the oldest, then those yet to be made. */
  candidates: readonly Candidate[];
  /** Why it turned work away. */
  blockedReason = '';
  readonly #world: World;
  /** What its pool has, if its hosts are lent. */
  readonly #supply: Supply | undefined;

  constructor(world: World, group: ScaleGroupRecord) {
    const { fleet, now } = world;
    this.group = group;
    this.#world = world;
    this.#supply = group.spec.provider === 'manual' ? supplyOf(fleet, group.spec.template.manual) : undefined;
    this.churn = churnOf(group, now);
    this.slices = fleet.slicesByGroup.get(group.id);
    const live = this.slices.filter(isLive);
    const free = live.filter((slice) => podsOnSlice(fleet, slice).every((pod) => pod.stop || pod.state === 'ended'));
    this.busy = live.length - free.length;
    this.candidates = free
      .filter((slice) => !isImpaired(fleet, slice))
      .sort((a, b) => Number(b.state === 'READY') - Number(a.state === 'READY') || a.createdAt - b.createdAt)
      .map((slice) => emptyCandidate(group, slice.zone, { slice, workerSize: workerSizeOf(fleet, slice) }));
  }

  /** Why the group could not hold the work even if it had no other; undefined when it could. */
  whyNever(want: Want): string | undefined {
    const { group } = this;
    const candidates = group.spec.zones.map((zone) => emptyCandidate(group, zone));
    const mismatches = candidates.map((candidate) => mismatchOf(group, candidate, want));
    const candidate = candidates[mismatches.indexOf(undefined)];
    if (!candidate) return mismatches[0];
    const { fitted } = fitInto(candidate, want, want.pods);
    if (fitted === 0) return 'makes slices that are too small';
    return fitted * group.spec.maxSlices < want.pods
      ? `may have only ${count(group.spec.maxSlices, 'slice')}`
      : undefined;
  }

  /** Assigns all of the work or none, and returns the candidates that it got. */
  assign(want: Want, { mayGrow }: { mayGrow: boolean }): Candidate[] | undefined {
    const candidates = [...this.candidates];
    const taken: Candidate[] = [];
    const zone = mayGrow ? this.openZone(want) : undefined;
    for (let left = want.pods, index = 0; left > 0; index++) {
      const existing = candidates[index];
      const candidate =
        existing ?? (zone !== undefined && this.#hasRoom(candidates) && emptyCandidate(this.group, zone));
      if (!candidate) return undefined;
      if (existing && mismatchOf(this.group, candidate, want)) continue;
      // Lent hosts may differ from slice to slice, and a gang gets one model.
      const model = want.needs.chips > 0 && candidate.slice && candidate.workerSize?.chipModel;
      if (model && taken.some(({ slice, workerSize }) => slice && workerSize && workerSize.chipModel !== model))
        continue;
      const outcome = fitInto(candidate, want, left);
      if (outcome.fitted === 0 && !existing) return undefined;
      if (outcome.fitted > 0) taken.push((candidates[index] = outcome.candidate));
      left -= outcome.fitted;
    }
    this.candidates = candidates;
    return taken;
  }

  /** Adds a slice that no work has asked for, if one may be made. */
  addBuffer(): boolean {
    const zone = this.openZone();
    if (zone === undefined || !this.#hasRoom(this.candidates)) return false;
    this.candidates = [...this.candidates, emptyCandidate(this.group, zone)];
    return true;
  }

  openZone(want?: Want): string | undefined {
    return this.churn.pace === 0 ? undefined : this.#zonesFor(want).find((zone) => !this.#whyClosed(zone));
  }

  /** Why it can add no slice now, worded to follow its name. */
  whyStuck(want?: Want): string {
    if (this.churn.pace === 0) return this.churn.reason;
    const shortage = this.slices.length < this.group.spec.maxSlices && this.#shortageAfter(this.candidates);
    if (shortage) return `is short of hosts: ${shortage}`;
    if (this.openZone(want) !== undefined) return `is at its limit of ${count(this.group.spec.maxSlices, 'slice')}`;
    const zones = this.#zonesFor(want);
    return `is blocked in ${zones.join(', ')}: ${[...new Set(zones.map((zone) => this.#whyClosed(zone)))].join('; ')}`;
  }

  #zonesFor(want: Want | undefined): string[] {
    const { group } = this;
    return group.spec.zones.filter((zone) => !want || !mismatchOf(group, emptyCandidate(group, zone), want));
  }

  #whyClosed(zone: string): string | undefined {
    const { unlisted, blocks } = this.group;
    if (unlisted && Object.hasOwn(unlisted, zone)) return unlisted[zone];
    return blocks.find((block) => block.zone === zone && this.#world.now < block.until)?.message;
  }

  #shortageAfter(candidates: readonly Candidate[]): string | undefined {
    if (!this.#supply) return undefined;
    const ahead = candidates.filter(({ slice }) => !slice || !this.#world.fleet.loans.get(slice.id)).length;
    return shortageOf(this.#supply, workerCountOf(this.group.spec.template), ahead);
  }

  #hasRoom(candidates: readonly Candidate[]): boolean {
    if (this.#shortageAfter(candidates) !== undefined) return false;
    return this.slices.length + candidates.filter(({ slice }) => !slice).length < this.group.spec.maxSlices;
  }
}
