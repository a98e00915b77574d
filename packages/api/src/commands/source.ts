// Resources that follow an object in Kubernetes.
import { isDeepStrictEqual } from 'node:util';
import {
  type Plan,
  put,
  type Source,
  SOURCED_TABLES,
  type SourcedKind,
  sourcedRecordNamed,
  type World,
} from '@muster/fleet';
import { type Manifest, MusterError, problemError } from '@muster/model';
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

/** For an object that has been deleted. A later record of the same name is left alone. */
export function planSourceDeleted(
  world: World,
  reference: { kind: SourcedKind; namespace: string; name: string },
  uid: string,
): Plan {
  const record = sourcedRecordNamed(world.fleet, reference.kind, reference);
  return record?.source?.uid === uid ? planDeletion(world, reference) : [];
}
