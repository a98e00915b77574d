import type { V1Pod } from '@kubernetes/client-node';
import { editHost, type Engine, type Runtime } from '@muster/engine';
import {
  type Change,
  currentPods,
  type HostRecord,
  type Plan,
  type PodRecord,
  runsInKubernetes,
  runtimeOf,
  type World,
} from '@muster/fleet';
import { type Clock, type LogChunk, type Logger, messageOf } from '@muster/model';
import { Api, type ApiClient, type Credentials } from './api.ts';
import { Cache, type CacheOptions } from './cache.ts';
import type { Context } from './context.ts';
import { hasStatus } from './errors.ts';
import { planDisplacement } from './facts.ts';
import { type Protection, Protector } from './foreign/protector.ts';
import { JobObjects } from './job-objects.ts';
import { CONFIG_MAPS, type Kind, type KubeObject, NODES, POD_GROUPS, type PodGroup, PODS, SERVICES } from './kinds.ts';
import { LeaderLabels } from './leader-labels.ts';
import { JOB, labelOf, OWNER_UID, podIdOf } from './marks.ts';
import { nodeRecordOf } from './node-facts.ts';
import { NodeHealth } from './node-health.ts';
import { PodCreator } from './pod-creator.ts';
import { PodLogs } from './pod-logs.ts';
import { needsPlaceholder, objectName } from './pod-manifest.ts';
import { type AskAgent, PodTracker } from './pod-tracker.ts';
import { CustomResources } from './resources/custom-resources.ts';

export interface KubernetesOptions {
  credentials: Credentials;
  /** Volcano's Ascend plugin chooses each pod's chips, and Muster reads them back. */
  volcanoPicksChips?: boolean | undefined;
  protection: Protection;
  /** Also serve OpenSandbox's Pool and BatchSandbox. */
  opensandbox?: boolean | undefined;
}

interface Surroundings {
  engine: Engine;
  askAgent: AskAgent;
  clock: Clock;
  log: Logger;
  /** Takes the place of HTTPS. It must refuse writes while `mayWrite` is false. */
  connect?: (mayWrite: () => boolean) => ApiClient;
}

/** Runs pods on the hosts that are Kubernetes nodes. An event or a commit only tells its parts where to look. */
export class KubernetesRuntime implements Runtime {
  readonly #context: Context;
  readonly #caches: Pick<Cache<KubeObject>, 'synced' | 'problem' | 'start' | 'stop'>[] = [];
  readonly #podsOn: (nodeName: string) => V1Pod[];
  readonly #jobObjects: JobObjects;
  readonly #creator: PodCreator;
  readonly #tracker: PodTracker;
  readonly #leaders: LeaderLabels;
  readonly #health: NodeHealth;
  readonly #logs: PodLogs;
  readonly #protector: Protector;
  readonly #resources: CustomResources;
  #stopped = false;
  #missedWork = false;

  constructor(options: KubernetesOptions, surroundings: Surroundings) {
    const { credentials, volcanoPicksChips = false, protection, opensandbox = false } = options;
    const { engine, askAgent, clock, log, connect } = surroundings;
    const isSynced = (): boolean => this.#caches.every(({ synced }) => synced);
    const mayAct = (): boolean => {
      this.#missedWork ||= !engine.acting;
      return !this.#stopped && engine.acting && isSynced();
    };
    const api = connect?.(mayAct) ?? new Api(credentials, mayAct);
    const cacheOf = <T extends KubeObject>(
      kind: Kind<T>,
      options: Omit<CacheOptions<T>, 'clock' | 'log' | 'onState'>,
    ): Cache<T> => {
      const cache = new Cache(api, kind, { ...options, clock, log, onState: () => this.#lookAtEverything() });
      this.#caches.push(cache);
      return cache;
    };
    const onChange = (object: KubeObject): void => this.#lookAtJobOf(object);
    const context = (this.#context = {
      engine,
      api,
      clock,
      log,
      volcanoPicksChips,
      isSynced,
      mayAct,
      pods: cacheOf(PODS, { onChange: (pod, gone) => this.#podChanged(pod, gone) }),
      nodes: cacheOf(NODES, { onChange: ({ metadata }) => this.#nodeChanged(metadata?.name) }),
      podGroups: cacheOf<PodGroup>(POD_GROUPS, { optional: true, onChange: (group) => this.#groupChanged(group) }),
      configMaps: cacheOf(CONFIG_MAPS, { labelSelector: OWNER_UID, onChange }),
      services: cacheOf(SERVICES, { labelSelector: OWNER_UID, onChange }),
    });
    this.#podsOn = context.pods.index(({ spec }) => spec?.nodeName);
    this.#jobObjects = new JobObjects(context, {
      ready: (job) => this.#lookAtUnseen(currentPods(engine.fleet, job)),
      failed: (jobId, error) => {
        const pod = engine.fleet.podsByOwner.get(jobId).find((each) => !each.stop && !this.#tracker.isSeen(each));
        if (pod) this.#creator.noteTrouble(pod.id, `cannot be created: ${messageOf(error)}`);
      },
    });
    this.#creator = new PodCreator(context, this.#jobObjects, (pod) => this.#tracker.isSeen(pod));
    this.#tracker = new PodTracker(context, this.#creator, askAgent);
    this.#leaders = new LeaderLabels(context);
    this.#health = new NodeHealth(context);
    this.#logs = new PodLogs(context);
    this.#protector = new Protector(context, protection, this.#podsOn);
    this.#resources = new CustomResources(context, { opensandbox });
  }

  /** Does not wait for the API server. Until it answers, the hosts say why they take no work. */
  start(): void {
    const { engine, api, log } = this.#context;
    log.info({ server: api.server }, 'watching Kubernetes');
    for (const cache of this.#caches) cache.start();
    this.#protector.start();
    this.#resources.start();
    // Behind a closed gate it writes nothing, but must still look at the nodes of hosts that join.
    engine.onCommit(({ changes }) => {
      if (!engine.acting) this.#lookAt(changes);
    });
  }

  stop(): void {
    this.#stopped = true;
    for (const part of [
      ...this.#caches,
      this.#jobObjects,
      this.#creator,
      this.#tracker,
      this.#leaders,
      this.#health,
      this.#logs,
      this.#protector,
      this.#resources,
    ]) {
      part.stop();
    }
    this.#context.api.close();
  }

  converge(changes: readonly Change[]): void {
    if (!this.#missedWork) return this.#lookAt(changes);
    this.#missedWork = false;
    this.#lookAtEverything();
  }

  /** The agents read the chips on these hosts too. */
  readChips(): void {}

  readLog(pod: PodRecord, offset: number): Promise<LogChunk> {
    return this.#logs.read(pod, offset);
  }

  #lookAt(changes: readonly Change[]): void {
    for (const change of changes) {
      if (change.table === 'pods') this.#recordChanged(change.id, change.before, change.after);
      if (change.table === 'jobs') this.#lookAtJob(change.id);
      if (change.table === 'hosts') this.#hostChanged(change.before, change.after);
    }
  }

  #recordChanged(id: string, before: PodRecord | undefined, after: PodRecord | undefined): void {
    const { fleet } = this.#context.engine;
    const pod = after ?? before;
    const host = fleet.hosts.get(pod?.host ?? '');
    if (!pod || pod.foreign || !runsInKubernetes(pod, host)) return;
    this.#tracker.look(id);
    const isInTable =
      before?.address !== after?.address || before?.chips !== after?.chips || before?.stop !== after?.stop;
    // A pool's pod is forgotten in the very commit that ends it.
    const hasJustEnded = (after?.state ?? 'ended') === 'ended' && before?.state !== 'ended';
    const mayLosePlace = hasJustEnded && fleet.jobs.get(pod.owner.uid)?.queued;
    if (pod.owner.kind === 'Job' && (isInTable || mayLosePlace)) this.#jobObjects.look(pod.owner.uid);
    if (hasJustEnded) this.#lookAtUnseen(fleet.holdersByHost.get(pod.host));
    if (host && (hasJustEnded || before?.stray !== after?.stray)) this.#reportNode(host);
  }

  #hostChanged(before: HostRecord | undefined, after: HostRecord | undefined): void {
    for (const name of new Set([before, after].map((host) => host?.facts.kubernetesNode))) this.#lookAtNode(name);
    const nodeName = after?.facts.kubernetesNode;
    if (!after?.node || before?.node || nodeName === undefined) return;
    this.#lookAtUnseen(this.#context.engine.fleet.holdersByHost.get(after.id));
    for (const object of this.#podsOn(nodeName)) this.#tracker.objectChanged(object, false);
  }

  #nodeChanged(name: string | undefined): void {
    this.#lookAtNode(name);
    this.#protector.lookAtNode(name);
  }

  #podChanged(object: V1Pod, gone: boolean): void {
    this.#tracker.objectChanged(object, gone);
    this.#resources.podChanged(object);
    this.#protector.podChanged(object);
    const { fleet } = this.#context.engine;
    const pod = fleet.pods.get(podIdOf(object) ?? '');
    if (!pod || pod.state === 'ended') this.#lookAtNode(object.spec?.nodeName);
    if (!fleet.jobs.get(labelOf(object, OWNER_UID) ?? '')) this.#lookAtJobOf(object);
  }

  #groupChanged(group: PodGroup): void {
    this.#lookAtJobOf(group);
    this.#protector.groupChanged(group);
  }

  #lookAtUnseen(pods: PodRecord[]): void {
    for (const pod of pods) if (!this.#tracker.isSeen(pod)) this.#tracker.look(pod.id);
  }

  #lookAtJob(id: string): void {
    this.#jobObjects.look(id);
    this.#leaders.look(id);
  }

  #lookAtJobOf(object: KubeObject): void {
    if (labelOf(object, JOB) !== undefined) this.#jobObjects.look(labelOf(object, OWNER_UID));
  }

  #lookAtNode(name: string | undefined): void {
    if (name === undefined) return;
    for (const host of this.#context.engine.fleet.hostsByNode.get(name)) this.#reportNode(host);
    this.#health.look(name);
  }

  #reportNode({ id }: HostRecord): void {
    this.#context.engine.report(`kubernetes node ${id}`, { plan: (world) => this.#planNode(world, id) });
  }

  #planNode(world: World, id: string): Plan {
    const { nodes, pods, volcanoPicksChips } = this.#context;
    const host = world.fleet.hosts.get(id);
    const name = host?.facts.kubernetesNode;
    if (!host || name === undefined) return [];
    const sight = { node: nodes.get({ name }), pods: this.#podsOn(name), blindness: this.#blindness() };
    const seen = { ...host, node: nodeRecordOf(world.fleet, host, sight) };
    const isBound = (pod: PodRecord): boolean =>
      pods.get({ ...pod, name: objectName(pod, needsPlaceholder(pod)) })?.spec?.nodeName !== undefined;
    return [
      ...editHost(world, id, () => seen),
      ...(sight.blindness === null ? planDisplacement(world, seen, isBound, !volcanoPicksChips) : []),
    ];
  }

  /** An outage is no reason to stop placing: what is placed is created when the server is back. */
  #blindness(): string | null {
    const blind = this.#caches.filter(({ synced, problem }) => !synced || hasStatus(problem, 401, 403));
    if (blind.length === 0) return null;
    return blind.find(({ problem }) => problem)?.problem?.message ?? 'the first listing is under way';
  }

  #lookAtEverything(): void {
    const { engine, isSynced, pods, nodes, podGroups, configMaps, services } = this.#context;
    for (const host of engine.fleet.hosts.values()) if (runtimeOf(host) === 'kubernetes') this.#reportNode(host);
    if (!isSynced()) return;
    this.#protector.lookAtEverything();
    this.#resources.lookAtEverything();
    for (const { metadata } of nodes.values()) this.#lookAtNode(metadata?.name);
    for (const pod of engine.fleet.pods.values()) this.#recordChanged(pod.id, pod, pod);
    for (const object of pods.values()) this.#tracker.objectChanged(object, false);
    for (const { id } of engine.fleet.jobs.values()) this.#lookAtJob(id);
    for (const cache of [podGroups, configMaps, services])
      for (const object of cache.values()) this.#lookAtJobOf(object);
  }
}
