// Whether a host's agent sees all the chips that its Node offers.
import type { V1Node } from '@kubernetes/client-node';
import type { HostRecord } from '@muster/fleet';
import { amountOf, count, isChipResource, type KubeletListing } from '@muster/model';

/** No host has more, so a plugin that offers a larger multiple of them is sharing them out. */
const MOST_WHOLE_CHIPS = 16;
const GPU_PARTS = /^nvidia\.com\/(mig-|gpu\.shared)/;
const CAUSES: Record<string, string> = {
  'nvidia.com': "the agent cannot run nvidia-smi; under the GPU Operator it needs NVIDIA's runtime class",
  'huawei.com': "the agent cannot run npu-smi, or lacks the host's driver",
  'google.com': "the agent does not see the host's /sys; check --host-root",
};
const SOME_UNSEEN = "the agent's container was given only some of them, or they failed before it started";
const OR_SHARED = '; if they are time-sliced, let the agent ask the kubelet, or label the Node nvidia.com/gpu.replicas';

/** The fewest chips that can be behind what the Node offers as this resource. */
function chipsBehind({ chips }: HostRecord, node: V1Node, resource: string, listing?: KubeletListing): number {
  const offered = amountOf(node.status?.capacity?.[resource]);
  if (GPU_PARTS.test(resource) || offered === 0) return Math.min(offered, 1);
  if (!isChipResource(resource)) return 0;
  const devices = listing?.allocatable?.filter((device) => device.resource === resource) ?? [];
  if (devices.some(({ shared }) => shared)) {
    const placed = devices.filter(({ id, uuid }) => uuid !== undefined || !id.startsWith('MIG-'));
    return Math.max(new Set(placed.map(({ id, uuid = id }) => uuid)).size, 1);
  }
  const labels = node.metadata?.labels ?? {};
  const isSplit =
    labels['nvidia.com/gpu.product']?.includes('-MIG-') ||
    labels['cloud.google.com/gke-gpu-partition-size'] !== undefined ||
    chips.some(({ codes }) => codes?.some(({ code }) => code === 'MIG_ENABLED'));
  if (isSplit) return 1;
  const replicas = Number(
    labels['nvidia.com/gpu.replicas'] ?? labels['cloud.google.com/gke-max-shared-clients-per-gpu'],
  );
  if (replicas >= 1) return Math.ceil(offered / replicas);
  return offered > MOST_WHOLE_CHIPS && offered % chips.length === 0 ? chips.length : offered;
}

/** Undefined when it sees them all, or has no reading to compare. */
export function whyChipsAreUnseen(host: HostRecord, node: V1Node, listing?: KubeletListing): string | undefined {
  if (host.probeError !== null) return undefined;
  const seen = host.chips.length;
  for (const resource of Object.keys(node.status?.capacity ?? {})) {
    if (chipsBehind(host, node, resource, listing) <= seen) continue;
    const mayBeShared =
      resource === 'nvidia.com/gpu' &&
      !listing?.allocatable &&
      amountOf(node.status?.capacity?.[resource]) % seen === 0;
    const cause = seen === 0 ? CAUSES[resource.split('/')[0] ?? ''] : SOME_UNSEEN + (mayBeShared ? OR_SHARED : '');
    const offered = `${node.status?.capacity?.[resource]} of ${resource}`;
    return `its Node offers ${offered}, and its agent sees ${count(seen, 'chip')}; most likely ${cause}`;
  }
  return undefined;
}
