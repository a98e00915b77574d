// How each vendor's device plugin names and hands out chips.
import type { V1Node, V1Pod } from '@kubernetes/client-node';
import { physicalIdOf } from '@muster/agents';
import type { HostRecord } from '@muster/fleet';
import type { Placement } from './pod-manifest.ts';
import { amountOf } from './quantities.ts';

export const ASCEND_REAL = 'huawei.com/AscendReal';
const ASCEND_PREFIX = 'huawei.com/';
const ASCEND_NPU = `${ASCEND_PREFIX}npu`;

/** The extended resource of the host's chips; null when it has none. */
export function chipResourceOf({ chips: [chip] }: HostRecord, node: V1Node | undefined): string | null {
  if (!chip) return null;
  if (chip.vendor !== 'ascend') return chip.vendor === 'tpu' ? 'google.com/tpu' : 'nvidia.com/gpu';
  if (amountOf(node?.status?.capacity?.[ASCEND_NPU]) > 0 || /950/.test(chip.model)) return ASCEND_NPU;
  return `${ASCEND_PREFIX}Ascend${/310P?/i.exec(chip.model)?.[0].toUpperCase() ?? '910'}`;
}

export { isChipResource } from '@muster/model';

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

/** What the Ascend device plugin reads, with `-volcanoType=true`, to mount the chips that Muster chose. */
export function ascendAnnotations({ pod, host, decidedAt }: Placement, resource: string): Record<string, string> {
  const chips = host.chips.filter(({ id }) => pod.chips.includes(id));
  const hostIp = host.facts.address;
  const names = chips.map((chip) => `${resource.slice(ASCEND_PREFIX.length)}-${physicalIdOf(chip)}`).join(',');
  const configuration = {
    pod_name: pod.name,
    server_id: hostIp,
    host_ip: hostIp,
    super_pod_id: chips[0]?.superPod?.id ?? -1,
    devices: chips.map((chip) => ({
      device_id: String(physicalIdOf(chip)),
      device_ip: chip.deviceIp ?? '-1',
      super_device_id: chip.superPod?.deviceId?.toString(),
    })),
  };
  return {
    [resource]: names,
    [ASCEND_REAL]: names,
    'predicate-time': String(decidedAt),
    'ascend.kubectl.kubernetes.io/ascend-910-configuration': JSON.stringify(configuration),
  };
}
