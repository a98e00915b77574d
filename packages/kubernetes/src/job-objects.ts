import { isDeepStrictEqual } from 'node:util';
import type { V1ObjectMeta, V1Pod, V1PodSpec } from '@kubernetes/client-node';
import { rankTableOf, type Roster, rosterOf } from '@muster/agents';
import {
  currentPods,
  type FleetView,
  gangSizeOf,
  hasEnded,
  historyOf,
  isCurrent,
  isStopping,
  type JobRecord,
  type PodRecord,
  sourceOfJob,
} from '@muster/fleet';
import { GANG_FILES, type GangVolume } from '@muster/model';
import { chipsEntriesOf, knowsItsChips } from './chips/ascend-pods.ts';
import { mainContainer } from './container.ts';
import type { Context } from './context.ts';
import { ignoring, RequeueError } from './errors.ts';
import * as layout from './job-layout.ts';
import { fitsConfigMap, LargeFiles } from './large-files.ts';
import {
  CONFIG_MAPS,
  isTerminating,
  JOB,
  type Kind,
  type KubeObject,
  labelOf,
  OWNER_UID,
  ownerUidOf,
  pathOf,
  type PodGroup,
  podIdOf,
  RANK,
  SERVICES,
  validLabels,
} from './objects.ts';
import { GROUP_ANNOTATION, groupName, instanceGroup, podGroup, PodGroupManager, queueNamedBy } from './pod-groups.ts';
import { joinsJobGroup } from './pod-manifest.ts';
import { hasTerminated } from './pod-status.ts';
import type { PodTracker } from './pod-tracker.ts';
import { minResourcesOf } from './quantities.ts';
import { referenceTo } from './resources/ownership.ts';
import { QUEUE_ANNOTATION, schedulerOf } from './scheduler-choice.ts';
import { WorkQueue } from './work-queue.ts';

const JOBS_AT_ONCE = 32;

/**
 * Keeps each job's PodGroup, ConfigMaps and Service: made before its pods, and gone with it. The group also goes while
 * the job has no place, as Volcano would set its resources aside and admit no other group to them.
 */
export class JobObjects {
  readonly largeFiles = new LargeFiles();
  readonly #context: Context;
  readonly #tracker: PodTracker;
  readonly #groups: PodGroupManager;
  readonly #queue: WorkQueue;
  /** By job id: the attempt for which they have been written. */
  readonly #readyAttempts = new Map<string, string>();

  constructor(context: Context, tracker: PodTracker) {
    this.#context = context;
    this.#tracker = tracker;
    this.#groups = new PodGroupManager(context.api, context.log, (group) => context.podGroups.remember(group));
    const onError = (id: string, error: unknown): void => {
      const pod = context.engine.fleet.gangs.current.get(id).find((each) => !tracker.isSeen(each));
      if (pod) tracker.creationFailed(pod.id, error);
    };
    this.#queue = new WorkQueue(context, JOBS_AT_ONCE, (id) => this.#converge(id), onError);
  }

  look(jobId: string | undefined): void {
    if (jobId !== undefined) this.#queue.add(jobId);
  }

  areReadyFor(job: JobRecord): boolean {
    const { engine, podGroups } = this.#context;
    const hasGroup = (): boolean =>
      podGroups.where(ownerUidOf, job.id).some(takesPods) || !this.#needsGroup(job, () => rosterOf(engine.fleet, job));
    if (this.#readyAttempts.get(job.id) === attemptOf(job) && hasGroup()) return true;
    this.look(job.id);
    return false;
  }

  async #converge(id: string): Promise<void> {
    const context = this.#context;
    const { engine, services } = context;
    const job = engine.fleet.jobs.get(id);
    if (job?.foreign) return;
    if (!job || hasEnded(job)) return this.#removeAll(id, job !== undefined);
    const gang = rosterOf(engine.fleet, job);
    const [first] = gang.pods;
    if (!first || first.runtime !== 'kubernetes') return this.#removeGroups(id);

    const isGroupNew = await this.#convergeGroup(gang, first);
    const service = layout.serviceName(job);
    if (service && !services.get({ namespace: job.namespace, name: service })) {
      const spec = { clusterIP: 'None', publishNotReadyAddresses: true, selector: { [OWNER_UID]: id } };
      await services.create({ metadata: metadataFor(job, service), spec });
    }
    const peers = layout.peersMapName(job);
    const peersText = peers && layout.peersText(layout.reachableRoster(engine.fleet, job));
    if (peersText) await writeMap(context, job, peers, this.#share(gang, 'muster-peers', peersText));
    const rankTable = layout.rankTableMapName(engine.fleet, gang);
    if (rankTable) {
      const whole = JSON.stringify(rankTableOf(engine.fleet, gang.pods, job.spec));
      const table = this.#share(gang, 'muster-ranks', rankTableText(context, gang), whole);
      await writeMap(context, job, rankTable, { ...table, ...chipsEntriesOf(context, gang) });
    }

    if (!isGroupNew && this.#readyAttempts.get(id) === attemptOf(job)) return;
    this.#readyAttempts.set(id, attemptOf(job));
    this.#tracker.lookAtUnseen(currentPods(engine.fleet, job));
  }

  /** Returns the file's entry in its ConfigMap, if it fits one. */
  #share({ job, pods }: Roster, volume: GangVolume, text: string, whole = text): Record<string, string> {
    if (this.largeFiles.update(job.id, volume, text, whole)) for (const { id } of pods) this.#tracker.look(id);
    return fitsConfigMap(text) ? { [GANG_FILES[volume]]: text } : {};
  }

  /** A group with no member, present or to come, would set aside what the replacements in groups of their own need. */
  #needsGroup(job: JobRecord, gang: () => Roster): boolean {
    const { pods, volcanoPicksChips } = this.#context;
    const isMember = (object: V1Pod): boolean =>
      !hasTerminated(object) && object.metadata?.annotations?.[GROUP_ANNOTATION] === groupName(job.name);
    return (
      schedulerOf(this.#context, job.spec.template, job).hasGroups &&
      (joinsJobGroup(gang(), volcanoPicksChips) || pods.where(ownerUidOf, job.id).some(isMember))
    );
  }

  /** Answers whether the job has only now got a group. */
  async #convergeGroup(gang: Roster, first: PodRecord): Promise<boolean> {
    const { job, pods } = gang;
    if (!this.#needsGroup(job, () => gang)) {
      await this.#removeGroups(job.id);
      return false;
    }
    const groups = this.#context.podGroups.where(ownerUidOf, job.id);
    const placed = pods.filter((pod) => isCurrent(pod) && pod.state !== 'ended');
    if (placed.length === 0) {
      // A gang that is placed again as soon as it has stopped keeps its turn in Volcano's queue.
      if (job.queued || !pods.some(isStopping)) await this.#removeGroups(job.id);
      return false;
    }
    const { engine, pods: objects } = this.#context;
    const isOutdated = ({ metadata, spec }: PodGroup): boolean =>
      (spec.minMember !== gangSizeOf(job) ||
        metadata?.annotations?.[QUEUE_ANNOTATION] !== queueNamedBy(engine.fleet, job)) &&
      placed.every(({ id, state }) => state === 'pending' && objects.where(podIdOf, id).length === 0);
    if (groups.some((group) => takesPods(group) && !isOutdated(group))) return false;
    if (groups.some((group) => !isTerminating(group))) {
      if (placed.every(({ state }) => state === 'running')) return false;
      await this.#removeGroups(job.id);
    }
    await this.#groups.getOrCreate(groupFor(this.#context.engine.fleet, job, first));
    return true;
  }

  async #removeAll(id: string, isKnown: boolean): Promise<void> {
    const { pods, configMaps, services } = this.#context;
    this.#readyAttempts.delete(id);
    this.largeFiles.forget(id);
    // After a restore, the pods of a job that the database has lost may still be using them.
    if (!isKnown && pods.where(ownerUidOf, id).some((pod) => !hasTerminated(pod) && !isTerminating(pod))) return;
    await this.#removeGroups(id);
    for (const map of configMaps.where(ownerUidOf, id)) await remove(this.#context, CONFIG_MAPS, map);
    for (const service of services.where(ownerUidOf, id)) await remove(this.#context, SERVICES, service);
  }

  async #removeGroups(id: string): Promise<void> {
    for (const group of this.#context.podGroups.where(ownerUidOf, id)) {
      if (!isTerminating(group)) await this.#groups.delete({ ...group.metadata }, id);
    }
  }
}

/** An attempt that was withdrawn leaves its number to the next. */
function attemptOf({ attempt, startsAt }: JobRecord): string {
  return `${attempt} ${startsAt}`;
}

export function groupFor(fleet: FleetView, job: JobRecord, pod: PodRecord): PodGroup {
  const [{ template }, replicas] = [job.spec, gangSizeOf(job)];
  const { metadata, spec } = template.podTemplate ?? {};
  const resource = fleet.hosts.get(pod.host)?.node?.chipResource ?? null;
  const sidecars = (spec?.containers?.slice(1) ?? []) as NonNullable<V1Pod['spec']>['containers'];
  const labels = { ...validLabels(job.labels), [JOB]: job.name };
  const source = sourceOfJob(fleet, job);
  const annotations = { ...source?.annotations, ...metadata?.annotations };
  const owner = { namespace: job.namespace, uid: job.id, labels, annotations, object: source && referenceTo(source) };
  const groupSpec = {
    minMember: replicas,
    minResources: minResourcesOf(
      { ...(spec as Partial<V1PodSpec>), containers: [mainContainer(template, pod, resource), ...sidecars] },
      replicas,
    ),
    queue: queueNamedBy(fleet, job),
    priorityClassName: spec?.priorityClassName,
  };
  return job.instance ? instanceGroup(job.instance, owner, groupSpec) : podGroup(job.name, owner, groupSpec);
}

/** A rank is listed once its chips and its address are known, and until it is lost. */
function rankTableText(context: Context, { job, pods }: Roster): string {
  const { fleet } = context.engine;
  const known = pods.filter(
    (pod) =>
      isCurrent(pod) &&
      knowsItsChips(context, pod) &&
      (layout.usesHostNetwork(job.spec.template) || pod.address !== fleet.hosts.get(pod.host)?.facts.address),
  );
  // A partial list would be rewritten for every rank of a large job.
  return JSON.stringify(rankTableOf(fleet, known.length === gangSizeOf(job) ? known : [], job.spec));
}

async function writeMap(
  { configMaps }: Context,
  job: JobRecord,
  name: string,
  data: Record<string, string>,
): Promise<void> {
  const wanted = { metadata: metadataFor(job, name), data };
  const found = configMaps.get(wanted.metadata) ?? (await configMaps.create(wanted));
  if (ownerUidOf(found) !== job.id) throw new RequeueError(`the ConfigMap ${name} belongs to another owner`);
  if (!isDeepStrictEqual(found.data, data)) await configMaps.send('PUT', wanted.metadata, { ...found, data });
}

async function remove({ api }: Context, kind: Kind<KubeObject>, object: KubeObject): Promise<void> {
  if (isTerminating(object)) return;
  const body = { preconditions: { uid: object.metadata?.uid } };
  await api.call('DELETE', pathOf(kind, { ...object.metadata }), { body }).catch(ignoring(404, 409));
}

/** One that counts its members by role would wait for ever, as each pod is a role of its own. */
function takesPods(group: PodGroup): boolean {
  return !isTerminating(group) && group.spec.minTaskMember === undefined;
}

function metadataFor({ id, namespace, name: jobName }: JobRecord, name: string): V1ObjectMeta {
  return { namespace, name, labels: { [OWNER_UID]: id, [JOB]: jobName } };
}

/** A Service selects leaders by their rank label, so an instance that must get no requests is without it. */
export async function labelLeader({ engine, pods }: Context, jobId: string): Promise<void> {
  const job = engine.fleet.jobs.get(jobId);
  const leader = job && currentPods(engine.fleet, job).find(({ rank }) => rank === 0);
  const object = leader && pods.get(leader);
  if (!object || isTerminating(object)) return;

  // A leader that ran through the recovery of another rank may still pass its own check.
  const awaitsPeers = job.phase === 'Recovering' && leader.attempt <= (historyOf(engine.fleet, jobId)[0]?.attempt ?? 0);
  const rank = awaitsPeers || job.instance?.leavingSince !== null ? null : '0';
  if ((labelOf(object, RANK) ?? null) === rank) return;
  const body = { metadata: { uid: object.metadata?.uid, labels: { [RANK]: rank } } };
  await pods.send('PATCH', leader, body, 404);
}
