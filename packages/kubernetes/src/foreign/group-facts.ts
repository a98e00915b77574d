// Someone else's PodGroup, as a job.
import { isDeepStrictEqual } from 'node:util';
import type { V1Pod } from '@kubernetes/client-node';
import {
  factType,
  type FleetView,
  type ForeignJobRecord,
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
import { jobSchema, type JobSpec, limits, type Recovery, SUPER_POD_LABEL } from '@muster/model';
import { asOwnerHasIt, newJob, removeJob } from '@muster/rescheduler';
import { isTerminating, keyOf, labelOf, ownerUidOf, type PodGroup } from '../objects.ts';
import { BLOCK_CHIPS, type Marks, marksOf, MODE, policyOf, problemWith } from './labels.ts';
import { chipCountOf, podRecordsOf } from './pod-facts.ts';

const RUNNING_PHASES = ['Running', 'Unknown'];

export interface SeenGroup {
  /** `NAMESPACE/NAME`. */
  key: string;
  /** Undefined when it is gone, or not in a protected namespace. */
  group: PodGroup | undefined;
  pods: readonly V1Pod[];
  /** The last state of those that have just gone. A kubelet tells how a pod ended only as it removes it. */
  gone?: readonly V1Pod[] | undefined;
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
  return group !== undefined && !isTerminating(group) && ownerUidOf(group) === undefined;
}

export const groupSeen = factType('kubernetes group', (world, seen: SeenGroup) => {
  const { fleet } = world;
  const { key, group, gone = [] } = seen;
  const pods = seen.pods.filter((pod) => !group || !isOfNamesake(pod, group));
  const stored = foreignJobAt(fleet, key);
  const known = isOthers(group) && stored?.foreign.owner.uid === ownerOf(group).uid ? stored : undefined;
  const forgotten = stored && !known ? removeJob(world, stored, 'its PodGroup is gone') : [];
  // One that is switched off is kept, so that switching it on again does not refill its budget.
  if (!isOthers(group) || (!known && !asksForProtection(group, pods))) return forgotten;

  const described = jobOf(world, { ...seen, group, pods }, known);
  const records = podRecordsOf(world, described, pods, gone);
  const job = asOwnerHasIt(described, records);
  const kept = new Set(records.map(({ id }) => id));
  return [
    ...forgotten,
    ...(isDeepStrictEqual(job, known) ? [] : [put('jobs', job)]),
    ...fleet.podsByOwner.get(job.id).flatMap(({ id }) => (kept.has(id) ? [] : [remove('pods', id)])),
    ...records.flatMap((pod) => (isDeepStrictEqual(pod, fleet.pods.get(pod.id)) ? [] : [put('pods', pod)])),
    ...newsOf(job, known),
  ];
});

function ownerOf({ metadata }: PodGroup): ForeignJobRecord['foreign']['owner'] {
  const { kind = 'PodGroup', name = '', uid = '' } = { ...metadata, ...metadata?.ownerReferences?.[0] };
  return { kind, name, uid };
}

/** Pods name their group without its UID, and the two watches do not keep step. */
function isOfNamesake({ metadata }: V1Pod, group: PodGroup): boolean {
  const { kind, name, uid } = ownerOf(group);
  return metadata?.ownerReferences?.some((own) => own.kind === kind && own.name === name && own.uid !== uid) ?? false;
}

function jobOf(world: World, seen: SeenGroup & { group: PodGroup }, known?: ForeignJobRecord): ForeignJobRecord {
  const { group, pods, graceSeconds, inherited } = seen;
  const { namespace = '', name = '' } = group.metadata ?? {};
  const found = marksOf(group, pods);
  // Between attempts there may be no pod to carry the settings.
  const labels = pods.length === 0 ? { ...known?.labels, ...found.marks } : found.marks;
  const unprotected = found.disputed ?? problemWith(labels);
  const { recovery, annotates, patient } = policyOf(unprotected === null ? labels : {}, graceSeconds);
  const spec = specOf(group, pods, labels, recovery, known?.spec);
  const running = RUNNING_PHASES.includes(group.status?.phase ?? '');
  const history = known?.foreign.history.total ? known.foreign.history : (inherited ?? { total: 0, restarts: [] });
  const exhausted = known?.foreign.exhausted ?? false;
  const foreign = { owner: ownerOf(group), seen: true, running, unprotected, annotates, patient, history, exhausted };
  const job = known ?? newJob(world, { namespace, name, labels, spec, foreign });
  return { ...job, labels, spec, roles: rolesOf(spec), foreign };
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

function newsOf(job: ForeignJobRecord, known: ForeignJobRecord | undefined): Plan {
  const { unprotected, owner } = job.foreign;
  if (unprotected === known?.foreign.unprotected) return [];
  const subject = { kind: 'Job', namespace: job.namespace, name: job.name };
  return unprotected === null
    ? [tell(subject, 'Protected', `the PodGroup of ${owner.kind} ${owner.name} has ${MODE}: ${job.labels[MODE]}`)]
    : [warn(subject, 'NotProtected', unprotected)];
}
