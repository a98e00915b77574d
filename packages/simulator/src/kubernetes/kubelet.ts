import { isDeepStrictEqual } from 'node:util';
import type { KubeletListing, Peer } from '@muster/model';
import { soon } from '../world/events.ts';
import type { Machine } from '../world/machine.ts';
import type { PodProcess } from '../world/pod-process.ts';
import type { Cluster } from './cluster.ts';
import { CHIP_RESOURCE, chipNamesOf, isForeignPod, orderOf, podIdOf, statusOf } from './containers.ts';
import { KubeletFolders } from './kubelet-folders.ts';
import { conditionOf, hasFinalPhase, type KubeNode, type Objects, type Pod } from './objects.ts';
import { withConditions } from './verbs.ts';

const LEAST_GRACE_SECONDS = 2;
/** How long the node controller waits for a kubelet's heartbeat. It is a setting, and 50 s by default. */
const NODE_GRACE_MS = 8000;

interface Container {
  readonly process: PodProcess;
  /** The pod as it was started. */
  readonly pod: Pod;
  killAt: number;
}

/** One node's kubelet. Its containers go on when it is cut off, and nobody hears of them. */
export class Kubelet {
  readonly machine: Machine;
  /** While set, it turns new pods away, as when the device plugin fails. */
  rejects = false;
  /** How long a pod that it admits takes to start, as on a slow volume. */
  startsAfterMs = 0;
  admissions = 0;
  readonly folders: KubeletFolders;
  /** Says that something that bears on it may have changed. */
  readonly look: () => void;
  readonly #cluster: Cluster;
  readonly #objects: Objects;
  /** By the pod's UID. */
  readonly #containers = new Map<string, Container>();
  /** By UID: the pods that it has admitted and not yet started, each with the time from which it may. */
  readonly #admitted = new Map<string, { pod: Pod; startsAt: number }>();
  #cuts = 0;
  #cancelNotReady: (() => void) | undefined;

  constructor(cluster: Cluster, machine: Machine) {
    this.machine = machine;
    this.#cluster = cluster;
    this.#objects = cluster.server.objects;
    this.folders = new KubeletFolders(cluster.clock);
    this.look = soon(cluster, 300, () => this.#sync());
    const { name, facts, chips } = machine;
    const allocatable = {
      cpu: `${facts.milliCpu}m`,
      memory: `${facts.memoryMiB}Mi`,
      pods: '110',
      [CHIP_RESOURCE]: String(chips.count),
    };
    const conditions = [{ type: 'Ready', status: 'True' }];
    this.#objects.create('nodes', { metadata: { name }, status: { allocatable, capacity: allocatable, conditions } });
  }

  get node(): KubeNode {
    return this.#objects.get('nodes', { name: this.machine.name }) ?? {};
  }

  /** Returns how to mend it. Cuts may overlap. */
  cutOff(): () => void {
    this.#cuts++;
    this.look();
    return () => {
      this.#cuts--;
      this.look();
    };
  }

  /** After a reboot it knows only the pods that the API server tells it of. */
  losePower(): void {
    this.#admitted.clear();
    this.#show([]);
    this.look();
  }

  #show(pods: Pod[]): void {
    const listing: KubeletListing = {
      pods: pods.map((pod) => {
        const { namespace = '', name = '', uid = '' } = pod.metadata ?? {};
        const ids = this.folders.has(uid) ? chipNamesOf(pod) : [];
        return {
          namespace,
          name,
          ...(ids.length > 0 && { uid }),
          devices: ids.map((id) => ({ resource: CHIP_RESOURCE, id })),
        };
      }),
    };
    this.folders.list(listing);
  }

  #showReady(status: string): void {
    if (conditionOf(this.node, 'Ready') === status) return;
    this.#objects.update('nodes', withConditions(this.node, { status: { conditions: [{ type: 'Ready', status }] } }));
  }

  #sync(): void {
    if (this.#cuts > 0 || !this.machine.powered) {
      this.#cancelNotReady ??= this.#cluster.clock.after(NODE_GRACE_MS, () => this.#showReady('Unknown'));
      // It goes on with what it last heard.
      for (const uid of this.#admitted.keys()) this.#startIfDue(uid);
      return;
    }
    this.#cancelNotReady?.();
    this.#cancelNotReady = undefined;
    this.#showReady('True');
    const pods = this.#objects.list('pods').filter(({ spec }) => spec?.nodeName === this.machine.name);
    const listed = new Set(pods.map(({ metadata }) => metadata?.uid));
    for (const [uid, container] of this.#containers) {
      if (listed.has(uid)) continue;
      if (container.process.gone) this.#containers.delete(uid);
      else this.#stop(container, container.pod.spec?.terminationGracePeriodSeconds ?? 0);
    }
    for (const uid of this.#admitted.keys()) if (!listed.has(uid)) this.#admitted.delete(uid);
    const active = pods.filter((pod) => !hasFinalPhase(pod));
    for (const pod of active) this.#syncPod(pod);
    this.folders.keepOnly((uid) => this.#admitted.has(uid) || this.#containers.get(uid)?.process.gone === false);
    this.#show(active);
  }

  #syncPod(pod: Pod): void {
    const { uid = '', deletionGracePeriodSeconds: graceSeconds } = pod.metadata ?? {};
    if (!this.#containers.has(uid) && graceSeconds === undefined) {
      if (!this.#admitted.has(uid) && (this.rejects || this.#clashes(pod))) return this.#reject(pod);
      this.#admit(uid, pod);
      if (!this.#startIfDue(uid)) return;
    }
    this.#admitted.delete(uid);
    const container = this.#containers.get(uid);
    if (container && graceSeconds !== undefined) this.#stop(container, graceSeconds);
    if (container) container.process.peers = this.#peersOf(pod) ?? container.process.peers;

    const status = statusOf(pod, container?.process);
    if (isDeepStrictEqual(status, pod.status)) return;
    const shown = this.#objects.update('pods', { ...pod, status });
    if (hasFinalPhase(shown) && graceSeconds !== undefined) this.#objects.deletePod(shown, 0);
  }

  /** Only where one of the two is someone else's pod: Muster alone must keep its own apart. */
  #clashes(pod: Pod): boolean {
    return [...[...this.#containers.values()].filter(({ process }) => !process.gone), ...this.#admitted.values()]
      .filter((other) => isForeignPod(pod) || isForeignPod(other.pod))
      .some((other) => chipNamesOf(other.pod).some((chip) => chipNamesOf(pod).includes(chip)));
  }

  #reject(pod: Pod): void {
    const message = 'Pod was rejected: Allocate failed due to rpc error';
    this.#cluster.podsEndedByOthers.add(podIdOf(pod));
    this.#objects.update('pods', { ...pod, status: { phase: 'Failed', reason: 'UnexpectedAdmissionError', message } });
  }

  /** It does not count what is left, so that an over-commit reaches the checker. */
  #admit(uid: string, pod: Pod): void {
    if (this.#admitted.has(uid)) return;
    const { clock } = this.#cluster;
    this.#admitted.set(uid, { pod, startsAt: clock.now() + this.startsAfterMs });
    this.admissions++;
    this.folders.add(uid, isForeignPod(pod) ? undefined : orderOf(pod).identity);
    if (this.startsAfterMs > 0) clock.after(this.startsAfterMs, this.look);
  }

  #startIfDue(uid: string): boolean {
    const { pod, startsAt = Infinity } = this.#admitted.get(uid) ?? {};
    if (!pod || this.#cluster.clock.now() < startsAt || !this.#hasVolumes(pod)) return false;
    this.#admitted.delete(uid);
    this.#start(uid, pod);
    return true;
  }

  #start(uid: string, pod: Pod): void {
    const { processes } = this.machine;
    const process = processes.start(orderOf(pod), this.#peersOf(pod) ?? []);
    this.folders.start(uid, process);
    this.#containers.set(uid, { process, pod, killAt: Infinity });
    process.onStatus = () => {
      if (process.gone && processes.records.get(process.id) === process) processes.records.delete(process.id);
      this.look();
    };
  }

  #stop(container: Container, graceSeconds: number): void {
    const { clock } = this.#cluster;
    const { process } = container;
    const graceMs = Math.max(graceSeconds, LEAST_GRACE_SECONDS) * 1000;
    if (process.ending || clock.now() + graceMs >= container.killAt) return;
    if (container.killAt === Infinity) process.signal('SIGTERM');
    container.killAt = clock.now() + graceMs;
    clock.after(graceMs, () => process.ending ?? process.signal('SIGKILL'));
  }

  #mapOf({ metadata }: Pod, name: string): Record<string, string> | undefined {
    return this.#objects.get('configmaps', { namespace: metadata?.namespace, name })?.data;
  }

  #hasVolumes(pod: Pod): boolean {
    return (pod.spec?.volumes ?? []).every(({ configMap }) => !configMap || this.#mapOf(pod, configMap.name ?? ''));
  }

  #peersOf(pod: Pod): Peer[] | undefined {
    const map = pod.spec?.volumes?.find(({ name }) => name === 'muster-peers')?.configMap?.name;
    const text = map ? this.#mapOf(pod, map)?.['peers.json'] : pod.metadata?.annotations?.['muster.dev/peers'];
    return text === undefined ? undefined : (JSON.parse(text) as Peer[]);
  }
}
