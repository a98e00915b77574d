import type { V1Pod } from '@kubernetes/client-node';
import type { Exec, Runtime } from '@muster/engine';
import { type Change, type HostRecord, type PodRecord, runtimeOf } from '@muster/fleet';
import type { CancelTimer, Clock, ExecResult } from '@muster/model';
import { Api } from './api.ts';
import type { Credentials } from './kubeconfig.ts';
import { Binding } from './binding/binding.ts';
import { VolcanoPresence } from './binding/volcano-presence.ts';
import type { Cache } from './cache.ts';
import { cacheWithin, confined, type Confinement } from './confinement.ts';
import { correctAnnotations, correctionFor, holdsUpRankTable } from './chips/ascend-pods.ts';
import { chipsFollowed, mayHaveOtherChips } from './chips/follow.ts';
import type { Context, Surroundings } from './context.ts';
import { DisruptionBudgets } from './disruption-budgets.ts';
import { hasStatus } from './errors.ts';
import { nodeSeen } from './facts.ts';
import { type Protection, Protector } from './foreign/protector.ts';
import { disownImpostor } from './impostors.ts';
import { labelLeader } from './job-objects.ts';
import { reportOtherPodGone, type SeenNode } from './node-facts.ts';
import { showHealth } from './node-health.ts';
import { exceedsDemand } from './node-room.ts';
import { NodeTainter } from './node-tainter.ts';
import {
  CONFIG_MAPS,
  JOB,
  keyOf,
  type KubeObject,
  labelOf,
  NODES,
  OWNER_UID,
  ownerUidOf,
  POD_GROUPS,
  type PodGroup,
  podIdOf,
  PODS,
  QUEUES,
  SERVICES,
} from './objects.ts';
import { execInPod } from './pod-exec.ts';
import { logReader } from './pod-logs.ts';
import { boundNodeOf } from './pod-status.ts';
import { PodTracker } from './pod-tracker.ts';
import { CustomResources } from './resources/custom-resources.ts';
import { WorkQueue } from './work-queue.ts';

const PATCHES_AT_ONCE = 8;

export interface KubernetesOptions {
  credentials: Credentials;
  /** Volcano's Ascend plugin chooses each pod's chips, and Muster reads them back. */
  volcanoPicksChips?: boolean | undefined;
  protection: Protection;
  confinement?: Confinement | undefined;
  /** Also serve OpenSandbox's Pool and BatchSandbox. */
  opensandbox?: boolean | undefined;
}

/** Runs pods on the hosts that are Kubernetes nodes. An event or a commit only tells its parts where to look. */
export class KubernetesRuntime implements Runtime {
  readonly readLog: Runtime['readLog'];
  readonly #context: Context;
  readonly #caches: Pick<Cache<KubeObject>, 'start' | 'stop'>[] = [];
  /** Those of the context, without which nothing is written. */
  readonly #required: Pick<Cache<KubeObject>, 'synced' | 'problem'>[];
  readonly #timers = new Set<CancelTimer>();
  readonly #tracker: PodTracker;
  readonly #binding: Binding;
  readonly #leaders: WorkQueue;
  readonly #health: WorkQueue;
  readonly #corrections: WorkQueue;
  readonly #tainter: NodeTainter;
  readonly #protector: Protector;
  readonly #resources: CustomResources;
  readonly #budgets: DisruptionBudgets;
  #stopped = false;
  #missedWork = false;

  constructor(options: KubernetesOptions, surroundings: Surroundings) {
    const { credentials, volcanoPicksChips = false, protection, confinement, opensandbox = false } = options;
    const { engine, log, connect } = surroundings;
    const clock: Clock = {
      now: () => surroundings.clock.now(),
      after: (ms, callback) => this.#after(surroundings.clock, ms, callback),
    };
    const isSynced = (): boolean => this.#required.every(({ synced }) => synced);
    const mayAct = (): boolean => {
      this.#missedWork ||= !engine.acting;
      return !this.#stopped && engine.acting && isSynced();
    };
    const client = connect?.(mayAct) ?? new Api(credentials, mayAct);
    const api = confinement ? confined(client, confinement) : client;
    const watch: Context['watch'] = (kind, options) => {
      const cache = cacheWithin(confinement, api, kind, { ...options, clock, log });
      this.#caches.push(cache);
      return cache;
    };
    const onState = (): void => this.#lookAtEverything();
    const ours = { onState, labelSelector: OWNER_UID, onChange: (object: KubeObject) => this.#lookAtJobOf(object) };
    const caches = {
      pods: watch(PODS, {
        onState,
        vet: (pod) => disownImpostor(engine.fleet, pod),
        onChange: (pod, gone) => this.#podChanged(pod, gone),
      }),
      nodes: watch(NODES, { onState, onChange: ({ metadata }) => this.#nodeChanged(metadata?.name) }),
      podGroups: watch(POD_GROUPS, {
        onState,
        optional: true,
        onChange: (group, gone) => this.#groupChanged(group, gone),
      }),
      configMaps: watch(CONFIG_MAPS, ours),
      services: watch(SERVICES, ours),
    };
    this.#required = Object.values(caches);
    const queues = watch(QUEUES, {
      optional: true,
      onState: () => this.#queueChanged(false),
      onChange: (_queue, gone) => this.#queueChanged(!gone),
    });
    const volcano: VolcanoPresence = new VolcanoPresence({ ...caches, api, clock, log, mayAct }, queues, onState);
    const context = {
      ...surroundings,
      ...caches,
      queues,
      volcano,
      api,
      clock,
      volcanoPicksChips,
      confinement,
      watch,
      isSynced,
      mayAct,
    };
    this.#context = context;
    this.#tracker = new PodTracker(context);
    this.#binding = new Binding(context);
    this.#leaders = new WorkQueue(context, PATCHES_AT_ONCE, (id) => labelLeader(context, id));
    this.#health = new WorkQueue(context, PATCHES_AT_ONCE, (name) => showHealth(context, name));
    this.#corrections = new WorkQueue(context, PATCHES_AT_ONCE, (id) => correctAnnotations(context, id));
    this.readLog = logReader(context);
    this.#tainter = new NodeTainter(context);
    this.#protector = new Protector(context, protection, this.#tainter);
    this.#budgets = new DisruptionBudgets(context);
    this.#resources = new CustomResources(context, opensandbox);
  }

  /** Does not wait for the API server. Until it answers, the hosts say why they take no work. */
  start(): void {
    const { engine, api, log } = this.#context;
    log.info({ server: api.server }, 'watching Kubernetes');
    for (const cache of this.#caches) cache.start();
    this.#protector.start();
    this.#context.listings?.onListed((host) => this.#lookAtNode(engine.fleet.hosts.get(host)?.facts.kubernetesNode));
    engine.onCommit((commit) => {
      this.#tainter.committed(commit.changes);
      this.#protector.committed(commit.changes);
      this.#resources.committed(commit);
      this.#budgets.committed(commit.changes);
      // Behind a closed gate it writes nothing, but must still look at the nodes of hosts that join.
      if (!engine.acting) this.#lookAt(commit.changes);
    });
  }

  stop(): void {
    this.#stopped = true;
    for (const cache of this.#caches) cache.stop();
    for (const cancel of this.#timers) cancel();
    this.#context.api.close();
  }

  converge(changes: readonly Change[]): void {
    if (!this.#missedWork) return this.#lookAt(changes);
    this.#missedWork = false;
    this.#lookAtEverything();
  }

  exec(pod: PodRecord, exec: Exec): Promise<ExecResult> {
    return execInPod(this.#context, pod, exec);
  }

  /** The agents read the chips on these hosts too. */
  readChips(): void {}

  #after(clock: Clock, delayMs: number, callback: () => void): CancelTimer {
    if (this.#stopped) return () => {};
    const cancel = clock.after(delayMs, () => {
      this.#timers.delete(cancel);
      callback();
    });
    this.#timers.add(cancel);
    return () => this.#timers.delete(cancel) && cancel();
  }

  #lookAt(changes: readonly Change[]): void {
    for (const change of changes) {
      this.#tracker.admissions.changed(change);
      this.#binding.committed(change);
      if (change.table === 'pods') this.#recordChanged(change.id, change.before, change.after);
      if (change.table === 'jobs') this.#lookAtJob(change.id);
      if (change.table === 'hosts') this.#hostChanged(change.before, change.after);
    }
  }

  #recordChanged(id: string, before: PodRecord | undefined, after: PodRecord | undefined): void {
    const { fleet } = this.#context.engine;
    const pod = after ?? before;
    const host = fleet.hosts.get(pod?.host ?? '');
    if (!pod || pod.kind === 'foreign') return;
    // A pool's pod is forgotten in the very commit that ends it.
    const hasJustEnded = (after?.state ?? 'ended') === 'ended' && before?.state !== 'ended';
    // Others may be waiting for its chips, be it only a repair.
    if (hasJustEnded) this.#tracker.lookAtUnseen(fleet.holdersByHost.get(pod.host));
    if (pod.runtime !== 'kubernetes') return;
    this.#tracker.look(id);
    if (after && correctionFor(this.#context, after)) this.#corrections.add(id);
    const isInTable =
      before?.address !== after?.address || before?.chips !== after?.chips || before?.stop !== after?.stop;
    const mayLosePlace = hasJustEnded && fleet.jobs.get(pod.owner.uid)?.queued;
    if (pod.owner.kind === 'Job' && (isInTable || mayLosePlace)) this.#tracker.jobObjects.look(pod.owner.uid);
    const isKnownAnew = (before?.kind === 'unknown') !== (after?.kind === 'unknown');
    if (host && (hasJustEnded || isKnownAnew || this.#tracker.unproven.has(id))) this.#reportNode(host);
  }

  #hostChanged(before: HostRecord | undefined, after: HostRecord | undefined): void {
    for (const name of new Set([before, after].map((host) => host?.facts.kubernetesNode))) this.#lookAtNode(name);
    const nodeName = after?.facts.kubernetesNode;
    if (after) this.#tracker.lookAtOtherPods(after.id);
    if (!after || nodeName === undefined) return;
    if (after.node && (!before?.node || (after.connected && !before.connected)))
      this.#tracker.lookAtUnseen(this.#context.engine.fleet.holdersByHost.get(after.id));
    if (before?.node) return;
    // Also before it has a node, so that pods which the database lacks are stored in the same commit as that.
    for (const object of this.#context.pods.where(boundNodeOf, nodeName)) this.#tracker.objectChanged(object, false);
  }

  #nodeChanged(name: string | undefined): void {
    this.#lookAtNode(name);
    this.#protector.lookAtNode(name);
  }

  #podChanged(object: V1Pod, gone: boolean): void {
    this.#followChips(object);
    this.#tracker.objectChanged(object, gone);
    if (gone) reportOtherPodGone(this.#context, object);
    this.#binding.podChanged(object, gone);
    this.#context.volcano.look();
    this.#tracker.admissions.podChanged(object);
    this.#resources.podChanged(object);
    this.#budgets.podChanged(object);
    this.#protector.podChanged(object, gone);
    const { fleet } = this.#context.engine;
    const pod = fleet.pods.get(podIdOf(object) ?? '');
    if (!pod || pod.state === 'ended' || exceedsDemand(pod, object)) this.#lookAtNode(object.spec?.nodeName);
    if (!fleet.jobs.get(ownerUidOf(object) ?? '')) this.#lookAtJobOf(object);
  }

  #followChips(object: V1Pod): void {
    const { fleet } = this.#context.engine;
    const pod = fleet.pods.get(podIdOf(object) ?? '');
    if (!pod || !object.spec?.nodeName) return;
    if (mayHaveOtherChips(fleet, pod, object)) this.#lookAtNode(object.spec.nodeName);
    if (holdsUpRankTable(this.#context, pod)) this.#tracker.jobObjects.look(pod.owner.uid);
  }

  #queueChanged(isHeard: boolean): void {
    if (isHeard) this.#context.volcano.heard();
    else this.#context.volcano.look();
    this.#tracker.admissions.limitChanged();
  }

  #groupChanged(group: PodGroup, gone: boolean): void {
    if (group.status?.phase && !gone) this.#context.volcano.heard();
    else this.#context.volcano.look();
    this.#lookAtJobOf(group);
    this.#tracker.loneGroups.groupChanged(group);
    this.#tracker.admissions.useChanged();
    this.#protector.groupChanged(keyOf(group.metadata));
  }

  #lookAtJob(id: string): void {
    this.#tracker.jobObjects.look(id);
    if (this.#context.engine.fleet.jobs.get(id)?.instance) this.#leaders.add(id);
  }

  #lookAtJobOf(object: KubeObject): void {
    if (labelOf(object, JOB) !== undefined) this.#tracker.jobObjects.look(ownerUidOf(object));
  }

  #lookAtNode(name: string | undefined): void {
    if (name === undefined) return;
    for (const host of this.#context.engine.fleet.hostsByNode.get(name)) this.#reportNode(host);
    if (this.#context.confinement?.marksNodes ?? true) this.#health.add(name);
    this.#tainter.look(name);
  }

  #reportNode({ id }: HostRecord): void {
    const { engine, nodes, pods, volcanoPicksChips } = this.#context;
    const seen = (): SeenNode => {
      const name = engine.fleet.hosts.get(id)?.facts.kubernetesNode ?? '';
      const [node, bound] = [nodes.get({ name }), pods.where(boundNodeOf, name)];
      return {
        node,
        pods: bound,
        unproven: this.#tracker.unproven,
        listing: this.#context.listings?.of(id),
        unreachable: this.#whyUnreachable(),
        namespaces: this.#context.confinement?.namespaces,
      };
    };
    engine.report(`kubernetes chips ${id}`, () => chipsFollowed(id, seen()));
    engine.report(`kubernetes node ${id}`, () => nodeSeen(id, seen(), !volcanoPicksChips));
  }

  /** An outage is no reason to stop placing: what is placed is created when the server is back. */
  #whyUnreachable(): string | null {
    const unread = this.#required.filter(({ synced, problem }) => !synced || hasStatus(problem, 401, 403));
    if (unread.length === 0) return null;
    return unread.find(({ problem }) => problem)?.problem?.message ?? 'the first listing is under way';
  }

  #lookAtEverything(): void {
    const { engine, isSynced, pods, nodes, podGroups, configMaps, services } = this.#context;
    for (const host of engine.fleet.hosts.values()) if (runtimeOf(host) === 'kubernetes') this.#reportNode(host);
    if (!isSynced()) return;
    this.#protector.lookAtEverything();
    this.#resources.lookAtEverything();
    this.#budgets.lookAtEverything();
    this.#tracker.admissions.lookAtEverything();
    for (const group of podGroups.values()) this.#tracker.loneGroups.groupChanged(group);
    this.#binding.lookAtEverything();
    for (const { metadata } of nodes.values()) this.#lookAtNode(metadata?.name);
    for (const pod of engine.fleet.pods.values()) this.#recordChanged(pod.id, pod, pod);
    for (const object of pods.values()) this.#tracker.objectChanged(object, false);
    for (const { id } of engine.fleet.jobs.values()) this.#lookAtJob(id);
    for (const cache of [podGroups, configMaps, services])
      for (const object of cache.values()) this.#lookAtJobOf(object);
  }
}
