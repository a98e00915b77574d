import { allowanceOf, chipsWanted } from '@muster/allocator';
import {
  type ChipChoice,
  currentPods,
  type FleetView,
  gangOf,
  gangSizeOf,
  hasEnded,
  isLive,
  jobOfRank,
  type JobRecord,
  labelsOf,
  originOf,
  podsOnSlice,
  type PoolRecord,
  requiredChipsOf,
  topologyOf,
} from '@muster/fleet';
import { demandOf, type Template } from '@muster/model';

/** What one pod takes, or what one worker has left. */
export type Resources = Readonly<Record<'chips' | 'milliCpu' | 'memoryMiB', number>>;

/** Pods that must be placed together. */
export interface Want {
  /** Such as `job train`. */
  readonly name: string;
  readonly namespace: string;
  readonly job?: JobRecord;
  readonly template: Template;
  /** What their job keeps to, of the chips that the template allows. */
  readonly only?: ChipChoice;
  readonly pods: number;
  /** How many of them: a pool's pods each stand alone. */
  readonly times: number;
  readonly needs: Resources;
}

/** The work that fits no ready host and could run on a new one, the most urgent first. `queue` is the waiting jobs that lack only room. */
export function wantsOf(fleet: FleetView, queue: readonly JobRecord[]): Want[] {
  const mayLeaveKubernetes = (work: JobRecord | PoolRecord): boolean => !originOf(fleet, work).fromKubernetes;
  // These are not queued until their pods have stopped, but the next slice can boot meanwhile.
  const displaced = [...fleet.slices.values()]
    .filter((slice) => !isLive(slice))
    .flatMap((slice) => podsOnSlice(fleet, slice))
    .flatMap((pod) => jobOfRank(fleet, pod) ?? [])
    .filter((job) => !job.queued && !hasEnded(job));

  const jobs = [...new Set(displaced), ...queue].filter(mayLeaveKubernetes).map((job) => {
    const [{ template }, { vacant }, replicas] = [job.spec, gangOf(fleet, job), gangSizeOf(job)];
    // A slice is replaced whole, whichever of its ranks have been stopped so far.
    const pods = template.slice === undefined || vacant === 0 ? vacant : replicas;
    const required = requiredChipsOf(fleet, job);
    const only = required && pods === replicas ? { vendor: required.vendor } : required;
    return want(template, { name: `job ${job.name}`, namespace: job.namespace, job, only, pods, times: 1 });
  });
  const pools = fleet
    .starvedPools()
    .filter(mayLeaveKubernetes)
    .map(({ namespace, name, spec, unplaced }) =>
      want(spec.template, { name: `pool ${name}`, namespace, pods: 1, times: unplaced }),
    );
  const spares = fleet
    .jobsShortOfSpares()
    .filter(mayLeaveKubernetes)
    .map((job) => {
      const [name, times] = [`the spares of job ${job.name}`, job.spareLaunch?.unplaced ?? 0];
      return want(spareTemplateOf(fleet, job), {
        name,
        namespace: job.namespace,
        only: requiredChipsOf(fleet, job),
        pods: 1,
        times,
      });
    });
  const lone = [...pools, ...spares].filter(({ template }) => template.slice === undefined);
  return [...jobs, ...lone].filter(({ pods }) => pods > 0);
}

/** A spare is of use only in its ranks' domain, so no slice is bought for it elsewhere. */
function spareTemplateOf(fleet: FleetView, job: JobRecord): Template {
  const { template } = job.spec;
  const topology = topologyOf(job.spec);
  if (!topology?.required) return template;
  const host = fleet.hosts.get(currentPods(fleet, job)[0]?.host ?? '');
  const home = (host && labelsOf(host)[topology.domain]) ?? '';
  return { ...template, hostSelector: { ...template.hostSelector, [topology.domain]: home } };
}

function want(template: Template, fields: Omit<Want, 'template' | 'needs'>): Want {
  const { milliCpu, memoryMiB } = demandOf(template);
  return { ...fields, template, needs: { chips: template.chips, milliCpu, memoryMiB } };
}

/** Nothing is bought for a job that its namespace's quota would not let start. */
export function withinQuotas(fleet: FleetView, queue: JobRecord[]): JobRecord[] {
  const allowances = new Map<string, number>();
  return queue.filter((job) => {
    const wanted = chipsWanted(fleet, job);
    const allowance = allowances.get(job.namespace) ?? allowanceOf(fleet, job.namespace);
    if (wanted > 0 && wanted > allowance) return false;
    allowances.set(job.namespace, allowance - wanted);
    return true;
  });
}
