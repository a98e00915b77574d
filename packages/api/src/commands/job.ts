import { isDeepStrictEqual } from 'node:util';
import { headroomWarnings } from '@muster/allocator';
import { gangOf, hasEnded, type JobRecord, qualifiedName, type Rights, type World } from '@muster/fleet';
import type { JobManifest, Problem } from '@muster/model';
import { newJob, withSpec } from '@muster/rescheduler';
import { jobView } from '../views/views.ts';
import { type Outcome, refused, stored } from './outcome.ts';
import { priorityWarnings, submittedBy } from './rights.ts';

export function applyJob(world: World, { metadata, spec }: JobManifest, submitter: Rights): Outcome {
  const { fleet } = world;
  const { namespace, name, labels } = metadata;
  const [existing] = fleet.jobsByName.get(qualifiedName(metadata));
  if (existing?.instance)
    return refused(['metadata', 'name'], `is an instance of instance set ${existing.instance.setName}; edit that`);
  const placed = existing !== undefined && existing.attempt > 0;
  const problems = placed ? fixedFieldProblems(existing, spec, isTurnedAway(world, existing)) : [];
  if (problems.length > 0) return { problems };

  const job = existing ? withSpec({ ...existing, labels }, spec) : newJob(world, { namespace, name, labels, spec });
  return stored('jobs', existing, submittedBy(submitter, existing, job), jobView, (after, record) =>
    hasEnded(record)
      ? tooLateWarnings(existing, record)
      : [...priorityWarnings(record), ...headroomWarnings(after, record)],
  );
}

function tooLateWarnings(before: JobRecord | undefined, { name, phase, spec }: JobRecord): string[] {
  if (before?.phase !== 'Failed' || phase !== 'Failed' || spec.recovery.retries <= before.spec.recovery.retries)
    return [];
  return [`job ${name} has failed, and more retries do not start it again; delete it, and apply it once more`];
}

/** The cluster refuses its pods, and none runs. */
function isTurnedAway({ fleet }: World, job: JobRecord): boolean {
  return job.admission?.refusal !== undefined && gangOf(fleet, job).count('current') === 0;
}

/** Running pods were started with these, so they cannot change under them. */
function fixedFieldProblems(
  { spec: before, name }: JobRecord,
  after: JobManifest['spec'],
  mayCorrect: boolean,
): Problem[] {
  const stops = ({ recovery }: JobManifest['spec']): boolean => recovery.onDisconnect === 'stop';
  const fields = [
    { path: ['spec', 'replicas'], same: before.replicas === after.replicas },
    { path: ['spec', 'template'], same: mayCorrect || isDeepStrictEqual(before.template, after.template) },
    { path: ['spec', 'topology'], same: isDeepStrictEqual(before.topology, after.topology) },
    { path: ['spec', 'recovery', 'signal'], same: before.recovery.signal === after.recovery.signal },
    // Each pod records whether it freezes, so a change between `freeze` and `keep` can wait for the next ones.
    { path: ['spec', 'recovery', 'onDisconnect'], same: stops(before) === stops(after) },
  ];
  const message = `cannot change once the job has been placed; delete job ${name} first, or use another name`;
  return fields.filter(({ same }) => !same).map(({ path }) => ({ path, message }));
}
