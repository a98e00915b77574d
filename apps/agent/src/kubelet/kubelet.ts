// Follows the pods of this node's kubelet. Its API has no watch, but it writes a file whenever it gives out a device.
import { type FSWatcher, watch } from 'node:fs';
import { join } from 'node:path';
import { type KubeletListing, type KubeletPod, limits, messageOf, quietly } from '@muster/model';
import { DeviceNames, type Machine } from '@muster/probes';
import type { Kubelet } from '@muster/supervisor';
import { CHECKPOINT, PLUGINS_FOLDER, readOwners } from './checkpoint.ts';
import type { Devices, PodResources, PodResourcesClient } from './pod-resources.ts';
import { findKubelet, onHost } from './socket.ts';

/** After a sign of change, for as long as the listing may lag behind it, and wherever there are no such signs. */
const OFTEN_MS = 1000;
const LAGS_FOR_MS = 5000;
const IDLE_MS = 5000;
/** Signs come in bursts, and the kubelet limits the rate of calls. */
const GATHER_MS = 50;

function devicesOf({ containers }: PodResources): Devices[] {
  return containers.flatMap(({ devices, claims }) => [
    ...devices,
    ...claims.flatMap((claim) => claim.devices.map(({ driver, name }) => ({ resource: driver, ids: [name] }))),
  ]);
}

export class NodeKubelet implements Kubelet {
  readonly #hostRoot: string;
  readonly #names: DeviceNames;
  #connection: { client: PodResourcesClient; watchers: FSWatcher[]; checkpoint: string } | undefined;
  #onSign: () => void = () => {};

  constructor(hostRoot: string, machine: Machine) {
    this.#hostRoot = hostRoot;
    this.#names = new DeviceNames(machine);
  }

  watch(onListing: (listing: KubeletListing) => void): () => void {
    let [isStopped, isListing, isDue, signAt] = [false, false, false, -Infinity];
    let timer: NodeJS.Timeout | undefined;
    const round = async (): Promise<void> => {
      [isListing, isDue] = [true, false];
      const listing = await this.list();
      isListing = false;
      if (isStopped) return this.close();
      onListing(listing);
      const isIdle = this.#connection?.watchers.length && performance.now() - signAt > LAGS_FOR_MS;
      timer = setTimeout(() => void round(), isDue ? GATHER_MS : isIdle ? IDLE_MS : OFTEN_MS);
    };
    this.#onSign = () => {
      signAt = performance.now();
      if (!isDue && !isListing) {
        clearTimeout(timer);
        timer = setTimeout(() => void round(), GATHER_MS);
      }
      isDue = true;
    };
    void round();
    return () => {
      isStopped = true;
      clearTimeout(timer);
      this.close();
    };
  }

  /** Never rejects. */
  async list(): Promise<KubeletListing> {
    try {
      // Loaded here, so that an agent without Kubernetes does not pay for it.
      const api = await import('./pod-resources.ts');
      const { client, checkpoint } = (this.#connection ??= this.#connect(api.PodResourcesClient));
      const pods = await client.pods();
      // Kubelets before 1.23 refuse this.
      const allocatable = await client.allocatable().catch(() => undefined);
      if (pods.length > limits.podsPerHost) throw new Error(`it has over ${limits.podsPerHost} pods`);
      await this.#names.learn([...pods.flatMap(devicesOf), ...(allocatable ?? [])]);
      const ownerOf = readOwners(checkpoint);
      const listed = pods.map((pod): KubeletPod => {
        const devices = devicesOf(pod);
        const uid = devices.map(({ resource, ids: [id = ''] }) => ownerOf(resource, id)).find(Boolean);
        return { namespace: pod.namespace, name: pod.name, uid, devices: this.#names.chipsAmong(devices) };
      });
      return {
        pods: listed.sort((a, b) => a.namespace.localeCompare(b.namespace) || a.name.localeCompare(b.name)),
        allocatable: allocatable && this.#names.chipsAmong(allocatable),
      };
    } catch (error) {
      this.close();
      return { pods: null, trouble: messageOf(error).slice(0, 1024) };
    }
  }

  close(): void {
    this.#connection?.client.close();
    for (const watcher of this.#connection?.watchers ?? []) watcher.close();
    this.#connection = undefined;
  }

  #connect(Client: typeof PodResourcesClient): {
    client: PodResourcesClient;
    watchers: FSWatcher[];
    checkpoint: string;
  } {
    const { socket, rootDir } = findKubelet(this.#hostRoot);
    const plugins = onHost(this.#hostRoot, PLUGINS_FOLDER);
    // A pod's folder comes and goes with it, and the state of dynamic resources is a file in the root folder.
    const watchers = [plugins, join(rootDir, 'pods'), rootDir].flatMap(
      (folder) => quietly(() => watch(folder, { persistent: false }, () => this.#onSign()).on('error', () => {})) ?? [],
    );
    const [client, checkpoint] = [new Client(socket), join(plugins, CHECKPOINT)];
    if (watchers.length === 3) return { client, watchers, checkpoint };
    for (const watcher of watchers) watcher.close();
    return { client, watchers: [], checkpoint };
  }
}
