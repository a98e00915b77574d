// What vendors' Kubernetes plugins call chips, and the UUIDs behind those names that only the host can tell.
import { basename } from 'node:path';
import { type KubeletDevice, limits } from '@muster/model';
import type { Machine } from './machine.ts';
import { gpusByMinor } from './nvidia/identity.ts';
import { findNvidiaSmi } from './nvidia/probe.ts';
import { TpuDevices } from './tpu/devices.ts';

/** As extended resources, and as drivers of dynamic ones. NVIDIA's plugin can rename its resource, but not its ids. */
const CHIP_RESOURCE =
  /^(nvidia\.com\/(gpu|mig-)|huawei\.com\/(Ascend|npu)|(gpu\.nvidia|npu\.huawei|tpu\.google)\.com$|google\.com\/tpu)/;
const GPU_UUID = /^(GPU|MIG)-/;
/** NVIDIA's plugin writes a replica so, and Google's so. */
const REPLICA = /(::|\/vgpu)\d+$/;
/** Google's plugin and NVIDIA's dynamic driver name a GPU by its minor number, and then any MIG instance. */
const BY_MINOR = /^(?:nvidia|gpu-)(\d+)(\/gi\d+|-mig-.*)?$/;
/** Drivers before R470 name a MIG instance after its GPU. */
const OLD_MIG = /^MIG-(GPU-[^/]+)\//;
const TOOL_TIMEOUT_MS = 5000;
const ASK_AGAIN_MS = 30_000;

interface Devices {
  resource: string;
  ids: string[];
}

export class DeviceNames {
  readonly #machine: Machine;
  readonly #tpus: TpuDevices;
  /** By a device's name. A chip that has failed may no longer be listed, so none is forgotten. */
  readonly #uuids = new Map<string, string>();
  /** The names that the host was last asked about. */
  #asked = { names: new Set<string>(), at: -Infinity };

  constructor(machine: Machine) {
    this.#machine = machine;
    this.#tpus = new TpuDevices(machine);
  }

  /** Asks the host about the names that are new. */
  async learn(devices: Devices[]): Promise<void> {
    const names = devices
      .flatMap(({ resource, ids }) => ids.flatMap((id) => nameToLookUp(resource, id.replace(REPLICA, '')) ?? []))
      .filter((name) => !this.#uuids.has(name));
    const isRecent = performance.now() - this.#asked.at < ASK_AGAIN_MS;
    if (names.every((name) => isRecent && this.#asked.names.has(name))) return;
    this.#asked = { names: new Set(names), at: performance.now() };
    for (const [minor, uuid] of gpusByMinor(this.#machine)) this.#uuids.set(`minor ${minor}`, uuid);
    // Without these, the coordinator takes the device to be on any chip.
    if (names.some((name) => name.startsWith('tpu '))) await this.#learnTpus().catch(() => {});
    if (names.some((name) => name.startsWith('MIG-'))) await this.#learnInstances().catch(() => {});
  }

  /** Leaves out other hardware, such as network adapters. */
  chipsAmong(devices: Devices[]): KubeletDevice[] {
    const chips = new Map<string, KubeletDevice>();
    for (const { resource, ids } of devices) {
      for (const given of ids.filter((id) => CHIP_RESOURCE.test(resource) || GPU_UUID.test(id))) {
        const id = given.replace(REPLICA, '');
        const uuid = OLD_MIG.exec(id)?.[1] ?? this.#uuids.get(nameToLookUp(resource, id) ?? '');
        const isShared = id !== given || id.startsWith('MIG-') || BY_MINOR.exec(id)?.[2] !== undefined;
        chips.set(`${resource} ${id}`, { resource, id, ...(uuid && { uuid }), ...(isShared && { shared: true }) });
      }
    }
    // The kubelet gives them in any order.
    const sorted = [...chips].sort(([a], [b]) => a.localeCompare(b));
    return sorted.slice(0, limits.devicesPerHost).map(([, chip]) => chip);
  }

  /** Google's plugin names a chip by its device file, or by its slot if it has two, as the 7x does. */
  async #learnTpus(): Promise<void> {
    for (const { slot, nodes } of this.#tpus.scan())
      for (const node of [slot, ...nodes.values()]) if (node) this.#uuids.set(`tpu ${basename(node)}`, `pci-${slot}`);
  }

  /** Each GPU's line is followed by those of its instances. */
  async #learnInstances(): Promise<void> {
    const signal = AbortSignal.timeout(TOOL_TIMEOUT_MS);
    // A tool that is stuck in the driver outlives its signal.
    const overdue = new Promise<undefined>((resolve) => signal.addEventListener('abort', () => resolve(undefined)));
    const listed = await Promise.race([findNvidiaSmi(this.#machine)?.run(['-L'], signal), overdue]);
    let gpu = '';
    for (const [, uuid = ''] of listed?.stdout.matchAll(/\(UUID: ([^)]+)\)/g) ?? []) {
      if (uuid.startsWith('GPU-')) gpu = uuid;
      else this.#uuids.set(uuid, gpu);
    }
  }
}

/** Undefined for a device whose id says which chip it is. */
function nameToLookUp(resource: string, id: string): string | undefined {
  if (resource.includes('tpu')) return `tpu ${id}`;
  const minor = BY_MINOR.exec(id)?.[1];
  if (minor !== undefined) return `minor ${minor}`;
  return id.startsWith('MIG-') && !OLD_MIG.test(id) ? id : undefined;
}
