// Someone else's PodGroup, as a job.
import { isDeepStrictEqual } from 'node:util';
import type { V1Pod } from '@kubernetes/client-node';
import {
  type FleetView,
  type ForeignJobRecord,
  forgetForeignJob,
  hasEnded,
  hasSucceeded,
  isCurrent,
  isForeign,
  newJob,
  type Plan,
  type PodRecord,
  put,
  remove,
  type RestartHistory,
  tell,
  warn,
  type World,
} from '@muster/fleet';
import { jobSchema, type JobSpec, limits, type Recovery, SUPER_POD_LABEL } from '@muster/model';
import { isTerminating, keyOf, type PodGroup } from '../kinds.ts';
import { labelOf, OWNER_UID } from '../marks.ts';
import { BLOCK_CHIPS, isOff, type Marks, marksOf, MODE, policyOf, problemWith } from './labels.ts';
import { chipCountOf, podRecordsOf } from './pod-facts.ts';

const RUNNING_PHASES = ['Running', 'Unknown'];

export interface GroupSight {
  /** `NAMESPACE/NAME`. */
  key: string;
  /** Undefined when it is gone, or not in a protected namespace. */
  group: PodGroup | undefined;
  pods: readonly V1Pod[];
  graceSeconds: number;
  /** What an earlier rescheduler published about it. */
  inherited?: RestartHistory | undefined;
}

/** The key of the group that a pod belongs to. */
export function groupKeyOf({ metadata }: V1Pod): string | undefined {
  const name = metadata?.annotations?.['scheduling.k8s.io/group-name'];
  return name && keyOf({ namespace: metadata.namespace, name });
}

export function foreignJobAt(fleet: FleetView, key: string): ForeignJobRecord | undefined {
  return fleet.jobsByName.get(key).find(isForeign);
}

/** Whether it asks for protection, in words that are understood or not. */
function asksForProtection(group: PodGroup, pods: readonly V1Pod[]): boolean {
  const asks = (mode: string | undefined): boolean => mode !== undefined && mode !== 'off';
  const own = labelOf(group, MODE);
  return own === undefined ? pods.some((pod) => asks(labelOf(pod, MODE))) : asks(own);
}

export function isOthers(group: PodGroup | undefined): group is PodGroup {
  return group !== undefined && !isTerminating(group) && labelOf(group, OWNER_UID) === undefined;
}

export function planGroup(world: World, sight: GroupSight): Plan {
  const { fleet } = world;
  const { key, group, pods } = sight;
  const stored = foreignJobAt(fleet, key);
  const known = isOthers(group) && stored?.foreign.owner.uid === ownerOf(group).uid ? stored : undefined;
  const forgotten = stored && !known ? forgetForeignJob(fleet, stored) : [];
  // One that is switched off is kept, so that switching it on again does not refill its budget.
  if (!isOthers(group) || (!known && !asksForProtection(group, pods))) return forgotten;

  const described = jobOf(world, { ...sight, group }, known);
  const records = podRecordsOf(world, described, pods);
  const job = revived(described, records);
  const kept = new Set(records.map(({ id }) => id));
  return [
    ...forgotten,
    ...(isDeepStrictEqual(job, known) ? [] : [put('jobs', job)]),
    ...fleet.podsByOwner.get(job.id).flatMap(({ id }) => (kept.has(id) ? [] : [remove('pods', id)])),
    ...records.flatMap((pod) => (isDeepStrictEqual(pod, fleet.pods.get(pod.id)) ? [] : [put('pods', pod)])),
    ...newsOf(job, known),
  ];
}

function ownerOf({ metadata }: PodGroup): ForeignJobRecord['foreign']['owner'] {
  const { kind = 'PodGroup', name = '', uid = '' } = { ...metadata, ...metadata?.ownerReferences?.[0] };
  return { kind, name, uid };
}

function jobOf(world: World, sight: GroupSight & { group: PodGroup }, known?: ForeignJobRecord): ForeignJobRecord {
  const { group, pods, graceSeconds, inherited } = sight;
  const { namespace = '', name = '' } = group.metadata ?? {};
  const found = marksOf(group, pods);
  // Between attempts there may be no pod to carry the settings.
  const labels = pods.length === 0 ? { ...known?.labels, ...found.marks } : found.marks;
  const unprotected = found.disputed ?? (isOff(labels) ? `${MODE} is off` : problemWith(labels));
  const { recovery, annotates, patient } = policyOf(unprotected === null ? labels : {}, graceSeconds);
  const spec = specOf(group, pods, labels, recovery, known?.spec);
  const running = RUNNING_PHASES.includes(group.status?.phase ?? '');
  const history = known?.foreign.history.total ? known.foreign.history : (inherited ?? { total: 0, restarts: [] });
  const job = {
    ...(known ?? { ...newJob(world, { namespace, name, labels, spec }), queued: false }),
    labels,
    spec,
    foreign: {
      owner: ownerOf(group),
      seen: true,
      running,
      unprotected,
      annotates,
      patient,
      history,
      exhausted: known?.foreign.exhausted ?? false,
    },
  };
  if (job.attempt > 0) return job;
  // The budget is set once, when the job is first seen running.
  const starts = running && unprotected === null;
  const reason = starts ? 'not every pod is ready' : running ? '' : 'its PodGroup is not running';
  return { ...job, attempt: starts ? 1 : 0, retriesLeft: recovery.retries, reason };
}

/** Only `replicas`, `topology` and `recovery` decide anything. The template is for show. */
function specOf(group: PodGroup, pods: readonly V1Pod[], marks: Marks, recovery: Recovery, known?: JobSpec): JobSpec {
  const replicas = Math.min(Math.max(group.spec?.minMember ?? 1, 1), limits.replicas);
  const chips = Math.min(
    pods.reduce((most, pod) => Math.max(most, chipCountOf(pod)), known?.template.chips ?? 0),
    limits.chipsPerHost,
  );
  const image = known?.template.image ?? /\S+/.exec(pods[0]?.spec?.containers[0]?.image ?? '')?.[0];
  const blockReplicas = Number(marks[BLOCK_CHIPS]) / chips;
  const hasBlocks = Number.isInteger(blockReplicas) && replicas % blockReplicas === 0 && blockReplicas > 0;
  return jobSchema.shape.spec.parse({
    replicas,
    template: image === undefined ? { command: ['unknown'], chips } : { image, chips },
    ...(hasBlocks && { topology: { domain: SUPER_POD_LABEL, required: true, blockReplicas } }),
    readyTimeoutSeconds: 0,
    recovery,
  });
}

/** The owner has the last word on whether its job is over. */
function revived(job: ForeignJobRecord, records: PodRecord[]): ForeignJobRecord {
  const unfinished = records.filter((pod) => isCurrent(pod) && !hasSucceeded(pod));
  const runsAgain = hasEnded(job) && unfinished.length > 0 && unfinished.every(({ state }) => state !== 'ended');
  return runsAgain ? { ...job, phase: 'Running', reason: 'its owner has started new pods' } : job;
}

function newsOf(job: ForeignJobRecord, known: ForeignJobRecord | undefined): Plan {
  const { unprotected, owner } = job.foreign;
  if (unprotected === known?.foreign.unprotected) return [];
  const subject = { kind: 'Job', namespace: job.namespace, name: job.name };
  return unprotected === null
    ? [tell(subject, 'Protected', `the PodGroup of ${owner.kind} ${owner.name} has ${MODE}: ${job.labels[MODE]}`)]
    : [warn(subject, 'NotProtected', unprotected)];
}
