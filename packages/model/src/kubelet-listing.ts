// What an agent on a Kubernetes node tells of that node's pods. The coordinator works out which chips the devices are.
import * as z from 'zod';
import { limits } from './limits.ts';

const kubernetesNameSchema = z.string().max(253);

const kubeletDeviceSchema = z.object({
  /** An extended resource, such as `nvidia.com/gpu`, or the driver of a dynamic one, such as `gpu.nvidia.com`. */
  resource: z.string().max(320),
  /** As its plugin names it. The replicas of a shared chip are given once, without their numbers. */
  id: kubernetesNameSchema,
  /** Of its chip, where `id` does not tell and the host does. */
  uuid: z.string().max(128).optional(),
  /** It is a replica or a part of a chip, which other pods may be using too. */
  shared: z.boolean().optional(),
});
export type KubeletDevice = z.infer<typeof kubeletDeviceSchema>;

const devicesSchema = z.array(kubeletDeviceSchema).max(limits.devicesPerHost);

const kubeletPodSchema = z.object({
  namespace: kubernetesNameSchema,
  name: kubernetesNameSchema,
  /** The kubelet's API gives none, so it is left out unless the host shows it in another way. */
  uid: z.guid().optional(),
  /** Only those of chips' vendors. Empty too while the kubelet has not admitted the pod. */
  devices: devicesSchema,
});
export type KubeletPod = z.infer<typeof kubeletPodSchema>;

export const kubeletListingSchema = z.object({
  /** All that the kubelet lists, which before 1.34 includes those that have ended. Null while it cannot be asked. */
  pods: z.array(kubeletPodSchema).max(limits.podsPerHost).nullable(),
  /** The devices that their plugins call healthy, whether or not a pod has them. */
  allocatable: devicesSchema.optional(),
  /** Why `pods` is null. */
  trouble: z.string().max(1024).optional(),
});
export type KubeletListing = z.infer<typeof kubeletListingSchema>;
