import { isDeepStrictEqual } from 'node:util';
import {
  automationOf,
  currentPods,
  gangOf,
  hasEnded,
  hasLeft,
  historyOf,
  type Instance,
  type InstanceJob,
  type InstanceSetRecord,
  instancesOf,
  isServing,
  lookAgain,
  type Plan,
  put,
  qualifiedName,
  withRights,
  type World,
} from '@muster/fleet';
import { backOffMs, instanceName, type JobSpec, limitOf } from '@muster/model';
import { failJob, newJob, removeJob, withSpec } from './job-machine.ts';
import { ownerOf } from './owners.ts';
import { ranksOf } from './wording.ts';

const FIRST_BACKOFF_MS = 1000;
const LONGEST_BACKOFF_MS = 300_000;
/** An instance that lasted this long was no failure to start. */
const STEADY_MS = 600_000;

/** Brings a set's jobs to its size and template, and replaces those that end. A set that is gone wants none. */
export function syncInstances(world: World, setId: string): Plan {
  const { fleet } = world;
  const set = fleet.instanceSets.get(setId);
  const jobs = instancesOf(fleet, setId);
  const wanted = jobs.filter(({ instance }) => instance.index < (set?.spec.instances ?? 0));
  const surplus = jobs
    .slice(wanted.length)
    .flatMap((job) => retire(world, job, set ? 'it was scaled away' : 'its set was deleted'));
  if (!set) return surplus;

  const present = new Set(wanted.map(({ instance }) => instance.index));
  const missing = Array.from({ length: set.spec.instances }, (_, index) => index).filter(
    (index) => !present.has(index),
  );
  const serving = new Set(wanted.filter((job) => isServing(fleet, job)));
  let mayLeave = limitOf(set.spec, set.spec.instances) - (set.spec.instances - serving.size);

  const changes = wanted.toReversed().flatMap((job): Plan => {
    const isOld = job.instance.revision !== set.revision;
    const mustStop = (isOld || mustMove(world, job)) && (!serving.has(job) || mayLeave-- > 0);
    if (mustStop && isOld) return retire(world, job, 'its template has changed');
    if (hasEnded(job)) return replaceEnded(world, set, job);
    const [finished] = gangOf(fleet, job).pods('succeeded');
    if (finished)
      return failJob(world, job, `${ranksOf(job, [finished])} exited with code 0, but an instance must run on`);
    return mustStop ? leave(world, job) : keep(set, job, isOld);
  });
  return [...surplus, ...changes, ...missing.flatMap((index) => create(world, set, index))];
}

function mustMove(world: World, job: InstanceJob): boolean {
  if (job.phase !== 'Running' || automationOf(world).state !== 'Running') return false;
  const isPossible = world.fleet.drainingHosts.count() > 0 || job.spec.recovery.onSubHealth !== 'ignore';
  return isPossible && ownerOf(job).plannedMoves(world.fleet, job, currentPods(world.fleet, job)).length > 0;
}

/** Takes it out of the endpoints, and looks again when clients have had their time. */
function leave({ now }: World, job: InstanceJob): Plan {
  const { leavingSince, leaveMs } = job.instance;
  if (leavingSince === null) return [edit(job, { leavingSince: now })];
  return now < leavingSince + leaveMs ? [lookAgain(job.id, leavingSince + leaveMs)] : [];
}

function retire(world: World, job: InstanceJob, reason: string): Plan {
  return hasLeft(job, world.now) ? removeJob(world, job, reason) : leave(world, job);
}

/** What may change under a running job is passed on in place. */
function keep(set: InstanceSetRecord, job: InstanceJob, isOld: boolean): Plan {
  const instance = { ...job.instance, leavingSince: null, leaveMs: set.spec.leaveSeconds * 1000 };
  const kept = isOld
    ? { ...job, instance }
    : withRights(withSpec({ ...job, instance, labels: set.labels }, jobSpecOf(set)), set);
  return isDeepStrictEqual(kept, job) ? [] : [put('jobs', kept)];
}

/** The ended job stays through the pause, so that its incidents and logs can be read. */
function replaceEnded(world: World, set: InstanceSetRecord, job: InstanceJob): Plan {
  const { endedAt, index } = job.instance;
  if (endedAt === null) return [edit(job, { endedAt: world.now, leavingSince: null })];
  // Its replacement would break three more hosts.
  if (historyOf(world.fleet, job.id).some(({ blame }) => blame === 'Job')) return [];
  const failures = endedAt - job.createdAt < STEADY_MS ? job.instance.failures : 0;
  const retryAt = endedAt + backOffMs(failures, FIRST_BACKOFF_MS, LONGEST_BACKOFF_MS);
  if (world.now < retryAt) return [lookAgain(job.id, retryAt)];
  return [...removeJob(world, job, 'it has ended'), put('jobs', instanceJob(world, set, index, failures + 1))];
}

function create(world: World, set: InstanceSetRecord, index: number): Plan {
  const job = instanceJob(world, set, index, 0);
  const isTaken = world.fleet.jobsByName.has(qualifiedName(job));
  return [isTaken ? lookAgain(set.id, world.now + FIRST_BACKOFF_MS) : put('jobs', job)];
}

function instanceJob(world: World, set: InstanceSetRecord, index: number, failures: number): InstanceJob {
  const { id: setId, name: setName, namespace, labels, revision, spec } = set;
  const { service, role, leader = {}, leaveSeconds } = spec;
  const leaveMs = leaveSeconds * 1000;
  return {
    ...withRights(
      newJob(world, { namespace, name: instanceName({ service, role, index }), labels, spec: jobSpecOf(set) }),
      set,
    ),
    instance: {
      setId,
      setName,
      service,
      role,
      index,
      revision,
      leader,
      leaveMs,
      leavingSince: null,
      failures,
      endedAt: null,
    },
  };
}

function jobSpecOf({ spec }: InstanceSetRecord): JobSpec {
  const { service: _s, role: _r, instances: _i, maxUnavailable: _m, leader: _l, leaveSeconds: _t, ...jobSpec } = spec;
  return jobSpec;
}

function edit(job: InstanceJob, fields: Partial<Instance>): Plan[number] {
  return put('jobs', { ...job, instance: { ...job.instance, ...fields } });
}
