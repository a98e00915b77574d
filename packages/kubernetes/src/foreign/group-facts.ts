// Someone else's gang, as a job.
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
import { labelOf } from '../objects.ts';
import type { Gang } from './gang.ts';
import { BLOCK_CHIPS, type Marks, marksOf, MODE, policyOf, problemWith } from './labels.ts';
import { chipCountOf, podRecordsOf } from './pod-facts.ts';

export interface SeenGroup {
  /** `NAMESPACE/NAME`. */
  key: string;
  /** Undefined when it is gone, or not in a protected namespace. */
  gang: Gang | undefined;
  pods: readonly V1Pod[];
  /** The last state of those that have just gone. A kubelet tells how a pod ended only as it removes it. */
  gone?: readonly V1Pod[] | undefined;
  graceSeconds: number;
  /** What an earlier rescheduler published about it. */
  inherited?: RestartHistory | undefined;
}

export function foreignJobAt(fleet: FleetView, key: string): ForeignJobRecord | undefined {
  return fleet.jobsByName.get(key).find(isForeign);
}

/** Whether it asks for protection, in words that are understood or not. */
function asksForProtection(gang: Gang, pods: readonly V1Pod[]): boolean {
  const asks = (mode: string | undefined): boolean => mode !== undefined && mode !== 'off';
  const own = labelOf(gang.marked, MODE);
  return own === undefined ? pods.some((pod) => asks(labelOf(pod, MODE))) : asks(own);
}

export const groupSeen = factType('kubernetes group', (world, seen: SeenGroup) => {
  const { fleet } = world;
  const { key, gang, gone = [] } = seen;
  const pods = seen.pods.filter((pod) => !gang || !isOfNamesake(pod, gang));
  const stored = foreignJobAt(fleet, key);
  const known = gang && stored?.foreign.owner.uid === gang.owner.uid ? stored : undefined;
  const forgotten = stored && !known ? removeJob(world, stored, 'its PodGroup is gone') : [];
  // One that is switched off is kept, so that switching it on again does not refill its budget.
  if (!gang || (!known && !asksForProtection(gang, pods))) return forgotten;

  const described = jobOf(world, { ...seen, gang, pods }, known);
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

/** Pods name their group without its UID, and the two watches do not keep step. */
function isOfNamesake({ metadata }: V1Pod, { owner: { kind, name, uid } }: Gang): boolean {
  return metadata?.ownerReferences?.some((own) => own.kind === kind && own.name === name && own.uid !== uid) ?? false;
}

function jobOf(world: World, seen: SeenGroup & { gang: Gang }, known?: ForeignJobRecord): ForeignJobRecord {
  const { gang, pods, graceSeconds, inherited } = seen;
  const { namespace, name, owner, running } = gang;
  const found = marksOf(gang.marked, pods);
  // Between attempts there may be no pod to carry the settings.
  const labels = pods.length === 0 ? { ...known?.labels, ...found.marks } : found.marks;
  const unprotected = found.disputed ?? problemWith(labels);
  const { recovery, annotates, patient } = policyOf(unprotected === null ? labels : {}, graceSeconds);
  const spec = specOf(gang, pods, labels, recovery, known?.spec);
  const history = known?.foreign.history.total ? known.foreign.history : (inherited ?? { total: 0, restarts: [] });
  const exhausted = known?.foreign.exhausted ?? false;
  const foreign = { owner, seen: true, running, unprotected, annotates, patient, history, exhausted };
  const job = known ?? newJob(world, { namespace, name, labels, spec, foreign });
  return { ...job, labels, spec, roles: rolesOf(spec), foreign };
}

/** Only `replicas`, `topology` and `recovery` decide anything. The template is for show. */
function specOf(gang: Gang, pods: readonly V1Pod[], marks: Marks, recovery: Recovery, known?: JobSpec): JobSpec {
  const replicas = Math.min(Math.max(gang.size, 1), limits.replicas);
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
