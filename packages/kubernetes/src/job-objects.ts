import { isDeepStrictEqual } from 'node:util';
import type { V1ConfigMap, V1ObjectMeta, V1Pod, V1Service } from '@kubernetes/client-node';
import { type Gang, gangOf, rankTableOf } from '@muster/engine';
import { hasEnded, isCurrent, isStopping, type JobRecord, type PodRecord, runtimeOf, sourceOfJob } from '@muster/fleet';
import { mainContainer } from './container.ts';
import type { Context } from './context.ts';
import { ignoring, RequeueError } from './errors.ts';
import * as layout from './job-layout.ts';
import { CONFIG_MAPS, isTerminating, type Kind, type KubeObject, pathOf, type PodGroup, SERVICES } from './kinds.ts';
import { byLabel, JOB, labelOf, OWNER_UID, validLabels } from './marks.ts';
import { instanceGroup, podGroup, PodGroupManager } from './pod-groups.ts';
import { hasTerminated } from './pod-status.ts';
import { minResourcesOf } from './quantities.ts';
import { referenceTo } from './resources/ownership.ts';
import { WorkQueue } from './work-queue.ts';

const JOBS_AT_ONCE = 32;
const QUEUE_ANNOTATION = 'scheduling.volcano.sh/queue-name';

export interface JobListener {
  /** The job's pods may now be created. */
  ready(job: JobRecord): void;
  failed(jobId: string, error: unknown): void;
}

/**
 * Keeps each job's PodGroup, ConfigMaps and Service: made before its pods, and gone with it. The group also goes while
 * the job has no place, as Volcano would set its resources aside and admit no other group to them.
 */
export class JobObjects {
  readonly #context: Context;
  readonly #listener: JobListener;
  readonly #groups: PodGroupManager;
  readonly #queue: WorkQueue;
  readonly #podsOf: (ownerUid: string) => V1Pod[];
  readonly #groupsOf: (ownerUid: string) => PodGroup[];
  readonly #mapsOf: (ownerUid: string) => V1ConfigMap[];
  readonly #servicesOf: (ownerUid: string) => V1Service[];
  /** By job id: the attempt for which they have been written. */
  readonly #readyAttempts = new Map<string, number>();

  constructor(context: Context, listener: JobListener) {
    this.#context = context;
    this.#listener = listener;
    this.#groups = new PodGroupManager(context.api, context.log, (group) => context.podGroups.remember(group));
    this.#podsOf = context.pods.index(byLabel(OWNER_UID));
    this.#groupsOf = context.podGroups.index(byLabel(OWNER_UID));
    this.#mapsOf = context.configMaps.index(byLabel(OWNER_UID));
    this.#servicesOf = context.services.index(byLabel(OWNER_UID));
    this.#queue = new WorkQueue({
      ...context,
      concurrency: JOBS_AT_ONCE,
      work: (id) => this.#converge(id),
      onError: (id, error) => listener.failed(id, error),
    });
  }

  look(jobId: string | undefined): void {
    if (jobId !== undefined) this.#queue.add(jobId);
  }

  areReadyFor(job: JobRecord): boolean {
    const hasGroup = !this.#context.podGroups.served || this.#groupsOf(job.id).some(takesPods);
    if (hasGroup && this.#readyAttempts.get(job.id) === job.attempt) return true;
    this.look(job.id);
    return false;
  }

  stop(): void {
    this.#queue.clear();
  }

  async #converge(id: string): Promise<void> {
    const { engine, services } = this.#context;
    const job = engine.fleet.jobs.get(id);
    if (job?.foreign) return;
    if (!job || hasEnded(job)) return this.#removeAll(id, job !== undefined);
    const gang = gangOf(engine.fleet, job);
    const [first] = gang.pods;
    if (!first || runtimeOf(engine.fleet.hosts.get(first.host)) !== 'kubernetes') return this.#removeGroups(id);

    const isGroupNew = await this.#convergeGroup(gang, first);
    const service = layout.serviceName(job);
    if (service && !services.get({ namespace: job.namespace, name: service })) {
      const spec = { clusterIP: 'None', publishNotReadyAddresses: true, selector: { [OWNER_UID]: id } };
      await services.create({ metadata: metadataFor(job, service), spec });
    }
    const peers = layout.peersMapName(job);
    if (peers)
      await this.#writeMap(job, peers, layout.PEERS_KEY, layout.peersText(layout.reachableGang(engine.fleet, job)));
    const rankTable = layout.rankTableMapName(engine.fleet, gang);
    if (rankTable) await this.#writeMap(job, rankTable, layout.RANK_TABLE_KEY, this.#rankTableText(gang));

    if (!isGroupNew && this.#readyAttempts.get(id) === job.attempt) return;
    this.#readyAttempts.set(id, job.attempt);
    this.#listener.ready(job);
  }

  /** Answers whether the job has only now got a group. */
  async #convergeGroup({ job, pods }: Gang, first: PodRecord): Promise<boolean> {
    if (!this.#context.podGroups.served) return false;
    const groups = this.#groupsOf(job.id);
    const placed = pods.filter((pod) => isCurrent(pod) && pod.state !== 'ended');
    if (placed.length === 0) {
      // A gang that is placed again as soon as it has stopped keeps its turn in Volcano's queue.
      if (job.queued || !pods.some(isStopping)) await this.#removeGroups(job.id);
      return false;
    }
    if (groups.some(takesPods)) return false;
    if (groups.some((group) => !isTerminating(group))) {
      if (placed.every(({ state }) => state === 'running')) return false;
      await this.#removeGroups(job.id);
    }
    await this.#groups.getOrCreate(this.#groupFor(job, first));
    return true;
  }

  #groupFor(job: JobRecord, pod: PodRecord): PodGroup {
    const { replicas, template } = job.spec;
    const { metadata, spec } = template.podTemplate ?? {};
    const resource = this.#context.engine.fleet.hosts.get(pod.host)?.node?.chipResource ?? null;
    const sidecars = (spec?.containers?.slice(1) ?? []) as NonNullable<V1Pod['spec']>['containers'];
    const labels = { ...validLabels(job.labels), [JOB]: job.name };
    const source = sourceOfJob(this.#context.engine.fleet, job);
    const annotations = { ...source?.annotations, ...metadata?.annotations };
    const owner = { namespace: job.namespace, uid: job.id, labels, annotations, object: source && referenceTo(source) };
    const groupSpec = {
      minMember: replicas,
      minResources: minResourcesOf({ containers: [mainContainer(template, pod, resource), ...sidecars] }, replicas),
      queue: annotations[QUEUE_ANNOTATION],
      priorityClassName: spec?.priorityClassName,
    };
    return job.instance ? instanceGroup(job.instance, owner, groupSpec) : podGroup(job.name, owner, groupSpec);
  }

  /** A rank is listed once its chips and its address are known, and until it is lost. */
  #rankTableText({ job, pods }: Gang): string {
    const { engine, volcanoPicksChips } = this.#context;
    const { fleet } = engine;
    const known = pods.filter(
      (pod) =>
        isCurrent(pod) &&
        (!volcanoPicksChips || pod.kubernetes?.chipsReadBack) &&
        (layout.usesHostNetwork(job.spec.template) || pod.address !== fleet.hosts.get(pod.host)?.facts.address),
    );
    // A partial list would be rewritten for every rank of a large job.
    return JSON.stringify(rankTableOf(fleet, known.length === job.spec.replicas ? known : [], job.spec));
  }

  async #writeMap(job: JobRecord, name: string, key: string, text: string): Promise<void> {
    const { api, configMaps } = this.#context;
    const address = { namespace: job.namespace, name };
    const wanted = { metadata: metadataFor(job, name), data: { [key]: text } };
    const found = configMaps.get(address) ?? (await configMaps.create(wanted));
    if (labelOf(found, OWNER_UID) !== job.id) throw new RequeueError(`the ConfigMap ${name} belongs to another owner`);
    if (isDeepStrictEqual(found.data, wanted.data)) return;
    const body = { ...found, data: wanted.data };
    configMaps.remember(await api.call<V1ConfigMap>('PUT', pathOf(CONFIG_MAPS, address), { body }));
  }

  async #removeAll(id: string, isKnown: boolean): Promise<void> {
    this.#readyAttempts.delete(id);
    // After a restore, the pods of a job that the database has lost may still be using them.
    if (!isKnown && this.#podsOf(id).some((pod) => !hasTerminated(pod) && !isTerminating(pod))) return;
    await this.#removeGroups(id);
    for (const map of this.#mapsOf(id)) await this.#remove(CONFIG_MAPS, map);
    for (const service of this.#servicesOf(id)) await this.#remove(SERVICES, service);
  }

  async #removeGroups(id: string): Promise<void> {
    for (const group of this.#groupsOf(id)) {
      if (!isTerminating(group)) await this.#groups.delete({ ...group.metadata }, id);
    }
  }

  async #remove(kind: Kind<KubeObject>, object: KubeObject): Promise<void> {
    if (isTerminating(object)) return;
    const body = { preconditions: { uid: object.metadata?.uid } };
    await this.#context.api.call('DELETE', pathOf(kind, { ...object.metadata }), { body }).catch(ignoring(404, 409));
  }
}

/** One that counts its members by role would wait for ever, as each pod is a role of its own. */
function takesPods(group: PodGroup): boolean {
  return !isTerminating(group) && group.spec.minTaskMember === undefined;
}

function metadataFor({ id, namespace, name: jobName }: JobRecord, name: string): V1ObjectMeta {
  return { namespace, name, labels: { [OWNER_UID]: id, [JOB]: jobName } };
}
