import type { V1ConfigMap, V1Pod } from '@kubernetes/client-node';
import { type Change, type HostRecord, qualifiedName, type RestartHistory } from '@muster/fleet';
import type { CancelTimer } from '@muster/model';
import { Cache } from '../cache.ts';
import type { Context } from '../context.ts';
import { CONFIG_MAPS, keyOf, type PodGroup } from '../kinds.ts';
import { DEVICE_INFO_NAMESPACE, DEVICE_INFO_PREFIX } from './device-info.ts';
import { foreignJobAt, groupKeyOf, isOthers, planGroup } from './group-facts.ts';
import { planNodeWord } from './node-facts.ts';
import { Publisher } from './publisher.ts';
import { Remover } from './remover.ts';

const NODE_MAY_BE_MISSING_MS = 10_000;

export interface Protection {
  /** Undefined for all of them. */
  namespaces: readonly string[] | undefined;
  /** How long a pod that was deleted gracefully has before it is forced. */
  graceSeconds: number;
}

/** Shows the engine other people's PodGroups and the device plugin's reports, and carries out what it decides. */
export class Protector {
  readonly #context: Context;
  readonly #protection: Protection;
  readonly #podsOf: (groupKey: string) => V1Pod[];
  readonly #podsOn: (node: string) => V1Pod[];
  readonly #deviceInfos: Cache<V1ConfigMap>;
  readonly #remover: Remover;
  readonly #publisher: Publisher;
  /** Nothing is reported until this has been read, or found not to be needed. */
  #inherited: Map<string, RestartHistory> | undefined;
  #isInheriting = false;
  #excusesAbsence = true;
  #cancelExcuse: CancelTimer | undefined;
  /** A cluster in which Muster has protected nothing gets no ConfigMaps. */
  #publishes: boolean;

  constructor(context: Context, protection: Protection, podsOn: (node: string) => V1Pod[]) {
    this.#context = context;
    this.#protection = protection;
    this.#podsOf = context.pods.index(groupKeyOf);
    this.#podsOn = podsOn;
    const kind = { ...CONFIG_MAPS, root: `${CONFIG_MAPS.root}/namespaces/${DEVICE_INFO_NAMESPACE}` };
    this.#deviceInfos = new Cache(context.api, kind, {
      clock: context.clock,
      log: context.log,
      onChange: ({ metadata: { name = '' } = {} }) => {
        if (name.startsWith(DEVICE_INFO_PREFIX)) this.lookAtNode(name.slice(DEVICE_INFO_PREFIX.length));
      },
      onState: () => this.lookAtEverything(),
    });
    this.#remover = new Remover(context);
    this.#publisher = new Publisher(context, protection.namespaces);
    this.#publishes = context.engine.fleet.foreignJobs().length > 0;
  }

  start(): void {
    const { engine, clock } = this.#context;
    this.#deviceInfos.start();
    engine.onCommit(({ changes }) => this.#follow(changes));
    this.#cancelExcuse = clock.after(NODE_MAY_BE_MISSING_MS, () => {
      this.#excusesAbsence = false;
      for (const { nodeWord } of engine.fleet.hosts.values()) this.lookAtNode(nodeWord?.name);
    });
  }

  stop(): void {
    this.#cancelExcuse?.();
    for (const part of [this.#deviceInfos, this.#remover, this.#publisher]) part.stop();
  }

  podChanged(pod: V1Pod): void {
    this.#lookAtGroup(groupKeyOf(pod));
  }

  groupChanged({ metadata }: PodGroup): void {
    this.#lookAtGroup(keyOf(metadata));
  }

  lookAtNode(name: string | undefined): void {
    if (name === undefined || !this.#inherited) return;
    const { engine, nodes } = this.#context;
    engine.report(`kubernetes word on ${name}`, {
      plan: (world) =>
        planNodeWord(world, {
          name,
          node: nodes.get({ name }),
          deviceInfo: this.#deviceInfos.get({ namespace: DEVICE_INFO_NAMESPACE, name: DEVICE_INFO_PREFIX + name }),
          hasProtectedPods: world.fleet.foreignPodsByNode.has(name),
          excusesAbsence: this.#excusesAbsence,
        }),
    });
  }

  lookAtEverything(): void {
    const { engine, isSynced, nodes, podGroups } = this.#context;
    // Without the permission to read the plugin's reports, the agents' still count.
    if (!isSynced() || !(this.#deviceInfos.synced || this.#deviceInfos.problem?.status === 403)) return;
    if (!this.#inherited) return void this.#inherit();
    // Nodes first, so that no job is judged on what was known of them before a restart.
    for (const { nodeWord } of engine.fleet.hosts.values()) this.lookAtNode(nodeWord?.name);
    for (const { metadata } of nodes.values()) this.lookAtNode(metadata?.name);
    for (const group of podGroups.values()) this.groupChanged(group);
    for (const job of engine.fleet.foreignJobs()) {
      this.#lookAtGroup(qualifiedName(job));
      this.#remover.look(job.id);
    }
    if (this.#publishes) this.#publisher.look();
  }

  async #inherit(): Promise<void> {
    if (this.#isInheriting) return;
    this.#isInheriting = true;
    const hasOwn = this.#context.engine.fleet.foreignJobs().some(({ foreign }) => foreign?.history.total);
    const inherited = (this.#inherited = hasOwn
      ? new Map<string, RestartHistory>()
      : await this.#publisher.readHistories());
    // A job that comes later is not the one that had this history.
    for (const key of inherited.keys()) if (!this.#groupAt(key)) inherited.delete(key);
    this.lookAtEverything();
  }

  #groupAt(key: string): PodGroup | undefined {
    const [namespace = '', name] = key.split('/');
    const isChosen = this.#protection.namespaces?.includes(namespace) ?? true;
    return isChosen ? this.#context.podGroups.get({ namespace, name }) : undefined;
  }

  #lookAtGroup(key: string | undefined): void {
    const { engine } = this.#context;
    if (key === undefined || !this.#inherited) return;
    if (!isOthers(this.#groupAt(key)) && !foreignJobAt(engine.fleet, key)) return;
    const { graceSeconds } = this.#protection;
    engine.report(`kubernetes group ${key}`, {
      plan: (world) => {
        const inherited = this.#inherited?.get(key);
        return planGroup(world, { key, group: this.#groupAt(key), pods: this.#podsOf(key), graceSeconds, inherited });
      },
      committed: () => this.#inherited?.delete(key),
    });
  }

  #follow(changes: readonly Change[]): void {
    const jobIds = new Set<string>();
    for (const { table, before, after } of changes) {
      if (table === 'hosts') this.#hostChanged(before, after);
      if (table === 'jobs' && (after ?? before)?.foreign) jobIds.add((after ?? before)?.id ?? '');
      if (table === 'incidents' && after) jobIds.add(after.jobId);
      if (table !== 'pods' || !(after ?? before)?.foreign) continue;
      if (after) jobIds.add(after.owner.uid);
      if (!before || !after) this.lookAtNode((after ?? before)?.foreign?.node);
    }
    for (const id of jobIds) {
      const job = this.#context.engine.fleet.jobs.get(id);
      if (job && !job.foreign) continue;
      this.#publishes ||= job !== undefined;
      this.#remover.look(id);
      // Records that a recovery needed can go once it is over.
      if (job) this.#lookAtGroup(qualifiedName(job));
    }
    const isNews = jobIds.size > 0 || changes.some(({ table }) => table === 'hosts');
    if (isNews && this.#publishes && this.#inherited) this.#publisher.look();
  }

  /** A pod's host and chips are found through its node's host, which an agent may bring or take away. */
  #hostChanged(before: HostRecord | undefined, after: HostRecord | undefined): void {
    const nodeOf = (host: HostRecord | undefined): string | undefined =>
      host?.facts.kubernetesNode ?? host?.nodeWord?.name;
    const isSame = nodeOf(before) === nodeOf(after) && before?.chips === after?.chips;
    if (isSame && before?.node?.picksChips === after?.node?.picksChips) return;
    for (const name of new Set([nodeOf(before), nodeOf(after)])) {
      this.lookAtNode(name);
      for (const pod of name === undefined ? [] : this.#podsOn(name)) this.podChanged(pod);
    }
  }
}
