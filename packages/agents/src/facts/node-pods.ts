import {
  factType,
  type HostRecord,
  newPod,
  type OtherPod,
  type PodRecord,
  put,
  tookRankUnseen,
  type UnknownPod,
  type World,
} from '@muster/fleet';
import { editHost } from '@muster/health';
import type { NodePod, PodIdentity } from '@muster/model';

/** One that the database knew as a spare keeps its stop. */
export function unknownKubernetesPod(
  { fleet, now }: World,
  host: HostRecord,
  identity: PodIdentity,
  found: Required<Pick<UnknownPod, 'placement' | 'kubernetes'>>,
): UnknownPod {
  const stop = fleet.pods.get(identity.id)?.stop ?? null;
  const where = { runtime: 'kubernetes', host: host.id, address: host.facts.address } as const;
  return newPod<UnknownPod>(identity, { kind: 'unknown', createdAt: now, state: 'starting', stop, ...where, ...found });
}

/** Squares the database with the Kubernetes pods that may run on a host. The API server lacks those that were forced out. */
export const nodePodsListed = factType('node pods listed', (world, name: string, found: NodePod[]) => {
  const { fleet } = world;
  const host = fleet.hosts.get(name);
  if (host?.facts.kubernetesNode === undefined) return [];
  const pods = new Map<string, PodRecord>();
  for (const { uid, identity } of found) {
    const pod = fleet.pods.get(identity.id);
    const kubernetes = { uid, placeholder: identity.owner.kind === 'Spares', deletedAt: null };
    if (!pod || tookRankUnseen(pod, name, identity)) {
      const placement = 'found on its node, though the database did not know it; delete it to end it';
      pods.set(identity.id, unknownKubernetesPod(world, host, identity, { placement, kubernetes }));
    } else if (pod.host === name && mayHaveRun(pod)) pods.set(pod.id, { ...pod, kubernetes });
  }
  return [...pods.values()].map((pod) => put('pods', pod));
});

/** One that is not known may have been forced out. Until the Node has been looked at again, it may have any chip. */
export const otherPodsListed = factType('other pods listed', (world, name: string, uids: string[]) =>
  editHost(world, name, (host) => {
    const holders = world.fleet.holdersByHost.get(name);
    const known = new Set(
      [...(host.otherPods ?? []), ...holders.flatMap(({ kubernetes }) => kubernetes ?? [])].map(({ uid }) => uid),
    );
    const found = uids
      .filter((uid) => !known.has(uid))
      .map((uid): OtherPod => ({
        id: uid.replaceAll('-', '').slice(-16),
        uid,
        chipNames: '',
        unnamed: true,
        listed: false,
      }));
    if (found.length === 0 || host.facts.kubernetesNode === undefined) return host;
    const chips = host.chips.map(({ id }) => id);
    const node = host.node && { ...host.node, taken: { ...host.node.taken, chips } };
    return { ...host, otherPods: [...(host.otherPods ?? []), ...found], ...(node && { node }) };
  }),
);

/** A restore leaves a pod so when it may have run and gone since the backup. It must not start twice. */
export function mayHaveRun({ runtime, state, kubernetes }: PodRecord): boolean {
  return runtime === 'kubernetes' && state === 'starting' && !kubernetes;
}
