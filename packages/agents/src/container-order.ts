import { chipsSeenBy, type HostRecord, type PodRecord } from '@muster/fleet';
import { type ContainerOrder, demandOf, type Template, VISIBILITY_VARIABLES } from '@muster/model';

export function containerOrderOf(
  template: Template,
  pod: PodRecord,
  host: HostRecord | undefined,
): ContainerOrder | undefined {
  const { image, mounts = [] } = template;
  if (image === undefined) return undefined;
  const { milliCpu, memoryMiB } = demandOf(template);
  const held = chipsSeenBy(pod);
  const chips = (host?.chips ?? [])
    .filter(({ id }) => held.includes(id))
    .map(({ vendor, logicId, physicalId, uuid, simulated }) => ({ vendor, logicId, physicalId, uuid, simulated }));
  return { image, mounts, chips, milliCpu, memoryMiB };
}

/** A container has only its own NPUs or GPUs, which the driver numbers from 0, so the host's numbers would hide them. */
export function asSeenInContainer(env: Record<string, string>): Record<string, string> {
  const { [VISIBILITY_VARIABLES.ascend]: _npus, [VISIBILITY_VARIABLES.nvidia]: _gpus, ...rest } = env;
  return rest;
}
