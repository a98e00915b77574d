import {
  type ChipChoice,
  currentPods,
  type FleetView,
  hasEnded,
  isLive,
  type JobRecord,
  labelsOf,
  podsOnSlice,
  type PoolRecord,
  requiredChipsOf,
  topologyOf,
} from '@muster/fleet';
import { demandOf, type Template } from '@muster/model';

/** Pods that must be placed together. */
export interface Want {
  /** Such as `job train`. */
  readonly name: string;
  readonly job: JobRecord | undefined;
  readonly template: Template;
  /** What their job holds them to, of the chips that the template allows. */
  readonly only: ChipChoice | undefined;
  readonly pods: number;
  /** How many of them: a pool's pods each stand alone. */
  readonly times: number;
  readonly chips: number;
  readonly milliCpu: number;
  readonly memoryMiB: number;
}

/** The work that fits no ready host, the most urgent first. `queue` is the waiting jobs that lack only room. */
export function wantsOf(fleet: FleetView, queue: readonly JobRecord[]): Want[] {
  // These are not queued until their pods have stopped, but the next slice can boot meanwhile.
  const displaced = [...fleet.slices.values()]
    .filter((slice) => !isLive(slice))
    .flatMap((slice) => podsOnSlice(fleet, slice))
    .flatMap(({ owner }) => fleet.jobs.get(owner.uid) ?? [])
    .filter((job) => !job.queued && !hasEnded(job));

  const jobs = [...new Set(displaced), ...queue].map((job) => {
    const { replicas, template } = job.spec;
    const vacant = replicas - currentPods(fleet, job).length;
    // A slice is replaced whole, whichever of its ranks have been stopped so far.
    const pods = template.slice === undefined || vacant === 0 ? vacant : replicas;
    const required = requiredChipsOf(fleet, job);
    const only = required && pods === replicas ? { vendor: required.vendor } : required;
    return want(template, { name: `job ${job.name}`, job, only, pods, times: 1 });
  });
  const pools = fleet
    .starvedPools()
    .filter(({ spec }) => spec.template.slice === undefined)
    .map((pool) => {
      const owner = fleet.jobs.get(pool.jobId ?? '');
      const only = owner && requiredChipsOf(fleet, owner);
      const name = `pool ${pool.name}`;
      return want(templateOf(fleet, pool), { name, job: undefined, only, pods: 1, times: pool.unplaced });
    });
  return [...jobs, ...pools].filter(({ pods }) => pods > 0);
}

/** A spare is of use only in its ranks' domain, so no slice is bought for it elsewhere. */
function templateOf(fleet: FleetView, { jobId, spec: { template } }: PoolRecord): Template {
  const job = fleet.jobs.get(jobId ?? '');
  const topology = job && topologyOf(job.spec);
  if (!topology?.required || !job) return template;
  const host = fleet.hosts.get(currentPods(fleet, job)[0]?.host ?? '');
  const home = (host && labelsOf(host)[topology.domain]) ?? '';
  return { ...template, hostSelector: { ...template.hostSelector, [topology.domain]: home } };
}

function want(template: Template, fields: Pick<Want, 'name' | 'job' | 'only' | 'pods' | 'times'>): Want {
  const { milliCpu, memoryMiB } = demandOf(template);
  return { ...fields, template, chips: template.chips, milliCpu, memoryMiB };
}
