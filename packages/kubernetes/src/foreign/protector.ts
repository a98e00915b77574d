import { isDeepStrictEqual } from 'node:util';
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
import type { NodeTainter } from '../node-tainter.ts';
import { CONFIG_MAPS, isTerminating, keyOf } from '../objects.ts';
import { boundNodeOf } from '../pod-status.ts';
import { ControlledGangs, isHandMade, isOfController, UNREAD } from './controlled-gangs.ts';
import { DEVICE_INFO_NAMESPACE, DEVICE_INFO_PREFIX } from './device-info.ts';
import { type Gang, gangKeyOf, gangOfPodGroup } from './gang.ts';
import { foreignJobAt, gangKeyOfJob, groupSeen, nothingSeen } from './group-facts.ts';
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
  readonly #controlled: ControlledGangs;
  /** By group: the last state of the pods that have gone, until it is stored. */
  readonly #gone = new Map<string, V1Pod[]>();
  readonly #removeStopped: (jobId: string) => void;
  readonly #publish: () => void;
  /** Nothing is reported until this has been read, or found not to be needed. */
  #inherited: Map<string, RestartHistory> | undefined;
  #isInheriting = false;
  #excusesAbsence = true;
  /** A cluster in which Muster has protected nothing, or that has no Volcano, gets no ConfigMaps. */
  #publishes: boolean;

  constructor(context: Context, protection: Protection, tainter: NodeTainter) {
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
    this.#controlled = new ControlledGangs(
      context,
      (key) => this.lookAtGroup(key),
      () => this.lookAtEverything(),
    );
    this.#removeStopped = podRemover(context, tainter, (pod) => this.#controlled.rulesOf(pod));
    this.#publish = configMapPublisher(context, protection.namespaces, (key) => this.#gangAt(key) !== undefined);
    this.#publishes = context.engine.fleet.foreignJobs().some(({ foreign }) => !foreign?.controlled);
  }

  start(): void {
    const { engine, clock } = this.#context;
    clock.after(NODE_MAY_BE_MISSING_MS, () => {
      this.#excusesAbsence = false;
      for (const { nodeStatus } of engine.fleet.hosts.values()) this.lookAtNode(nodeStatus?.name);
    });
  }

  podChanged(pod: V1Pod, gone = false): void {
    if (!this.#isChosen(pod.metadata?.namespace)) return;
    for (const key of [gangKeyOf(pod), this.#controlled.keyOf(pod)]) {
      if (typeof key !== 'string') continue;
      if (gone && foreignJobAt(this.#context.engine.fleet, key))
        this.#gone.set(key, [...(this.#gone.get(key) ?? []), pod]);
      this.lookAtGroup(key);
    }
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
    const { engine, isSynced, nodes, pods, podGroups } = this.#context;
    // Without the permission to read the plugin's reports, the agents' still count.
    if (!isSynced() || !(this.#deviceInfos.synced || this.#deviceInfos.problem?.status === 403)) return;
    if (!this.#inherited) return void this.#inherit();
    // Nodes first, so that no job is judged on what was known of them before a restart.
    for (const { nodeStatus } of engine.fleet.hosts.values()) this.lookAtNode(nodeStatus?.name);
    for (const { metadata } of nodes.values()) this.lookAtNode(metadata?.name);
    for (const group of podGroups.values()) this.lookAtGroup(keyOf(group.metadata));
    for (const pod of pods.values()) this.podChanged(pod);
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

  #isChosen(namespace = ''): boolean {
    return this.#protection.namespaces?.includes(namespace) ?? true;
  }

  /** By its PodGroup. */
  #gangAt(key: string): Gang | undefined {
    const [namespace = '', name] = key.split('/');
    if (!this.#isChosen(namespace)) return undefined;
    const gang = gangOfPodGroup(this.#context.podGroups.get({ namespace, name }));
    const job = foreignJobAt(this.#context.engine.fleet, key);
    if (gang && job) this.#vcjobs.stopWaitingFor(job);
    return gang ?? (job && this.#vcjobs.gangBetweenGroups(job));
  }

  /** A gang that has both a controller and a PodGroup is one job, under its controller's key. */
  #seenAt(key: string): { gang: Gang | undefined; pods: V1Pod[] } | typeof UNREAD {
    const { engine, podGroups } = this.#context;
    const [namespace, name] = key.split('/');
    const none = { gang: undefined, pods: [] };
    if (!this.#isChosen(namespace)) return none;
    const group = podGroups.get({ namespace, name });
    const controlled = group ? undefined : this.#controlled.at(key);
    if (controlled) return controlled;

    const pods = this.#context.pods.where(gangKeyOf, key);
    const owner = foreignJobAt(engine.fleet, key)?.foreign.owner;
    const heir = pods[0] && !isHandMade(group) ? this.#controlled.keyOf(pods[0]) : undefined;
    // The job that is stored under this key is about to be taken over.
    if (heir === UNREAD || (owner && heir?.endsWith(owner.uid))) return UNREAD;
    const isEarly = !owner && pods.length === 0 && group && isOfController(group);
    return heir !== undefined || isEarly ? none : { gang: this.#gangAt(key), pods };
  }

  /** A PodGroup's labels, and who made it, also bear on its pods' other gang. */
  groupChanged(key: string): void {
    this.lookAtGroup(key);
    for (const pod of this.#context.pods.where(gangKeyOf, key).slice(0, 1)) this.podChanged(pod);
  }

  lookAtGroup(key: string | undefined): void {
    const { engine } = this.#context;
    if (key === undefined || !this.#inherited) return;
    if (!this.#gangAt(key) && !this.#controlled.isKey(key) && !foreignJobAt(engine.fleet, key)) return;
    const { graceSeconds } = this.#protection;
    let groupKeys: string[] | undefined;
    const latest = (): Fact => {
      const seen = this.#seenAt(key);
      if (seen === UNREAD) return nothingSeen();
      groupKeys = seen.gang?.controlled?.groupKeys ?? [];
      const gone = this.#gone.get(key) ?? [];
      const nodes = [...seen.pods.filter(isTerminating), ...gone].flatMap((pod) => boundNodeOf(pod) ?? []);
      return groupSeen({
        key,
        ...seen,
        gone,
        cordoned: nodes.filter((name) => this.#context.nodes.get({ name })?.spec?.unschedulable),
        graceSeconds,
        inherited: this.#inherited?.get(groupKeys[0] ?? key),
      });
    };
    engine.report(`kubernetes group ${key}`, latest, () => {
      if (!groupKeys) return;
      for (const each of [key, ...groupKeys]) this.#inherited?.delete(each);
      this.#gone.delete(key);
      for (const each of groupKeys) if (foreignJobAt(engine.fleet, each)) this.lookAtGroup(each);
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
      this.#publishes ||= job !== undefined && (!job.foreign?.controlled || this.#context.podGroups.served);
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
    const foundOn = (host: HostRecord | undefined): unknown => [
      host?.nodeStatus?.state,
      host?.node?.picksChips,
      host?.otherPods?.filter(({ found }) => found),
    ];
    if (isSame && isDeepStrictEqual(foundOn(before), foundOn(after))) return;
    for (const name of new Set([nodeOf(before), nodeOf(after)])) {
      this.lookAtNode(name);
      for (const pod of this.#context.pods.where(boundNodeOf, name ?? '')) this.podChanged(pod);
    }
  }
}
