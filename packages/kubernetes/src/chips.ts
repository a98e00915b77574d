// How each vendor's device plugin names and hands out chips.
import type { V1Node, V1Pod } from '@kubernetes/client-node';
import { levelOf, physicalIdOf } from '@muster/agents';
import type { ChipRecord, HostRecord, PodRecord } from '@muster/fleet';
import { amountOf, hasNetworkLayers } from '@muster/model';
import type { Placement } from './pod-manifest.ts';

export const ASCEND_REAL = 'huawei.com/AscendReal';
const ASCEND_PREFIX = 'huawei.com/';
const ASCEND_NPU = `${ASCEND_PREFIX}npu`;
const NETWORK_OF_LAYER = ['UB', 'UB', 'UBOE', 'ROCE'];

/** The extended resource of the host's chips; null when it has none. */
export function chipResourceOf({ chips: [chip] }: HostRecord, node: V1Node | undefined): string | null {
  if (!chip) return null;
  if (chip.vendor !== 'ascend') return chip.vendor === 'tpu' ? 'google.com/tpu' : 'nvidia.com/gpu';
  if (amountOf(node?.status?.capacity?.[ASCEND_NPU]) > 0 || /950/.test(chip.model)) return ASCEND_NPU;
  return `${ASCEND_PREFIX}Ascend${/310P?/i.exec(chip.model)?.[0].toUpperCase() ?? '910'}`;
}

export function isAscend(resource: string | null | undefined): resource is string {
  return resource?.startsWith(ASCEND_PREFIX) ?? false;
}

/** Of a list such as `Ascend910-0,Ascend910-1`. A virtual chip, such as `Ascend910-2c-100-3`, names its physical one last. */
export function physicalIdsIn(names = ''): number[] {
  return names
    .split(',')
    .map((name) => Number(/-(\d+)(?:_\d+)?\s*$/.exec(name)?.[1]))
    .filter(Number.isInteger);
}

/** The ids of the host's chips that such a list names. */
export function chipsNamed(host: HostRecord, names: string | undefined): number[] {
  const physicalIds = physicalIdsIn(names);
  return host.chips.filter((chip) => physicalIds.includes(physicalIdOf(chip))).map(({ id }) => id);
}

/** Those that it really got, or else those that it was promised. */
export function chipNamesOf({ metadata }: V1Pod, resource: string): string | undefined {
  return metadata?.annotations?.[ASCEND_REAL] ?? metadata?.annotations?.[resource];
}

/** On the 950, the annotation that asks for chips has their logic ids. Everywhere else, chips go by their physical ones. */
function askingIdOf(chip: ChipRecord): number {
  return hasNetworkLayers(chip.model) ? chip.logicId : physicalIdOf(chip);
}

/** Of one of Muster's pods. A scheduler that picks chips overwrites the annotation that asks for them, and maybe no other. */
export function ownChipsOf(host: HostRecord, { metadata }: V1Pod, resource: string): number[] {
  const asked = physicalIdsIn(metadata?.annotations?.[resource]);
  if (asked.length === 0) return chipsNamed(host, metadata?.annotations?.[ASCEND_REAL]);
  const chips = host.chips.filter((chip) => asked.includes(askingIdOf(chip)));
  // One that has dropped out may have left its number to another.
  return chips.filter(({ present }) => present || chips.length === asked.length).map(({ id }) => id);
}

function namesOf(resource: string, ids: number[]): string {
  return ids.map((id) => `${resource.slice(ASCEND_PREFIX.length)}-${id}`).join(',');
}

/** What the Ascend device plugin reads, with `-volcanoType=true`, to mount the chips that Muster chose. */
export function ascendAnnotations({ pod, host, decidedAt }: Placement, resource: string): Record<string, string> {
  const chips = host.chips.filter(({ id }) => pod.chips.includes(id));
  return {
    [resource]: namesOf(resource, chips.map(askingIdOf)),
    'predicate-time': String(decidedAt),
    ...ascendRealAnnotations(pod, host, resource),
  };
}

/** What MindCluster's other parts read to learn which chips a pod has. */
export function ascendRealAnnotations(pod: PodRecord, host: HostRecord, resource: string): Record<string, string> {
  const chips = host.chips.filter(({ id }) => pod.chips.includes(id));
  const hostIp = host.facts.address;
  const configuration = {
    pod_name: pod.name,
    server_id: hostIp,
    host_ip: hostIp,
    ...(resource === ASCEND_NPU && { server_ip: hostIp }),
    super_pod_id: chips[0]?.superPod?.id ?? -1,
    devices: chips.map((chip) => ({
      device_id: String(physicalIdOf(chip)),
      device_ip: chip.deviceIp ?? '-1',
      super_device_id: chip.superPod?.deviceId?.toString(),
      levelList: chip.networkLayers?.map((each) => ({
        level: each.layer,
        info: { [NETWORK_OF_LAYER[each.layer] ?? '']: levelOf(each, hostIp) },
      })),
    })),
  };
  return {
    [ASCEND_REAL]: namesOf(resource, chips.map(physicalIdOf)),
    [`ascend.kubectl.kubernetes.io/ascend-${resource === ASCEND_NPU ? 'npu' : '910'}-configuration`]:
      JSON.stringify(configuration),
  };
}
