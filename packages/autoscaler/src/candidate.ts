import { type ScaleGroupRecord, type SliceRecord, whyAgentCannotRun, type WorkerSize } from '@muster/fleet';
import { count, SLICE_LABEL, type SliceTemplate, tpuShapeOf, workerCountOf } from '@muster/model';
import type { Resources, Want } from './demand.ts';
import { chipsPerWorker, plannedLabels } from './workers.ts';

/** A slice without work, or one that could be made, and what is left of it as waiting work is assigned to it. */
export interface Candidate {
  readonly slice: SliceRecord | undefined;
  readonly zone: string;
  readonly template: SliceTemplate;
  /** Until a worker has joined it is null, and the work gets the benefit of the doubt. */
  readonly workerSize: WorkerSize | null;
  readonly rooms: readonly Resources[];
  /** The first work that counts on it. */
  readonly wantedBy: Want | undefined;
}

/** A slice that is up speaks for itself, as it may have been adopted, or made from an earlier template. */
export function emptyCandidate(
  group: ScaleGroupRecord,
  zone: string,
  made?: { slice: SliceRecord; workerSize: WorkerSize | null },
): Candidate {
  const slice = made?.slice;
  const workerSize = made?.workerSize ?? group.workerSize;
  const template = slice?.template ?? group.spec.template;
  const [, cores = Infinity] = /-(?:standard|highmem|highcpu)-(\d+)$/.exec(template.gcp.machineType ?? '') ?? [];
  const { milliCpu, memoryMiB } = workerSize ?? { milliCpu: Number(cores) * 1000, memoryMiB: Infinity };
  const room = { chips: chipsPerWorker(template), milliCpu, memoryMiB };
  return {
    slice,
    zone,
    template,
    workerSize,
    rooms: Array<Resources>(workerCountOf(template)).fill(room),
    wantedBy: undefined,
  };
}

/** Why the work is wrong for such a slice however empty it is, worded to follow the group's name. */
export function mismatchOf(group: ScaleGroupRecord, candidate: Candidate, want: Want): string | undefined {
  const { zone, template, workerSize } = candidate;
  const { slice: type, hostSelector } = want.template;
  const { acceleratorVariant: variant } = template;
  const workers = workerCountOf(template);
  if (type !== undefined && type !== variant) return `makes ${variant ?? 'VMs without chips'}`;
  if (type !== undefined && want.pods !== workers)
    return `makes slices of ${count(workers, 'worker')}, one for each replica`;
  const labels = plannedLabels(group.id, zone, template);
  const [unmatched] = Object.entries(hostSelector).filter(([name, value]) => labels[name] !== value);
  if (unmatched) return `has no hosts with ${unmatched.join('=')}`;
  if (want.template.podTemplate) return 'makes hosts outside Kubernetes';
  const cannotRun = workerSize && whyAgentCannotRun(workerSize, want.template);
  if (cannotRun) return `has hosts ${cannotRun}`;
  const { domain = SLICE_LABEL, required = false } = want.job?.spec.topology ?? {};
  if (required && domain !== SLICE_LABEL && !(domain in labels)) return `has no hosts with the label ${domain}`;
  if (group.spec.provider === 'manual') return lentMismatchOf(candidate, want);
  if (variant === undefined) return want.needs.chips > 0 ? 'makes VMs without chips' : undefined;
  if (type === undefined && want.needs.chips === 0) return 'makes TPUs, which are not bought for work without chips';
  const vendor = workerSize?.chipVendor ?? 'tpu';
  if (want.only && want.only.vendor !== vendor) return `makes TPUs, and the job keeps to ${want.only.vendor} chips`;
  const model = workerSize?.chipModel?.toLowerCase();
  const family = tpuShapeOf(variant)?.family ?? variant;
  const isWanted = (name: string): boolean => (model === undefined ? name.includes(family) : name === model);
  return acceptsModel(want, isWanted) ? undefined : `makes ${model ?? family} chips`;
}

/** What a pool's hosts have is known from the first that was lent. Until then they get the benefit of the doubt. */
function lentMismatchOf({ workerSize, template }: Candidate, want: Want): string | undefined {
  if (want.needs.chips === 0) return undefined;
  if (chipsPerWorker(template) === 0) return 'has no template.manual.chipsPerHost';
  const vendor = workerSize?.chipVendor;
  if (vendor && want.only && want.only.vendor !== vendor)
    return `lends ${vendor} chips, and the job keeps to ${want.only.vendor} chips`;
  const model = workerSize?.chipModel?.toLowerCase();
  return model === undefined || acceptsModel(want, (name) => name === model) ? undefined : `lends ${model} chips`;
}

/** `matches` is given names in lower case. Work that names no model accepts any. */
function acceptsModel({ only, template }: Want, matches: (name: string) => boolean): boolean {
  const names = only?.model === undefined ? template.chipModels : [only.model];
  return names.length === 0 || names.some((name) => matches(name.toLowerCase()));
}

/** Assigns as many of `pods` as fit. A gang that uses a TPU's chips must sit on one slice, so there it is all or none. */
export function fitInto(candidate: Candidate, want: Want, pods: number): { candidate: Candidate; fitted: number } {
  const { needs, template } = want;
  const isWhole = template.slice !== undefined;
  let left = isWhole && candidate.wantedBy !== undefined ? 0 : pods;
  let fitted = 0;
  const rooms = candidate.rooms.map((room) => {
    const fits = (need: keyof Resources): number =>
      needs[need] > 0 ? Math.floor(room[need] / needs[need] + 1e-9) : Infinity;
    const taken = Math.min(left, isWhole ? 1 : Infinity, fits('chips'), fits('milliCpu'), fits('memoryMiB'));
    left -= taken;
    fitted += taken;
    const after = (need: keyof Resources): number => (isWhole ? 0 : Math.max(room[need] - taken * needs[need], 0));
    return { chips: after('chips'), milliCpu: after('milliCpu'), memoryMiB: after('memoryMiB') };
  });
  const isSplit = fitted < pods && candidate.template.acceleratorVariant !== undefined;
  return fitted === 0 || isSplit
    ? { candidate, fitted: 0 }
    : { candidate: { ...candidate, rooms, wantedBy: candidate.wantedBy ?? want }, fitted };
}
