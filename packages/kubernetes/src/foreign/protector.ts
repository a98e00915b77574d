import type { V1ConfigMap, V1Pod } from '@kubernetes/client-node';
import {
  type Change,
  type Fact,
  type ForeignJobRecord,
  type HostRecord,
  isForeign,
  type RestartHistory,
} from '@muster/fleet';
import type { Cache } from '../cache.ts';
import type { Context } from '../context.ts';
import { CONFIG_MAPS, isTerminating, keyOf } from '../objects.ts';
import { boundNodeOf } from '../pod-status.ts';
import { DEVICE_INFO_NAMESPACE, DEVICE_INFO_PREFIX } from './device-info.ts';
import { type Gang, gangKeyOf, gangOfPodGroup } from './gang.ts';
import { foreignJobAt, gangKeyOfJob, groupSeen } from './group-facts.ts';
import { nodeStatusSeen } from './node-status.ts';
import { configMapPublisher, readHistories } from './publisher.ts';
import { podRemover } from './remover.ts';
import { Vcjobs } from './vcjobs.ts';

const NODE_MAY_BE_MISSING_MS = 10_000;

export interface Protection {
  /** Undefined for all of them. */
  namespaces: readonly string[] | undefined;
  /** How long a pod that was deleted gracefully has before it is forced. */
  graceSeconds: number;
}

/** Shows the engine other people's gangs and the device plugin's reports, and carries out what it decides. */
export class Protector {
  readonly #context: Context;
  readonly #protection: Protection;
  readonly #deviceInfos: Cache<V1ConfigMap>;
  readonly #vcjobs: Vcjobs;
  /** By group: the last state of the pods that have gone, until it is stored. */
  readonly #gone = new Map<string, V1Pod[]>();
  readonly #removeStopped: (jobId: string) => void;
  readonly #publish: () => void;
  /** Nothing is reported until this has been read, or found not to be needed. */
  #inherited: Map<string, RestartHistory> | undefined;
  #isInheriting = false;
  #excusesAbsence = true;
  /** A cluster in which Muster has protected nothing gets no ConfigMaps. */
  #publishes: boolean;

  constructor(context: Context, protection: Protection) {
    this.#context = context;
    this.#protection = protection;
    const kind = { ...CONFIG_MAPS, root: `${CONFIG_MAPS.root}/namespaces/${DEVICE_INFO_NAMESPACE}` };
    this.#deviceInfos = context.watch(kind, {
      onChange: ({ metadata: { name = '' } = {} }) => {
        if (name.startsWith(DEVICE_INFO_PREFIX)) this.lookAtNode(name.slice(DEVICE_INFO_PREFIX.length));
      },
      onState: () => this.lookAtEverything(),
    });
    this.#vcjobs = new Vcjobs(
      context,
      (key) => this.lookAtGroup(key),
      () => this.lookAtEverything(),
    );
    this.#removeStopped = podRemover(context);
    this.#publish = configMapPublisher(context, protection.namespaces, (key) => this.#gangAt(key) !== undefined);
    this.#publishes = context.engine.fleet.foreignJobs().length > 0;
  }

  start(): void {
    const { engine, clock } = this.#context;
    clock.after(NODE_MAY_BE_MISSING_MS, () => {
      this.#excusesAbsence = false;
      for (const { nodeStatus } of engine.fleet.hosts.values()) this.lookAtNode(nodeStatus?.name);
    });
  }

  podChanged(pod: V1Pod, gone = false): void {
    const key = gangKeyOf(pod);
    if (gone && key !== undefined && foreignJobAt(this.#context.engine.fleet, key))
      this.#gone.set(key, [...(this.#gone.get(key) ?? []), pod]);
    this.lookAtGroup(key);
  }

  lookAtNode(name: string | undefined): void {
    if (name === undefined || !this.#inherited) return;
    const { engine, nodes } = this.#context;
    engine.report(`kubernetes status of ${name}`, () =>
      nodeStatusSeen({
        name,
        node: nodes.get({ name }),
        deviceInfo: this.#deviceInfos.get({ namespace: DEVICE_INFO_NAMESPACE, name: DEVICE_INFO_PREFIX + name }),
        hasProtectedPods: engine.fleet.foreignPodsByNode.has(name),
        excusesAbsence: this.#excusesAbsence,
      }),
    );
  }

  lookAtEverything(): void {
    const { engine, isSynced, nodes, podGroups } = this.#context;
    // Without the permission to read the plugin's reports, the agents' still count.
    if (!isSynced() || !(this.#deviceInfos.synced || this.#deviceInfos.problem?.status === 403)) return;
    if (!this.#inherited) return void this.#inherit();
    // Nodes first, so that no job is judged on what was known of them before a restart.
    for (const { nodeStatus } of engine.fleet.hosts.values()) this.lookAtNode(nodeStatus?.name);
    for (const { metadata } of nodes.values()) this.lookAtNode(metadata?.name);
    for (const group of podGroups.values()) this.lookAtGroup(keyOf(group.metadata));
    for (const job of engine.fleet.foreignJobs().filter(isForeign)) {
      this.lookAtGroup(gangKeyOfJob(job));
      this.#removeStopped(job.id);
    }
    if (this.#publishes) this.#publish();
  }

  async #inherit(): Promise<void> {
    if (this.#isInheriting) return;
    this.#isInheriting = true;
    const hasOwn = this.#context.engine.fleet.foreignJobs().some(({ foreign }) => foreign?.history.total);
    const inherited = hasOwn ? new Map<string, RestartHistory>() : await readHistories(this.#context);
    this.#inherited = inherited;
    // A job that comes later is not the one that had this history.
    for (const key of inherited.keys()) if (!this.#gangAt(key)) inherited.delete(key);
    this.lookAtEverything();
  }

  #gangAt(key: string): Gang | undefined {
    const [namespace = '', name] = key.split('/');
    const isChosen = this.#protection.namespaces?.includes(namespace) ?? true;
    if (!isChosen) return undefined;
    const gang = gangOfPodGroup(this.#context.podGroups.get({ namespace, name }));
    const job = foreignJobAt(this.#context.engine.fleet, key);
    if (gang && job) this.#vcjobs.stopWaitingFor(job);
    return gang ?? (job && this.#vcjobs.gangBetweenGroups(job));
  }

  lookAtGroup(key: string | undefined): void {
    const { engine } = this.#context;
    if (key === undefined || !this.#inherited) return;
    if (!this.#gangAt(key) && !foreignJobAt(engine.fleet, key)) return;
    const { graceSeconds } = this.#protection;
    const latest = (): Fact => {
      const [pods, gone = []] = [this.#context.pods.where(gangKeyOf, key), this.#gone.get(key)];
      const nodes = [...pods.filter(isTerminating), ...gone].flatMap((pod) => boundNodeOf(pod) ?? []);
      return groupSeen({
        key,
        gang: this.#gangAt(key),
        pods,
        gone,
        cordoned: nodes.filter((name) => this.#context.nodes.get({ name })?.spec?.unschedulable),
        graceSeconds,
        inherited: this.#inherited?.get(key),
      });
    };
    engine.report(`kubernetes group ${key}`, latest, () => {
      this.#inherited?.delete(key);
      this.#gone.delete(key);
    });
  }

  committed(changes: readonly Change[]): void {
    const jobIds = new Set<string>();
    for (const { table, before, after } of changes) {
      if (table === 'hosts') this.#hostChanged(before, after);
      if (table === 'jobs' && (after ?? before)?.foreign) jobIds.add((after ?? before)?.id ?? '');
      if (table === 'jobs' && !after && isForeign(before)) this.#jobForgotten(before);
      if (table === 'incidents' && after) jobIds.add(after.jobId);
      const pod = table === 'pods' ? (after ?? before) : undefined;
      if (pod?.kind !== 'foreign') continue;
      if (after) jobIds.add(pod.owner.uid);
      if (!before || !after) this.lookAtNode(pod.node);
    }
    for (const id of jobIds) {
      const job = this.#context.engine.fleet.jobs.get(id);
      if (job && !job.foreign) continue;
      this.#publishes ||= job !== undefined;
      this.#removeStopped(id);
      // Records that a recovery needed can go once it is over.
      if (isForeign(job)) this.lookAtGroup(gangKeyOfJob(job));
    }
    const isNews = jobIds.size > 0 || changes.some(({ table }) => table === 'hosts');
    if (isNews && this.#publishes && this.#inherited) this.#publish();
  }

  #jobForgotten(job: ForeignJobRecord): void {
    this.#vcjobs.stopWaitingFor(job);
    if (job.foreign.gangName === undefined) return;
    // Another ReplicaSet of its Deployment can now have the name.
    for (const other of this.#context.engine.fleet.foreignJobs().filter(isForeign))
      if (other.namespace === job.namespace && other.name.startsWith(`${job.name}-`))
        this.lookAtGroup(gangKeyOfJob(other));
  }

  /** A pod's host and chips are found through its node's host, which an agent may bring or take away. */
  #hostChanged(before: HostRecord | undefined, after: HostRecord | undefined): void {
    const nodeOf = (host: HostRecord | undefined): string | undefined =>
      host?.facts.kubernetesNode ?? host?.nodeStatus?.name;
    const isSame = nodeOf(before) === nodeOf(after) && before?.chips === after?.chips;
    if (isSame && before?.node?.picksChips === after?.node?.picksChips) return;
    for (const name of new Set([nodeOf(before), nodeOf(after)])) {
      this.lookAtNode(name);
      for (const pod of this.#context.pods.where(boundNodeOf, name ?? '')) this.podChanged(pod);
    }
  }
}
