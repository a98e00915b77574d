import type { ControlPlane } from '@muster/api';
import type { EngineOptions } from '@muster/engine';
import { type ApiClient, KubernetesRuntime } from '@muster/kubernetes';
import type { Logger } from '@muster/model';
import type { NodeTraces, SupervisorOptions } from '@muster/supervisor';
import { changesTo } from '../checkers/checker.ts';
import type { Dice } from '../random.ts';
import { soon, type WorldEvent } from '../world/events.ts';
import type { Lifetime } from '../world/lifetime.ts';
import { type Blame, randomWorld, type Tampering, World } from '../world/world.ts';
import { ApiServer } from './api-server.ts';
import { chipIdsOf, isForeignPod, podIdOf } from './containers.ts';
import { startDefaultScheduler } from './default-scheduler.ts';
import { ForeignOwner } from './foreign-owner.ts';
import { scheduleForeignJobs } from './foreign-scheduler.ts';
import { Kubelet } from './kubelet.ts';
import { conditionOf, isServing, keyOf, type ObjectEvent, type Pod } from './objects.ts';
import { startVolcano } from './volcano.ts';

/** These are logged as errors, though they are the API server's. */
const FAILED_CALL = /^cannot (read|create) the PodGroup/;
/** Shorter than some programs take to stop, so that some are forced. */
export const GRACE_OVER_SECONDS = 5;

export interface ClusterTampering extends Tampering {
  api?(client: ApiClient): ApiClient;
  traces?: (traces: NodeTraces) => NodeTraces;
}

/** A world whose hosts are all nodes of one Kubernetes cluster. */
export class Cluster extends World {
  readonly server: ApiServer;
  readonly kubelets = new Map<string, Kubelet>();
  /** The pods that were deleted or turned away by someone other than Muster. */
  readonly podsEndedByOthers = new Set<string>();
  readonly owner = new ForeignOwner(this);
  /** By UID: the last state of each of other people's pods that there has been. */
  readonly #foreignPods = new Map<string, Pod>();
  /** Their UIDs, by the ids of their records, which is how checkers know them. */
  readonly #foreignUids = new Map<string, string>();
  /** By job and UID: those of them that Muster has stopped in an incident. A restore takes that back. */
  #judged = new Set<string>();
  #judgedAtBackup: string[] = [];
  readonly #wakeOwner = soon(this, 15_000, () => this.owner.reconcile());
  readonly #wakeScheduler = soon(this, 1000, () => scheduleForeignJobs(this));
  /** The nodes that have at some time been closed to new pods. */
  readonly #closedNodes = new Set<string>();
  /** Those of them that have been shown as not ready. */
  readonly #unreadyNodes = new Set<string>();
  /** By host, the `watchId` of its agent's latest trace. */
  readonly #watchIds = new Map<string, string | undefined>();
  /** The pods that were being deleted at a restore, which loses the order. */
  readonly #deletedUnrecorded = new Set<string>();
  /** By namespace. */
  readonly #quotaChangedAt = new Map<string, number>();
  readonly #wereReady = new Set<string>();
  declare readonly tampering: ClusterTampering;

  constructor(dice: Dice, tampering: ClusterTampering) {
    const { settings, machines } = randomWorld(dice);
    const nodes = machines.map((spec) => ({ ...spec, facts: { ...spec.facts, kubernetesNode: spec.name } }));
    super(dice, { settings, machines: nodes }, tampering);
    const volcano = dice.chance(0.5) ? (['podgroups', 'queues'] as const) : [];
    this.server = new ApiServer(this, [
      'pods',
      'nodes',
      'configmaps',
      'services',
      'resourcequotas',
      'events',
      ...volcano,
    ]);
    const { objects } = this.server;
    for (const machine of this.machines) this.kubelets.set(machine.name, new Kubelet(this, machine));
    startDefaultScheduler(this, objects);
    if (volcano.length > 0) startVolcano(this, objects);
    objects.listen((event) => this.#objectChanged(event));
    this.listen((event) => this.#observe(event));
  }

  override startPlane(options: EngineOptions & { clock: Lifetime }): ControlPlane {
    const plane = super.startPlane(options);
    const { engine, agents } = plane;
    const error: Logger['error'] = (fields, message) => FAILED_CALL.test(message) || this.log.error(fields, message);
    const runtime = new KubernetesRuntime(
      { credentials: 'in-cluster', protection: { namespaces: undefined, graceSeconds: GRACE_OVER_SECONDS } },
      {
        ...options,
        engine,
        log: { ...this.log, error },
        agents,
        listings: agents.kubeletListings,
        briefs: agents.briefs,
        connect: (mayWrite) => {
          const client = this.server.clientOf(options.clock, mayWrite);
          return this.tampering.api?.(client) ?? client;
        },
      },
    );
    engine.attach(runtime);
    runtime.start();
    return plane;
  }

  /** Leaves out what Kubernetes hosts do not take. */
  override fit<T>(spec: T): T {
    const { template, recovery } = spec as { template: { chips: number }; recovery?: { onDisconnect?: string } };
    return {
      ...spec,
      template: { ...template, image: 'trainer', chips: Math.ceil(template.chips), preload: false },
      ...(recovery?.onDisconnect === 'stop' && { recovery: { ...recovery, onDisconnect: 'freeze' } }),
    };
  }

  override nodeOf(host: string, agent: Lifetime): Pick<SupervisorOptions, 'nodeTraces' | 'kubelet'> {
    const folders = this.kubelets.get(host)?.folders;
    if (!folders) return {};
    return {
      nodeTraces: this.tampering.traces?.(folders.traces) ?? folders.traces,
      kubelet: folders.kubeletFor(agent),
    };
  }

  override hadLimitSince(namespace: string, since: number): boolean {
    const hasQuota = this.server.objects
      .list('resourcequotas')
      .some(({ metadata }) => metadata?.namespace === namespace);
    return hasQuota || (this.#quotaChangedAt.get(namespace) ?? -Infinity) >= since;
  }

  override isForeign(processId: string): boolean {
    return this.#foreignPods.has(processId);
  }

  override wasOusted(podId: string): boolean {
    return this.podsEndedByOthers.has(podId) || this.podsEndedByOthers.has(this.#foreignUids.get(podId) ?? '');
  }

  override lostPodUnjudged(jobId: string): boolean {
    const owner = this.stored.jobs.get(jobId)?.foreign?.owner.uid;
    return [...this.#foreignPods.values()]
      .filter((pod) => pod.metadata?.ownerReferences?.[0]?.uid === owner && !isServing(pod))
      .some((pod) => !this.#judged.has(`${jobId} ${podIdOf(pod)}`));
  }

  override explains({ reason, podId, host }: Blame): boolean {
    const uid = this.#foreignUids.get(podId) ?? '';
    const mark = this.#foreignPods.get(uid)?.metadata?.labels?.['fault-type'];
    if (mark && reason === (mark === 'Separate' ? 'RelationFaultSeparate' : 'SubHealthFault')) return true;
    if (reason === 'NodeUnhealthy')
      return this.#unreadyNodes.has(host) && (this.stored.hosts.get(host)?.nodeStatus?.state ?? 'Ready') !== 'Ready';
    if (reason !== 'PodDeleted') return false;
    if (this.#deletedUnrecorded.has(podId)) return true;
    const pod = this.stored.pods.get(podId);
    // A spare was warm as a placeholder, before the pod that takes its place started.
    const isUnstarted = !this.#wereReady.has(podId) || pod?.state === 'starting' || pod?.state === 'waiting';
    // Someone else's pod may have taken the room on the node, and not that very chip.
    const takesRoom = (other: Pod): boolean =>
      pod?.neverBound === true || chipIdsOf(other).some((chip) => pod?.chips.includes(chip));
    const lostChip = [...this.#foreignPods.values()].some((other) => other.spec?.nodeName === host && takesRoom(other));
    // Nobody can tell whether it ran, if its agent has been away since its create was announced.
    const isUntraced =
      isUnstarted && !!pod?.announced && this.#watchIds.has(host) && pod.announced.watchId !== this.#watchIds.get(host);
    return this.wasOusted(podId) || isUntraced || ((this.#closedNodes.has(host) || lostChip) && isUnstarted);
  }

  #observe(event: WorldEvent): void {
    if (event.type === 'poweredOff') this.kubelets.get(event.host)?.losePower();
    if (event.type === 'heard' && event.message.type === 'podTrace')
      this.#watchIds.set(event.host, event.message.watchId);
    for (const pod of event.type === 'restored' ? this.server.objects.list('pods') : [])
      if (pod.metadata?.deletionTimestamp) this.#deletedUnrecorded.add(podIdOf(pod));
    if (event.type === 'backedUp') this.#judgedAtBackup = [...this.#judged];
    if (event.type === 'restored') this.#judged = new Set(this.#judgedAtBackup);
    if (event.type === 'agentStarted') this.kubelets.get(event.host)?.look();
    for (const { id, after } of changesTo('pods', event)) {
      if (after?.ready) this.#wereReady.add(id);
      if (after?.kind !== 'foreign' || !after.kubernetes) continue;
      this.#foreignUids.set(id, after.kubernetes.uid);
      if (after.removal) this.#judged.add(`${after.owner.uid} ${after.kubernetes.uid}`);
    }
    for (const [id, uid] of event.type === 'committed' || event.type === 'processStarted' ? this.#foreignUids : []) {
      const process = this.processes.get(uid);
      if (process) this.processes.set(id, process);
    }
  }

  #objectChanged({ plural, type, object }: ObjectEvent): void {
    if (this.owner.jobs.size > 0) {
      this.#wakeOwner();
      this.#wakeScheduler();
    }
    const { spec, status, metadata } = object as Pod;
    if (plural === 'pods' && isForeignPod(object)) this.#foreignPods.set(podIdOf(object), object);
    const state = [status?.phase, spec?.nodeName, metadata?.deletionGracePeriodSeconds].filter(
      (each) => each !== undefined,
    );
    this.emit({ type: 'noted', text: `${type} ${plural} ${keyOf(metadata)} ${state.join(' ')}` });
    if (plural === 'pods') this.kubelets.get(spec?.nodeName ?? '')?.look();
    if (plural === 'resourcequotas') this.#quotaChangedAt.set(metadata?.namespace ?? '', this.clock.now());
    if (plural === 'configmaps') for (const kubelet of this.kubelets.values()) kubelet.look();
    const node = plural === 'nodes' ? this.server.objects.get('nodes', metadata) : undefined;
    const isUnready = node !== undefined && conditionOf(node, 'Ready') !== 'True';
    if (isUnready) this.#unreadyNodes.add(metadata?.name ?? '');
    if (isUnready || node?.spec?.unschedulable) this.#closedNodes.add(metadata?.name ?? '');
  }
}
