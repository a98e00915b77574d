import { isDeepStrictEqual } from 'node:util';
import type { Peer } from '@muster/model';
import { soon } from '../world/events.ts';
import type { Machine } from '../world/machine.ts';
import type { PodProcess } from '../world/pod-process.ts';
import type { Cluster } from './cluster.ts';
import { CHIP_RESOURCE, chipNamesOf, isForeignPod, orderOf, podIdOf, statusOf } from './containers.ts';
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
  /** Says that something that bears on it may have changed. */
  readonly look: () => void;
  readonly #cluster: Cluster;
  readonly #objects: Objects;
  /** By the pod's UID. */
  readonly #containers = new Map<string, Container>();
  #cuts = 0;
  #cancelNotReady: (() => void) | undefined;

  constructor(cluster: Cluster, machine: Machine) {
    this.machine = machine;
    this.#cluster = cluster;
    this.#objects = cluster.server.objects;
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

  /** What the host's agent sees in the cgroups. */
  isPodGone(uid: string): boolean {
    return this.#containers.get(uid)?.process.gone ?? true;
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

  #showReady(status: string): void {
    if (conditionOf(this.node, 'Ready') === status) return;
    this.#objects.update('nodes', withConditions(this.node, { status: { conditions: [{ type: 'Ready', status }] } }));
  }

  #sync(): void {
    if (this.#cuts > 0 || !this.machine.powered) {
      this.#cancelNotReady ??= this.#cluster.clock.after(NODE_GRACE_MS, () => this.#showReady('Unknown'));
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
    for (const pod of pods) if (!hasFinalPhase(pod)) this.#syncPod(pod);
  }

  #syncPod(pod: Pod): void {
    const { uid = '', deletionGracePeriodSeconds: graceSeconds } = pod.metadata ?? {};
    if (!this.#containers.has(uid) && graceSeconds === undefined) {
      if (this.rejects || this.#clashes(pod)) return this.#reject(pod);
      if (!this.#hasVolumes(pod)) return;
      this.#start(uid, pod);
    }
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
    return [...this.#containers.values()]
      .filter((other) => !other.process.gone && (isForeignPod(pod) || isForeignPod(other.pod)))
      .some((other) => chipNamesOf(other.pod).some((chip) => chipNamesOf(pod).includes(chip)));
  }

  #reject(pod: Pod): void {
    const message = 'Pod was rejected: Allocate failed due to rpc error';
    this.#cluster.podsEndedByOthers.add(podIdOf(pod));
    this.#objects.update('pods', { ...pod, status: { phase: 'Failed', reason: 'UnexpectedAdmissionError', message } });
  }

  /** It admits a pod without counting what is left, so that an over-commit reaches the checker. */
  #start(uid: string, pod: Pod): void {
    const { processes } = this.machine;
    const process = processes.start(orderOf(pod), this.#peersOf(pod) ?? []);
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
