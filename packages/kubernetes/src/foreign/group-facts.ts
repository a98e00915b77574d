// Someone else's gang, as a job.
import { isDeepStrictEqual } from 'node:util';
import type { V1Pod } from '@kubernetes/client-node';
import {
  factType,
  type FleetView,
  type ForeignJob,
  type ForeignJobRecord,
  type ForeignPod,
  gangNameOf,
  hasSucceeded,
  isCurrent,
  isForeign,
  type Plan,
  put,
  remove,
  type RestartHistory,
  rolesOf,
  tell,
  warn,
  type World,
} from '@muster/fleet';
import { jobSchema, type JobSpec, limits, SUPER_POD_LABEL } from '@muster/model';
import { asOwnerHasIt, newJob, removeJob, renameJob } from '@muster/rescheduler';
import { keyOf } from '../objects.ts';
import type { Gang } from './gang.ts';
import {
  asksForProtection,
  BLOCK_CHIPS,
  ignoredAmong,
  type Marks,
  marksOf,
  MODE,
  numberIn,
  policyOf,
  problemWith,
} from './labels.ts';
import { namingOf } from './names.ts';
import { chipCountOf, isInService, podRecordsOf } from './pod-facts.ts';
import { ranksOf, type Size, sizeOf } from './sizes.ts';

export interface SeenGroup {
  /** `NAMESPACE/NAME`. */
  key: string;
  /** Undefined when it is gone, or not in a protected namespace. */
  gang: Gang | undefined;
  pods: readonly V1Pod[];
  /** The last state of those that have just gone. A kubelet tells how a pod ended only as it removes it. */
  gone?: readonly V1Pod[] | undefined;
  /** Of the nodes of its pods that are going, those that take no new pods. */
  cordoned?: readonly string[] | undefined;
  graceSeconds: number;
  /** What an earlier rescheduler published about it. */
  inherited?: RestartHistory | undefined;
}

export function gangKeyOfJob(job: ForeignJobRecord): string {
  return keyOf({ namespace: job.namespace, name: gangNameOf(job) });
}

export function foreignJobAt(fleet: FleetView, key: string): ForeignJobRecord | undefined {
  return fleet.jobsByName
    .get(key)
    .filter(isForeign)
    .find((job) => gangKeyOfJob(job) === key);
}

export const nothingSeen = factType('kubernetes group unread', () => []);

export const groupSeen = factType('kubernetes group', (world, seen: SeenGroup) => {
  const { fleet } = world;
  const { key, gang, gone = [], cordoned = [] } = seen;
  const pods = seen.pods.filter((pod) => !gang || !isOfNamesake(pod, gang));
  const asGroups = gang?.controlled?.groupKeys.map((each) => foreignJobAt(fleet, each));
  const stored = foreignJobAt(fleet, key) ?? asGroups?.find((job) => job?.foreign.owner.uid === gang?.owner.uid);
  const known = gang && stored?.foreign.owner.uid === gang.owner.uid ? stored : undefined;
  const forgotten = stored && !known ? removeJob(world, stored, 'its gang is gone') : [];
  // One that is switched off is kept, so that switching it on again does not refill its budget.
  if (!gang || (!known && !asksForProtection(gang.marked, pods))) return forgotten;

  // Between attempts there may be no pod to carry the settings, or only one of a role that has none.
  const isShort = pods.length < (gang.controlled ? Math.max(gang.size, 1) : 1);
  const labels = { ...(isShort && known?.labels), ...marksOf(gang.marked, pods) };
  const size = sizeOf(world, gang, pods, labels, known);
  const { name, displaced } = namingOf(fleet, gang, pods, known);
  const described = jobOf(world, { ...seen, gang, pods }, { name, labels, size }, known);
  const records = podRecordsOf(world, described, { pods, gone, cordoned, ...size });
  const replicas = Math.min(Math.max(size.wanted, records.filter(isStanding).length), limits.replicas);
  const roles = rolesOf({ ...described.spec, replicas: ranksOf(world, size, records, known) });
  const job = asOwnerHasIt({ ...described, spec: { ...described.spec, replicas }, roles }, records);
  const kept = new Set(records.map(({ id }) => id));
  return [
    ...forgotten,
    ...(displaced ? renameJob(world, displaced.job, displaced.name) : []),
    ...(known && known.name !== name ? renameJob(world, known, name) : []),
    ...(isDeepStrictEqual(job, known) ? [] : [put('jobs', job)]),
    ...fleet.podsByOwner.get(job.id).flatMap(({ id }) => (kept.has(id) ? [] : [remove('pods', id)])),
    ...records
      .map((pod) => (pod.owner.name === name ? pod : { ...pod, owner: { ...pod.owner, name } }))
      .flatMap((pod) => (isDeepStrictEqual(pod, fleet.pods.get(pod.id)) ? [] : [put('pods', pod)])),
    ...newsOf(job, known),
  ];
});

/** Several failed pods may stand for one rank. */
function isStanding(pod: ForeignPod): boolean {
  return isCurrent(pod) && (pod.exit === null || hasSucceeded(pod));
}

/** Pods name their group without its UID, and the two watches do not keep step. */
function isOfNamesake({ metadata }: V1Pod, { owner: { kind, name, uid } }: Gang): boolean {
  return metadata?.ownerReferences?.some((own) => own.kind === kind && own.name === name && own.uid !== uid) ?? false;
}

/** It has as many ranks as it needs at least. */
function jobOf(
  world: World,
  { gang, pods, graceSeconds, inherited }: SeenGroup & { gang: Gang },
  { name, labels, size }: { name: string; labels: Marks; size: Size },
  known?: ForeignJobRecord,
): ForeignJobRecord {
  const { namespace, owner, running, ended } = gang;
  const unprotected = problemWith(labels);
  const { recovery, annotates, patient } = policyOf(unprotected === null ? labels : {}, graceSeconds, size.independent);
  const counts = pods.filter(isInService).map(chipCountOf);
  const spec = specOf({ replicas: size.least, recovery }, pods, counts, labels, known?.spec);
  const history = known?.foreign.history.total ? known.foreign.history : (inherited ?? { total: 0, restarts: [] });
  const foreign: ForeignJob = {
    ...{ owner, seen: true, running, unprotected, annotates, patient, history },
    exhausted: known?.foreign.exhausted ?? false,
    ...(name !== gang.name && { gangName: gang.name }),
    ...(new Set(counts).size > 1 && { chips: counts.reduce((sum, count) => sum + count) }),
    ...(gang.controlled && { controlled: true }),
    ...(ended && { ended }),
  };
  const job = known ?? newJob(world, { namespace, name, labels, spec, foreign });
  return { ...job, name, labels, spec, roles: rolesOf(spec), foreign };
}

/** Only `topology` and `recovery` decide anything. The rest is for show. */
function specOf(
  { replicas, recovery }: Pick<JobSpec, 'replicas' | 'recovery'>,
  pods: readonly V1Pod[],
  chipCounts: readonly number[],
  marks: Marks,
  known?: JobSpec,
): JobSpec {
  // While pods are missing, the largest may be among them.
  const least = chipCounts.length < replicas ? (known?.template.chips ?? 0) : 0;
  const chips = Math.min(
    chipCounts.reduce((most, count) => Math.max(most, count), least),
    limits.chipsPerHost,
  );
  const image = known?.template.image ?? /\S+/.exec(pods[0]?.spec?.containers[0]?.image ?? '')?.[0];
  const blockReplicas = numberIn(marks, BLOCK_CHIPS) / chips;
  const hasBlocks = Number.isInteger(blockReplicas) && replicas % blockReplicas === 0 && blockReplicas > 0;
  return jobSchema.shape.spec.parse({
    replicas,
    template: image === undefined ? { command: ['unknown'], chips } : { image, chips },
    ...(hasBlocks && { topology: { domain: SUPER_POD_LABEL, required: true, blockReplicas } }),
    readyTimeoutSeconds: 0,
    recovery,
  });
}

function newsOf(job: ForeignJobRecord, known: ForeignJobRecord | undefined): Plan {
  const { unprotected, owner } = job.foreign;
  const subject = { kind: 'Job', namespace: job.namespace, name: job.name };
  const told = ignoredAmong(known?.labels ?? {});
  const warnings = ignoredAmong(job.labels)
    .filter((problem) => !told.includes(problem))
    .map((problem) => warn(subject, 'LabelIgnored', `${problem}; it counts as unset`));
  if (unprotected === known?.foreign.unprotected) return warnings;
  return [
    unprotected === null
      ? tell(subject, 'Protected', `${owner.kind} ${owner.name} has ${MODE}: ${job.labels[MODE]}`)
      : warn(subject, 'NotProtected', unprotected),
    ...warnings,
  ];
}
