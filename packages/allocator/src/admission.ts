// What the cluster's word means for a workload that wants Kubernetes hosts.
import {
  type Admission,
  type FleetView,
  type HostRecord,
  isCurrent,
  type JobRecord,
  originOf,
  type PodRecord,
  type PoolRecord,
  runtimeOf,
  type Shortfall,
  type World,
} from '@muster/fleet';
import { sum } from '@muster/model';
import { isOfModel, requestOf, whyUnsuited } from './fit.ts';
import { isShielded, possibleVictims, type Victim } from './queue/victims.ts';
import { hostsIn, outerScopeOf, requestIn } from './scopes.ts';

const ANSWER_LASTS_MS = 2000;
/** Parts of a whole do not add up exactly. */
const WHOLE = 1 - 1e-9;

export function whyNotAdmitted({ admission }: { readonly admission?: Admission | undefined }): string | undefined {
  return admission?.refusal ? `not admitted: ${admission.refusal.message}` : admission?.doubt;
}

/** The doubt that keeps these jobs, or spares if there are none, from giving way. */
export function doubtAgainst({ admission }: JobRecord, victims: readonly Victim[]): string | undefined {
  return admission?.contested && victims.length === 0 ? undefined : admission?.doubt;
}

/** The job as it stands for what harms others, which a doubt rules out as a refusal does. */
export function withDoubtAsRefusal(job: JobRecord): JobRecord {
  const { doubt, refusal } = job.admission ?? {};
  return doubt && !refusal ? { ...job, admission: { refusal: { message: doubt, needsPerson: false } } } : job;
}

/** Whether the cluster refuses the job, and no other host suits it. */
export function isShutOut(fleet: FleetView, job: JobRecord): boolean {
  if (!job.admission?.refusal) return false;
  const request = requestOf(job.spec, originOf(fleet, job));
  for (const host of hostsIn(fleet, outerScopeOf(fleet, job)))
    if (runtimeOf(host) === 'process' && !whyUnsuited(host, request)) return false;
  return true;
}

/** A Kubernetes host like those that the cluster should be asked about. */
export function sampleHostFor(
  fleet: FleetView,
  work: JobRecord | PoolRecord,
  preferred?: HostRecord,
): HostRecord | undefined {
  const request =
    'phase' in work
      ? requestIn(fleet, work, outerScopeOf(fleet, work))
      : requestOf(work.spec, originOf(fleet, work), work);
  const suits = (host: HostRecord): boolean =>
    host.node !== undefined &&
    host.chips.filter((chip) => isOfModel(chip, request)).length >= request.chipCount &&
    !whyUnsuited(host, request);
  if (preferred && suits(preferred)) return preferred;
  for (const host of fleet.hosts.values()) if (suits(host)) return host;
  return undefined;
}

/** `overtaken`: it is recent, but pods that were placed since may have taken the share that it counted on. */
export function answerOf({ fleet, now }: World, { admission }: JobRecord): 'fresh' | 'overtaken' | 'old' {
  const { answeredAt = -Infinity, triedAt = -Infinity, counted } = admission ?? {};
  const isLater = (pod: PodRecord): boolean =>
    pod.runtime === 'kubernetes' && isCurrent(pod) && pod.createdAt >= answeredAt;
  if (counted && now - answeredAt <= ANSWER_LASTS_MS && [...fleet.pods.values()].some(isLater)) return 'overtaken';
  return now - triedAt <= ANSWER_LASTS_MS ? 'fresh' : 'old';
}

/** Those that give way for their share of a quota or a queue. */
export interface Share {
  readonly spares: PodRecord[];
  readonly victims: Victim[];
}

/** The least that makes up the job's shortfalls, spares first; undefined if nothing does. */
export function shareFor(world: World, job: JobRecord, mayPreempt: boolean): Share | undefined {
  const { fleet } = world;
  const shortfalls = job.admission?.refusal?.shortfalls;
  if (!shortfalls) return undefined;
  const share: Share = { spares: [], victims: [] };
  const lacking = ({ spares, victims }: Share): Shortfall[] => {
    const ids = [...spares.map(({ id }) => id), ...victims.map((victim) => victim.job.id)];
    return shortfalls.filter((parts) => sum(ids.map((id) => parts[id] ?? 0)) < WHOLE);
  };
  const helps = (id: string): boolean => lacking(share).some((parts) => id in parts);

  for (const spare of fleet.spares()) if (helps(spare.id)) share.spares.push(spare);
  for (const victim of mayPreempt && lacking(share).length > 0 ? possibleVictims(world, job) : [])
    if (helps(victim.job.id) && !isShielded(fleet, job, victim, [share.victims])) share.victims.push(victim);
  if (lacking(share).length > 0) return undefined;

  // Those taken later may have made one taken earlier needless.
  let { victims } = share;
  for (const spared of share.victims.toReversed()) {
    const others = victims.filter((victim) => victim !== spared);
    if (lacking({ ...share, victims: others }).length === 0) victims = others;
  }
  if (doubtAgainst(job, victims)) return undefined;
  return { spares: lacking({ spares: [], victims }).length > 0 ? share.spares : [], victims };
}
