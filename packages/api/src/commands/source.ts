// Resources that follow an object in Kubernetes.
import { isDeepStrictEqual } from 'node:util';
import {
  type FleetView,
  instancesOf,
  type JobRecord,
  type Plan,
  type PodRecord,
  put,
  type Source,
  SOURCED_TABLES,
  type SourcedKind,
  type SourcedRecord,
  sourcedRecordNamed,
  type UnknownPod,
  unknownPodsOf,
  type World,
} from '@muster/fleet';
import { type Manifest, MusterError, problemError } from '@muster/model';
import { revisionOf } from '@muster/pools';
import { removeJob } from '@muster/rescheduler';
import { privilegeProblems } from './admission.ts';
import { applyOne } from './apply.ts';
import { planDeletion } from './delete.ts';

export type SourcedManifest = Extract<Manifest, { kind: SourcedKind }>;

/** Creates or updates the object's record, or throws why not. `newId` is for a record that is made again. */
export function planFromSource(world: World, manifest: SourcedManifest, source: Source, newId?: string): Plan {
  const { kind, metadata } = manifest;
  const existing = sourcedRecordNamed(world.fleet, kind, metadata);
  if (existing && existing.source?.uid !== source.uid) {
    const origin = existing.source ? `another ${existing.source.kind} of ${existing.source.apiVersion}` : 'elsewhere';
    throw new MusterError('conflict', `Muster already has a ${kind} named ${metadata.name}, from ${origin}`);
  }
  const problems = privilegeProblems(world.fleet, manifest, true);
  if (problems.length > 0) throw problemError('invalid', problems);
  // Kubernetes does not say who made the object.
  const outcome = applyOne(world, manifest, {
    maxPriority: world.settings.customResourceMaxPriority,
    unprivileged: true,
  });
  if ('problems' in outcome) throw problemError('conflict', outcome.problems);

  const table = SOURCED_TABLES[kind];
  const [first, ...rest] = outcome.plan;
  const applied = first?.type === 'write' ? (first.row as typeof existing) : existing;
  const record = applied && { ...applied, id: existing?.id ?? newId ?? applied.id, source };
  return record && !isDeepStrictEqual(record, existing) ? [put(table, record), ...rest] : [];
}

/** The cap is the admin's, so a new one reaches stored work whether or not its object changes. */
export function planPriorityCap({ fleet, settings }: World, { id }: SourcedRecord): Plan {
  const maxPriority = settings.customResourceMaxPriority;
  const [job, set] = [fleet.jobs.get(id), fleet.instanceSets.get(id)];
  if (job && job.maxPriority !== maxPriority) return [put('jobs', { ...job, maxPriority })];
  if (!set || set.maxPriority === maxPriority) return [];
  const instances = instancesOf(fleet, id).map((each) => put('jobs', { ...each, maxPriority }));
  return [put('instanceSets', { ...set, maxPriority }), ...instances];
}

/** For an object that has been deleted. A later record of the same name is left alone. */
export function planSourceDeleted(
  world: World,
  reference: { kind: SourcedKind; namespace: string; name: string },
  uid: string,
): Plan {
  const record = sourcedRecordNamed(world.fleet, reference.kind, reference);
  return record?.source?.uid === uid ? planDeletion(world, reference) : [];
}

/** The same, but the pods with these ids run on, as unknown pods that hold their chips. */
export function planSourceOrphaned(
  world: World,
  reference: { kind: SourcedKind; namespace: string; name: string },
  uid: string,
  podIds: ReadonlySet<string>,
): Plan {
  const { fleet } = world;
  const record = sourcedRecordNamed(fleet, reference.kind, reference);
  if (record?.source?.uid !== uid) return [];
  const instances = instancesOf(fleet, record.id);
  const kept = [record, ...instances]
    .flatMap(({ id }) => fleet.podsByOwner.get(id))
    .filter((pod) => podIds.has(pod.id) && !pod.stop && pod.state !== 'ended');
  const keptIds = new Set(kept.map(({ id }) => id));
  const removal = [
    ...planDeletion(world, reference),
    ...instances.flatMap((job) => removeJob(world, job, 'its set was deleted')),
  ];
  return [
    ...removal.filter((action) => !(action.type === 'write' && action.table === 'pods' && keptIds.has(action.id))),
    ...kept.map((pod) => put('pods', orphanOf(fleet, pod))),
  ];
}

function orphanOf(fleet: FleetView, pod: PodRecord): UnknownPod {
  const job = fleet.jobs.get(pod.owner.uid);
  const placement = 'left running when its owner was deleted; delete it to end it';
  return { ...pod, kind: 'unknown', orphaned: true, ran: job && digestOf(job), placement };
}

function digestOf({ spec: { replicas, template, topology }, instance }: JobRecord): string {
  return instance?.revision ?? revisionOf({ replicas, template, topology });
}

/** The record's jobs that are held for orphans which run just what they would start. */
export function jobsWithOwnOrphans(fleet: FleetView, { id }: SourcedRecord): JobRecord[] {
  const job = fleet.jobs.get(id);
  return (job ? [job] : instancesOf(fleet, id)).filter((each) => {
    const found = fleet.restoreHolds.get(each.id) ? unknownPodsOf(fleet, each) : [];
    return found.length > 0 && found.every(({ ran }) => ran === digestOf(each));
  });
}
