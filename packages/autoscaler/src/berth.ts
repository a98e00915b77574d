import { type ScaleGroupRecord, type SliceRecord, whyAgentCannotRun, type WorkerSize } from '@muster/fleet';
import { count, SLICE_LABEL, type SliceTemplate, tpuShapeOf, workerCountOf } from '@muster/model';
import type { Want } from './demand.ts';
import { chipsPerWorker, plannedLabels } from './workers.ts';

interface Room {
  readonly chips: number;
  readonly milliCpu: number;
  readonly memoryMiB: number;
}

/** A slice without work, or one that could be made, and what is left of it as waiting work is pencilled in. */
export interface Berth {
  readonly slice: SliceRecord | undefined;
  readonly zone: string;
  readonly template: SliceTemplate;
  /** Until a worker has joined it is null, and the work gets the benefit of the doubt. */
  readonly workerSize: WorkerSize | null;
  readonly rooms: readonly Room[];
  /** The first work that counts on it. */
  readonly wantedBy: string | undefined;
}

/** A slice that is up speaks for itself, as it may have been adopted, or made from an earlier template. */
export function emptyBerth(
  group: ScaleGroupRecord,
  zone: string,
  made?: { slice: SliceRecord; workerSize: WorkerSize | null },
): Berth {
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
    rooms: Array<Room>(workerCountOf(template)).fill(room),
    wantedBy: undefined,
  };
}

/** Why the work is wrong for such a slice however empty it is, worded to follow the group's name. */
export function mismatchOf(group: ScaleGroupRecord, berth: Berth, want: Want): string | undefined {
  const { zone, template, workerSize } = berth;
  const { slice: type, hostSelector } = want.template;
  const chipModels = modelsOf(want);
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
  if (group.spec.provider === 'manual') return lentMismatchOf(berth, want);
  if (variant === undefined) return want.chips > 0 ? 'makes VMs without chips' : undefined;
  if (type === undefined && want.chips === 0) return 'makes TPUs, which are not bought for work without chips';
  const vendor = workerSize?.chipVendor ?? 'tpu';
  if (want.only && want.only.vendor !== vendor) return `makes TPUs, and the job keeps to ${want.only.vendor} chips`;
  const model = workerSize?.chipModel?.toLowerCase();
  const family = tpuShapeOf(variant)?.family ?? variant;
  const isWanted = (name: string): boolean => (model === undefined ? name.includes(family) : name === model);
  return chipModels.length === 0 || chipModels.some((name) => isWanted(name.toLowerCase()))
    ? undefined
    : `makes ${model ?? family} chips`;
}

/** What a pool's hosts have is known from the first that was lent. Until then they get the benefit of the doubt. */
function lentMismatchOf({ workerSize, template }: Berth, want: Want): string | undefined {
  if (want.chips === 0) return undefined;
  if (chipsPerWorker(template) === 0) return 'has no template.manual.chipsPerHost';
  const vendor = workerSize?.chipVendor;
  if (vendor && want.only && want.only.vendor !== vendor)
    return `lends ${vendor} chips, and the job keeps to ${want.only.vendor} chips`;
  const chipModels = modelsOf(want);
  const model = workerSize?.chipModel?.toLowerCase();
  const isWanted =
    model === undefined || chipModels.length === 0 || chipModels.some((name) => name.toLowerCase() === model);
  return isWanted ? undefined : `lends ${model} chips`;
}

function modelsOf({ only, template }: Want): readonly string[] {
  return only?.model === undefined ? template.chipModels : [only.model];
}

/** Seats as many of `pods` as fit. A gang that uses a TPU's chips must sit on one slice, so there it is all or none. */
export function pencilIn(berth: Berth, want: Want, pods: number): { berth: Berth; seated: number } {
  const isWhole = want.template.slice !== undefined;
  let left = isWhole && berth.wantedBy !== undefined ? 0 : pods;
  let seated = 0;
  const rooms = berth.rooms.map((room) => {
    const fits = (need: keyof Room): number => (want[need] > 0 ? Math.floor(room[need] / want[need] + 1e-9) : Infinity);
    const taken = Math.min(left, isWhole ? 1 : Infinity, fits('chips'), fits('milliCpu'), fits('memoryMiB'));
    left -= taken;
    seated += taken;
    const after = (need: keyof Room): number => (isWhole ? 0 : Math.max(room[need] - taken * want[need], 0));
    return { chips: after('chips'), milliCpu: after('milliCpu'), memoryMiB: after('memoryMiB') };
  });
  const isSplit = seated < pods && berth.template.acceleratorVariant !== undefined;
  return seated === 0 || isSplit
    ? { berth, seated: 0 }
    : { berth: { ...berth, rooms, wantedBy: berth.wantedBy ?? want.name }, seated };
}
