// The ConfigMap in which Ascend's device plugin reports a node's chips.
import type { V1ConfigMap } from '@kubernetes/client-node';
import type { PluginFault } from '@muster/fleet';
import { faultCodeSchema, type Level, LEVELS, levelSchema, limits } from '@muster/model';
import * as z from 'zod';
import { physicalIdsIn } from '../chips.ts';
import { jsonText } from './json-text.ts';

export const DEVICE_INFO_NAMESPACE = 'kube-system';
export const DEVICE_INFO_PREFIX = 'mindx-dl-deviceinfo-';

const LIST_NAME = /^huawei\.com\/(Ascend\w+|npu)(?:-(\w+))?$/;
const SWITCH_LEVELS = new Map<string | undefined, Level>([
  ['UnHealthy', 'SeparateNPU'],
  ['PreSeparate', 'PreSeparateNPU'],
  ['SubHealthy', 'SubHealthFault'],
]);

const dataSchema = z.object({
  DeviceInfoCfg: jsonText(z.object({ DeviceInfo: z.object({ DeviceList: z.record(z.string(), z.string()) }) })),
  SwitchInfoCfg: jsonText(z.object({ NodeStatus: z.string().optional() })).optional(),
  ManuallySeparateNPU: z.string().default(''),
});
const faultListSchema = jsonText(
  z
    .array(
      z.object({
        npu_name: z.string(),
        fault_type: z.string().default(''),
        fault_code: z.string().default(''),
        fault_level: z.string().default(''),
        fault_handling: z.string().default(''),
      }),
    )
    .nullable(),
);

export interface DeviceInfo {
  /** As in the name of the resource and of each chip, such as `Ascend910`. */
  family: string;
  /** By physical id, for every chip that is named. */
  faults: Map<number, PluginFault[]>;
  /** Holds for every chip of the node. */
  switchFault: PluginFault | undefined;
}

/** Throws if it cannot be read. */
export function deviceInfoOf({ data = {} }: V1ConfigMap): DeviceInfo {
  const { DeviceInfoCfg, SwitchInfoCfg, ManuallySeparateNPU } = dataSchema.parse(data);
  const lists = new Map<string, string>();
  let family = 'Ascend910';
  for (const [key, value] of Object.entries(DeviceInfoCfg.DeviceInfo.DeviceList)) {
    const [, name, list = 'Free'] = LIST_NAME.exec(key) ?? [];
    if (name === undefined || (lists.has(list) && value === '')) continue;
    family = name;
    lists.set(list, value);
  }

  const faults = new Map(idsIn(lists.get('Free')).map((id): [number, PluginFault[]] => [id, []]));
  const add = (names: string | undefined, fault: PluginFault, isKnown?: (other: PluginFault) => boolean): void => {
    for (const id of idsIn(names)) {
      const others = faults.get(id) ?? [];
      if (!isKnown || !others.some(isKnown)) faults.set(id, [...others, fault]);
    }
  };
  for (const entry of faultListSchema.parse(lists.get('Fault') || 'null') ?? []) {
    // A level from a newer plugin is no ground for moving a job, nor for trusting the chip with another.
    const level = levelSchema.catch('PreSeparateNPU').parse(entry.fault_handling || entry.fault_level);
    const part = entry.fault_type === 'CardNetworkUnhealthy' ? 'link' : 'chip';
    for (const code of entry.fault_code.split(',').slice(0, limits.codesPerChip))
      add(entry.npu_name, { level, part, code: faultCodeSchema.safeParse(code.trim()).data ?? '' });
  }
  // The plugin also lists a `PreSeparateNPU` chip as unhealthy, to keep new pods off it.
  const explains =
    (part: PluginFault['part']) =>
    (other: PluginFault): boolean =>
      other.part === part && ['Degraded', 'Unhealthy'].includes(LEVELS[other.level].health);
  add(ManuallySeparateNPU, { level: 'ManuallySeparateNPU', part: 'chip', code: '' });
  add(lists.get('Unhealthy'), { level: 'SeparateNPU', part: 'chip', code: '' }, explains('chip'));
  add(lists.get('Recovering'), { level: 'PreSeparateNPU', part: 'chip', code: '' }, explains('chip'));
  add(lists.get('NetworkUnhealthy'), { level: 'PreSeparateNPU', part: 'link', code: '' }, explains('link'));

  const level = SWITCH_LEVELS.get(SwitchInfoCfg?.NodeStatus);
  return { family, faults, switchFault: level && { level, part: 'switch', code: '' } };
}

function idsIn(names: string | undefined): number[] {
  return physicalIdsIn(names).filter((id) => id < limits.chipsPerHost);
}
