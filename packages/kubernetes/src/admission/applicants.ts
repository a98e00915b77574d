// Whose pods the cluster is asked about, and what one of them would look like.
import type { V1Pod } from '@kubernetes/client-node';
import {
  type Admission,
  type FleetView,
  type HostRecord,
  type JobRecord,
  MAIN_ROLE,
  newPod,
  type PodRecord,
  type PoolPod,
  type PoolRecord,
  type RankPod,
  type SparePod,
  templateOf,
} from '@muster/fleet';
import { demandOf } from '@muster/model';
import type { Context } from '../context.ts';
import { ownerUidOf } from '../objects.ts';
import { isAdmitted, queueNamedBy } from '../pod-groups.ts';
import { podManifest } from '../pod-manifest.ts';
import { schedulerOf } from '../scheduler-choice.ts';

const SAMPLE_ID = '0000000000000000';
export const DEFAULT_QUEUE = 'default';

/** A job's ranks, its spares, or a pool's pods. */
export type Applicant =
  | { readonly kind: 'Job' | 'Spares'; readonly key: string; readonly work: JobRecord }
  | { readonly kind: 'Pool'; readonly key: string; readonly work: PoolRecord };

export function applicantKey({ kind, uid }: Pick<PodRecord['owner'], 'kind' | 'uid'>): string {
  return `${kind} ${uid}`;
}

export function applicantOf(fleet: FleetView, key: string): Applicant | undefined {
  const [kind, id = ''] = key.split(' ');
  const [job, pool] = [fleet.jobs.get(id), fleet.pools.get(id)];
  if (kind === 'Pool') return pool && { kind, key, work: pool };
  return job && !job.foreign && (kind === 'Job' || kind === 'Spares') ? { kind, key, work: job } : undefined;
}

export function admissionOf({ kind, work }: Applicant): Admission | undefined {
  return kind === 'Spares' ? work.spareLaunch?.admission : work.admission;
}

/** Undefined if Volcano does not bind its pods. A job that has a group stays in that group's queue. */
export function queueOf(context: Context, { kind, work }: Applicant): string | undefined {
  if (!schedulerOf(context, work.spec.template, kind === 'Job' ? work : undefined).hasGroups) return undefined;
  const [group] = kind === 'Job' ? context.podGroups.where(ownerUidOf, work.id) : [];
  return group?.spec.queue ?? queueNamedBy(context.engine.fleet, work) ?? DEFAULT_QUEUE;
}

/** One of its pods, as it would be on that host. */
export function sampleOf(
  context: Context,
  applicant: Applicant,
  host: HostRecord,
): { pod: PodRecord; manifest: V1Pod } {
  const { engine, volcanoPicksChips } = context;
  const { fleet } = engine;
  const pod = samplePod(applicant, host);
  const template = templateOf(fleet, pod) ?? applicant.work.spec.template;
  const job = applicant.kind === 'Job' ? applicant.work : undefined;
  const gang = job && { job, pods: [pod], blocks: [0] };
  const scheduler = schedulerOf(context, template, job);
  return {
    pod,
    manifest: podManifest({ fleet, pod, host, template, gang, scheduler, volcanoPicksChips, decidedAt: 0n }),
  };
}

function samplePod({ kind, work }: Applicant, host: HostRecord): PodRecord {
  const { id: uid, name, namespace, spec } = work;
  const identity = {
    id: SAMPLE_ID,
    name: `${name}-0-${SAMPLE_ID.slice(0, 6)}`,
    namespace,
    owner: { kind, name, uid },
    rank: 0,
    attempt: 1,
    chips: host.chips.slice(0, spec.template.chips).map(({ id }) => id),
    demand: demandOf(spec.template),
    port: 1,
  };
  const where = {
    runtime: 'kubernetes',
    host: host.id,
    address: host.facts.address,
    createdAt: 0,
    placement: '',
  } as const;
  if (kind === 'Pool') {
    const own = { kind: 'pool', revision: work.revision, deferred: false, grant: null, restartBy: null } as const;
    return newPod<PoolPod>(identity, { ...own, ...where });
  }
  return kind === 'Job'
    ? newPod<RankPod>(identity, { kind: 'rank', role: MAIN_ROLE, deferred: false, ...where })
    : newPod<SparePod>(identity, { kind: 'spare', ...where });
}

/** Whether it has a group that Volcano has admitted. */
export function isEnqueued({ podGroups }: Context, { kind, work }: Applicant): boolean {
  return kind === 'Job' && podGroups.where(ownerUidOf, work.id).some(isAdmitted);
}
