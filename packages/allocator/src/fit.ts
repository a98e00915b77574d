import {
  type Bounds,
  mostPodsAllowed,
  whyVolumesAreOutOfReach,
  type ChipChoice,
  type ChipModel,
  type ChipRecord,
  type HostRecord,
  isOfChoice,
  isOffered,
  isSubHealthy,
  labelsOf,
  type Origin,
  runtimeOf,
  RUNTIMES,
  type Shape,
  shapeOf,
  type UsageView,
  whyUnschedulable,
  wiringOf,
  type Workload,
} from '@muster/fleet';
import { limits, type Recovery, SLICE_TYPE_LABEL, type Template, WHOLE_CHIP } from '@muster/model';
import { allowsSize, linkedChips } from './links.ts';

/** The job or pool that the pod is for. */
type Owner = Bounds & { readonly id: string };

/** What one pod needs of a host. */
export interface Request extends Shape, Workload {
  /** Pods of one gang talk through their chips' own network. */
  readonly inGang: boolean;
  readonly shunsSubHealth: boolean;
  /** What its job keeps to, of the chips that its template allows. */
  readonly only?: ChipChoice;
  readonly owner?: Owner | undefined;
}

export function requestOf(
  spec: { template: Template; replicas?: number; recovery?: Partial<Recovery> },
  origin?: Origin,
  owner?: Owner,
): Request {
  const { template, replicas = 1, recovery } = spec;
  const { chipCount, demand, chipModels } = shapeOf(template);
  const shunsSubHealth = (recovery?.onSubHealth ?? 'ignore') !== 'ignore';
  return { chipCount, demand, chipModels, template, recovery, origin, inGang: replicas > 1, shunsSubHealth, owner };
}

/** The chips that the pod would get, or what rules the host out, worded to follow "3 hosts". */
export type Fit = { chips: number[] } | { misfit: string };

export function fit(host: HostRecord, usage: UsageView, request: Request, preferredChips: readonly number[] = []): Fit {
  const { chipCount, demand, inGang } = request;
  const ruledOut = whyUnschedulable(host) ?? whyUnsuited(host, request);
  if (ruledOut) return { misfit: ruledOut };
  if (request.owner && mostPodsAllowed(host, request.owner) === 0) return { misfit: whyExcluded(request) };
  if (request.shunsSubHealth && isSubHealthy(host)) return { misfit: 'sub-healthy' };

  if (host.chips.length < chipCount) return { misfit: 'with too few chips' };
  const ofModel = host.chips.filter((chip) => isOfModel(chip, request));
  if (ofModel.length < chipCount) return { misfit: whyOtherChips(host, request) };
  const wiring = wiringOf(host);
  const isWhole = demand.chipShare === WHOLE_CHIP;
  if (isWhole && !allowsSize(wiring.layout, chipCount, inGang)) return { misfit: 'not linked for a pod of that size' };
  const healthy = ofModel.filter((chip) => isUsable(chip, request));
  if (healthy.length < chipCount) return { misfit: 'short of healthy chips' };
  const free = healthy.filter(({ id }) => usage.chipShare(id) + demand.chipShare <= WHOLE_CHIP);
  if (free.length < chipCount) return { misfit: 'short of free chips' };

  if (exceeds(demand.milliCpu, host.facts.milliCpu - usage.milliCpu)) return { misfit: 'short of CPU' };
  if (exceeds(demand.memoryMiB, host.facts.memoryMiB - usage.memoryMiB)) return { misfit: 'short of memory' };
  for (const [resource, wanted] of demand.others ? Object.entries(demand.others) : []) {
    const offered = host.node?.others?.[resource];
    if (offered === undefined) return { misfit: `without ${resource} on their node` };
    if (exceeds(wanted, offered - (usage.others[resource] ?? 0))) return { misfit: `short of ${resource}` };
  }
  if (usage.pods >= limits.podsPerHost) return { misfit: `at the limit of ${limits.podsPerHost} pods` };
  // What other people's pods take counts as one.
  if (host.node && usage.pods > host.node.podLimit) return { misfit: "at their kubelet's limit of pods" };

  if (preferredChips.length === chipCount && preferredChips.every((id) => free.some((chip) => chip.id === id)))
    return { chips: [...preferredChips] };
  if (!isWhole) {
    free.sort((a, b) => usage.chipShare(b.id) - usage.chipShare(a.id));
    return { chips: free.slice(0, chipCount).map(({ id }) => id) };
  }
  const chips = linkedChips(wiring, free, chipCount, inGang);
  return chips ? { chips } : { misfit: 'whose free chips are not linked' };
}

/** Why the host could not run the pod even if it were idle and well, apart from its chips, CPU and memory. */
export function whyUnsuited(host: HostRecord, request: Request): string | null {
  const { hostSelector, slice } = request.template;
  const cannotRun = RUNTIMES[runtimeOf(host)].whyCannotRun(host, request);
  if (cannotRun) return cannotRun;
  const outOfReach = request.owner && whyVolumesAreOutOfReach(host, request.template, request.owner);
  if (outOfReach) return outOfReach;
  const isSelected = Object.entries(hostSelector).every(([name, value]) => labelsOf(host)[name] === value);
  if (!isSelected) return 'not matching hostSelector';
  return slice === undefined || labelsOf(host)[SLICE_TYPE_LABEL] === slice ? null : `outside any ${slice} slice`;
}

export function whyExcluded({ owner }: Request): string {
  return `where Kubernetes did not bind it [${owner?.exclusions?.message}]`;
}

export function isOfModel(chip: ChipModel, { chipModels, only }: Pick<Request, 'chipModels' | 'only'>): boolean {
  const isNamed = chipModels.length === 0 || chipModels.includes(chip.model.toLowerCase());
  return isNamed && (!only || isOfChoice(chip, only));
}

function whyOtherChips({ chips }: HostRecord, { only }: Request): string {
  if (!only || chips.every((chip) => isOfChoice(chip, only))) return 'with other chip models';
  return only.model === undefined
    ? `with chips of another vendor than the ${only.vendor} that the job has run on`
    : `with another chip model than the ${only.model} of the job's other ranks`;
}

export function isUsable(chip: ChipRecord, { inGang }: Pick<Request, 'inGang'>): boolean {
  return isOffered(chip) && (chip.networkHealthy || !inGang);
}

function exceeds(wanted: number, left: number): boolean {
  return wanted > 0 && wanted > left;
}
