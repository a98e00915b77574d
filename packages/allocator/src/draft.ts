import {
  type Admission,
  type FleetView,
  isCurrent,
  type JobRecord,
  labelKey,
  mostPodsAllowed,
  type PodRecord,
  roomOf,
  runtimeOf,
  type Usage,
  type UsageView,
} from '@muster/fleet';
import { groupBy, WHOLE_CHIP } from '@muster/model';
import { type Fit, fit, isUsable, type Request, whyExcluded } from './fit.ts';
import { bestFirst, Packer } from './packing/packer.ts';
import { hostsNear, requestIn, type Scope, whyOutside } from './scopes.ts';

/** A selector that leaves this few hosts is quicker to start from than the whole fleet's ranking. */
const FEW_HOSTS = 64;

/** Why a host is out of bounds, worded to follow "3 hosts". */
export type WhyBarred = (host: string) => string | undefined;

interface DraftOptions {
  /** What these pods hold counts as free. */
  readonly gone?: Iterable<PodRecord>;
  readonly whyBarred?: WhyBarred | undefined;
  /** All other hosts are barred, and need not be looked at. */
  readonly near?: readonly string[] | undefined;
}

export function refusedBy(fleet: FleetView, admission: Admission | undefined): WhyBarred {
  return (host) =>
    admission?.refusal && runtimeOf(fleet.hosts.get(host)) === 'kubernetes'
      ? 'on Kubernetes, which does not admit it'
      : undefined;
}

export function byHost<Pod extends PodRecord>(pods: Iterable<Pod>): Map<string, Pod[]> {
  return groupBy(pods, ({ host }) => host);
}

/** The fleet as a job may use it in one scope, with those pods gone. */
export type DraftIn = (scope: Scope, gone?: readonly PodRecord[]) => Draft;

/** A scratch copy of the fleet's room, on which the pods of one gang are tried before any is placed. */
export class Draft {
  /** The spares that must go for what has been taken so far. */
  readonly displaced = new Set<PodRecord>();
  readonly #fleet: FleetView;
  readonly #request: Request;
  readonly #bounds: Omit<DraftOptions, 'gone'>;
  /** Entries are replaced, never edited, so forks can share them. */
  #changed = new Map<string, UsageView>();
  /** By host: how many pods have been put on it. Counted only where the scheduler limits that. */
  #taken = new Map<string, number>();

  constructor(fleet: FleetView, request: Request, { gone = [], ...bounds }: DraftOptions = {}) {
    this.#fleet = fleet;
    this.#request = request;
    this.#bounds = bounds;
    this.vacate(gone);
  }

  /** For the job's pods, on the hosts of one scope. */
  static within(fleet: FleetView, job: JobRecord, scope: Scope, { gone, whyBarred }: DraftOptions = {}): Draft {
    const whyRefused = refusedBy(fleet, job.admission);
    return new Draft(fleet, requestIn(fleet, job, scope), {
      gone,
      whyBarred: (host) => whyOutside(fleet, host, scope) ?? whyRefused(host) ?? whyBarred?.(host),
      near: hostsNear(fleet, scope),
    });
  }

  /** Every host that is worth a look. */
  hosts(): readonly string[] {
    return this.#bounds.near ?? [...this.#fleet.hosts.values()].map(({ id }) => id);
  }

  /** A copy on which to try something that may not work out. */
  fork(): Draft {
    const fork = new Draft(this.#fleet, this.#request, this.#bounds);
    fork.#changed = new Map(this.#changed);
    fork.#taken = new Map(this.#taken);
    for (const spare of this.displaced) fork.displaced.add(spare);
    return fork;
  }

  /** Counts what the pods hold as free, or with `-1`, as taken again. */
  vacate(pods: Iterable<PodRecord>, sign: 1 | -1 = 1): void {
    for (const pod of pods) this.#edit(pod.host).add(pod, sign === 1 ? -1 : 1);
  }

  /** Puts one more pod on the host if it fits. */
  take(name: string, preferredChips?: readonly number[]): Fit {
    const allowed = this.#stillAllowed(name);
    if (allowed <= 0) return { misfit: whyExcluded(this.#request) };
    const usage = this.#usage(name);
    const result = this.#fit(name, usage, preferredChips ?? this.#bestSharedChip(name, usage));
    if ('chips' in result) this.#edit(name).add({ chips: result.chips, demand: this.#request.demand }, 1);
    if ('chips' in result && allowed < Infinity) this.#taken.set(name, (this.#taken.get(name) ?? 0) + 1);
    return result;
  }

  /** Like `take`, but makes room by displacing as few of `spares`, which are on that host, as will do. */
  takeDisplacing(name: string, spares: PodRecord[]): Fit {
    if (this.#stillAllowed(name) <= 0) return this.take(name);
    const usage = this.#usage(name).copy();
    const inTheWay = spares.filter((spare) => !this.displaced.has(spare));
    for (const spare of inTheWay) usage.add(spare, -1);
    const withAllGone = this.#fit(name, usage);
    if ('misfit' in withAllGone) return withAllGone;
    for (const spare of inTheWay) {
      usage.add(spare, 1);
      if ('chips' in this.#fit(name, usage)) continue;
      usage.add(spare, -1);
      this.displaced.add(spare);
    }
    this.#changed.set(name, usage);
    return this.take(name);
  }

  /** How many more pods the host could take, up to `atMost`, if the pods `without` were gone from it. */
  roomOn(name: string, atMost: number, without: Iterable<PodRecord> = []): number {
    const usage = this.#usage(name).copy();
    for (const pod of without) usage.add(pod, -1);
    const most = Math.min(atMost, Math.max(this.#stillAllowed(name), 0));
    for (let room = 0; room < most; room++) {
      const result = this.#fit(name, usage);
      if ('misfit' in result) return room;
      usage.add({ chips: result.chips, demand: this.#request.demand }, 1);
    }
    return most;
  }

  /** Hosts that may have room, best first: of those given, or of the whole fleet. */
  *candidates(among: Iterable<string> | undefined = this.#fewSelected()): Iterable<string> {
    if (among) return yield* this.#bestFirst(among);
    yield* Packer.of(this.#fleet).hostsFor(this.#request);
    // The ranking knows nothing of what only this draft counts as free.
    yield* this.#bestFirst(this.#changed.keys());
  }

  /** How many more of its owner's pods the scheduler would take on the host. */
  #stillAllowed(name: string): number {
    const { owner } = this.#request;
    const host = owner?.exclusions && this.#fleet.hosts.get(name);
    if (!host) return Infinity;
    const own = this.#fleet.holdersByHost.get(name).filter((pod) => pod.owner.uid === owner.id && isCurrent(pod));
    return mostPodsAllowed(host, owner) - own.length - (this.#taken.get(name) ?? 0);
  }

  #fewSelected(): readonly string[] | undefined {
    if (this.#bounds.near && this.#bounds.near.length <= FEW_HOSTS) return this.#bounds.near;
    const { hostsByLabel } = this.#fleet;
    const key = Object.entries(this.#request.template.hostSelector)
      .map(([name, value]) => labelKey(name, value))
      .find((each) => hostsByLabel.count(each) <= FEW_HOSTS);
    return key === undefined ? undefined : hostsByLabel.get(key).map(({ id }) => id);
  }

  #bestFirst(names: Iterable<string>): string[] {
    const packer = Packer.of(this.#fleet);
    return [...names]
      .sort()
      .flatMap((name) => {
        const host = this.#fleet.hosts.get(name);
        const rating = host && packer.rate(roomOf(host, this.#usage(name)), this.#request);
        return rating ? [{ name, rating }] : [];
      })
      .sort((a, b) => bestFirst(a.rating, b.rating))
      .map(({ name }) => name);
  }

  #bestSharedChip(name: string, usage: UsageView): number[] | undefined {
    const { chipCount, demand } = this.#request;
    const host = chipCount > 0 && demand.chipShare < WHOLE_CHIP && this.#fleet.hosts.get(name);
    if (!host) return undefined;
    const left = Packer.of(this.#fleet).rate(roomOf(host, usage), this.#request)?.onShare;
    const chip = host.chips.find(
      (each) => isUsable(each, this.#request) && WHOLE_CHIP - usage.chipShare(each.id) === left,
    );
    return chip && [chip.id];
  }

  #fit(name: string, usage: UsageView, preferredChips?: readonly number[]): Fit {
    const host = this.#fleet.hosts.get(name);
    const result = host ? fit(host, usage, this.#request, preferredChips) : { misfit: 'removed' };
    const barred = 'chips' in result && this.#bounds.whyBarred?.(name);
    return barred ? { misfit: barred } : result;
  }

  #usage(name: string): UsageView {
    return this.#changed.get(name) ?? this.#fleet.capacity.usage(name);
  }

  #edit(name: string): Usage {
    const usage = this.#usage(name).copy();
    this.#changed.set(name, usage);
    return usage;
  }
}
