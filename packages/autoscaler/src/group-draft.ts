import {
  type FleetView,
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
import { type Berth, emptyBerth, mismatchOf, pencilIn } from './berth.ts';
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
  berths: readonly Berth[];
  /** Why it turned work away. */
  heldBack = '';
  readonly #now: number;
  readonly #fleet: FleetView;
  /** What its pool has, if its hosts are lent. */
  readonly #supply: Supply | undefined;

  constructor({ fleet, now }: World, group: ScaleGroupRecord) {
    this.group = group;
    this.#now = now;
    this.#fleet = fleet;
    this.#supply = group.spec.provider === 'manual' ? supplyOf(fleet, group.spec.template.manual) : undefined;
    this.churn = churnOf(group, now);
    this.slices = fleet.slicesByGroup.get(group.id);
    const live = this.slices.filter(isLive);
    const free = live.filter((slice) => podsOnSlice(fleet, slice).every((pod) => pod.stop || pod.state === 'ended'));
    this.busy = live.length - free.length;
    this.berths = free
      .filter((slice) => !isImpaired(fleet, slice))
      .sort((a, b) => Number(b.state === 'READY') - Number(a.state === 'READY') || a.createdAt - b.createdAt)
      .map((slice) => emptyBerth(group, slice.zone, { slice, workerSize: workerSizeOf(fleet, slice) }));
  }

  /** Why the group could not hold the work even if it had no other; undefined when it could. */
  whyNever(want: Want): string | undefined {
    const { group } = this;
    const berths = group.spec.zones.map((zone) => emptyBerth(group, zone));
    const mismatches = berths.map((berth) => mismatchOf(group, berth, want));
    const berth = berths[mismatches.indexOf(undefined)];
    if (!berth) return mismatches[0];
    const { seated } = pencilIn(berth, want, want.pods);
    if (seated === 0) return 'makes slices that are too small';
    return seated * group.spec.maxSlices < want.pods
      ? `may have only ${count(group.spec.maxSlices, 'slice')}`
      : undefined;
  }

  /** Pencils in all of the work or none, and returns the berths that it got. */
  seat(want: Want, { mayGrow }: { mayGrow: boolean }): Berth[] | undefined {
    const berths = [...this.berths];
    const taken: Berth[] = [];
    const zone = mayGrow ? this.openZone(want) : undefined;
    for (let left = want.pods, index = 0; left > 0; index++) {
      const existing = berths[index];
      const berth = existing ?? (zone !== undefined && this.#hasRoom(berths) && emptyBerth(this.group, zone));
      if (!berth) return undefined;
      if (existing && mismatchOf(this.group, berth, want)) continue;
      // Lent hosts may differ from slice to slice, and a gang gets one model.
      const model = want.chips > 0 && berth.slice && berth.workerSize?.chipModel;
      if (model && taken.some(({ slice, workerSize }) => slice && workerSize && workerSize.chipModel !== model))
        continue;
      const outcome = pencilIn(berth, want, left);
      if (outcome.seated === 0 && !existing) return undefined;
      if (outcome.seated > 0) taken.push((berths[index] = outcome.berth));
      left -= outcome.seated;
    }
    this.berths = berths;
    return taken;
  }

  /** Adds a slice that no work has asked for, if one may be made. */
  addSpare(): boolean {
    const zone = this.openZone();
    if (zone === undefined || !this.#hasRoom(this.berths)) return false;
    this.berths = [...this.berths, emptyBerth(this.group, zone)];
    return true;
  }

  openZone(want?: Want): string | undefined {
    return this.churn.pace === 0 ? undefined : this.#zonesFor(want).find((zone) => !this.#whyClosed(zone));
  }

  /** Why it can add no slice now, worded to follow its name. */
  whyStuck(want?: Want): string {
    if (this.churn.pace === 0) return this.churn.reason;
    const shortage = this.slices.length < this.group.spec.maxSlices && this.#shortageAfter(this.berths);
    if (shortage) return `is short of hosts: ${shortage}`;
    if (this.openZone(want) !== undefined) return `is at its limit of ${count(this.group.spec.maxSlices, 'slice')}`;
    const zones = this.#zonesFor(want);
    return `is blocked in ${zones.join(', ')}: ${[...new Set(zones.map((zone) => this.#whyClosed(zone)))].join('; ')}`;
  }

  #zonesFor(want: Want | undefined): string[] {
    const { group } = this;
    return group.spec.zones.filter((zone) => !want || !mismatchOf(group, emptyBerth(group, zone), want));
  }

  #whyClosed(zone: string): string | undefined {
    const { unlisted, blocks } = this.group;
    if (unlisted && Object.hasOwn(unlisted, zone)) return unlisted[zone];
    return blocks.find((block) => block.zone === zone && this.#now < block.until)?.message;
  }

  #shortageAfter(berths: readonly Berth[]): string | undefined {
    if (!this.#supply) return undefined;
    const ahead = berths.filter(({ slice }) => !slice || !this.#fleet.loans.get(slice.id)).length;
    return shortageOf(this.#supply, workerCountOf(this.group.spec.template), ahead);
  }

  #hasRoom(berths: readonly Berth[]): boolean {
    if (this.#shortageAfter(berths) !== undefined) return false;
    return this.slices.length + berths.filter(({ slice }) => !slice).length < this.group.spec.maxSlices;
  }
}
