// The kubelet's API names a pod but gives no UID. Its record of the devices that it has given out does.
import * as z from 'zod';
import { quietly } from '@muster/model';
import { readText } from '../files.ts';

/** Plugins meet the kubelet here, whatever its `--root-dir`. */
export const PLUGINS_FOLDER = '/var/lib/kubelet/device-plugins';
export const CHECKPOINT = 'kubelet_internal_checkpoint';

const entrySchema = z.object({
  PodUID: z.guid(),
  ResourceName: z.string(),
  /** By NUMA node. */
  DeviceIDs: z.record(z.string(), z.array(z.string())),
});
const checkpointSchema = z.object({ Data: z.object({ PodDeviceEntries: z.array(z.unknown()) }) });

/** Returns a look-up of the pod that has a device. The format is the kubelet's own, so it may come to find none. */
export function readOwners(path: string): (resource: string, id: string) => string | undefined {
  const entries = quietly(() => checkpointSchema.parse(JSON.parse(readText(path) ?? '')).Data.PodDeviceEntries) ?? [];
  const owners = entries.flatMap((entry) => entrySchema.safeParse(entry).data ?? []);
  return (resource, id) => {
    const found = owners.filter(
      (each) => each.ResourceName === resource && Object.values(each.DeviceIDs).flat().includes(id),
    );
    return new Set(found.map(({ PodUID }) => PodUID)).size === 1 ? found[0]?.PodUID : undefined;
  };
}
