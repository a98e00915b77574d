// The Kubernetes pod that stands for one of Muster's.
import type { V1Container, V1EnvVar, V1Pod, V1PodSpec, V1Volume } from '@kubernetes/client-node';
import { commandOf, podEnvironment, rankEnvironment, type Roster, startDefaults } from '@muster/agents';
import {
  type FleetView,
  graceMsOf,
  hasSucceeded,
  type HostRecord,
  identityOf,
  isDeferred,
  type PodRecord,
} from '@muster/fleet';
import { demandOf, kubernetesNameOf, leaseMountOf, type Template, VISIBILITY_VARIABLES } from '@muster/model';
import { kueueMarksOf, kueueMarksOfSpare } from './binding/kueue.ts';
import { ascendAnnotations, isAscend } from './chips.ts';
import { getsChosenChips } from './chips/ascend-pods.ts';
import { lifecycleOf, mainContainer, placeholderFor, SETUP_FOLDER, variablesOf } from './container.ts';
import { withIdentityVolume } from './identity-volume.ts';
import * as layout from './job-layout.ts';
import {
  FROM_POD_TEMPLATE,
  IDENTITY,
  INSTANCE_SET,
  JOB,
  keyOf,
  NAME,
  OWNER_UID,
  PLACEHOLDER,
  POD_ID,
  POOL,
  RANK,
  validLabels,
  TAINT,
} from './objects.ts';
import { GROUP_ANNOTATION, groupName, instanceLabels } from './pod-groups.ts';
import { secretMarksOf, withInputs } from './pod-inputs.ts';
import { resourcesOfAll } from './quantities.ts';
import { withOwner } from './resources/ownership.ts';
import { pinnedTo, type Scheduler, spreadDespitePin } from './scheduler-choice.ts';

const PEERS_FOLDER = '/run/muster/peers';
const PEERS_VOLUME = 'muster-peers';
const PEERS_ANNOTATION = 'muster.dev/peers';
const RANK_TABLE_FOLDER = '/user/serverid/devindex/config';
/** What `setup` exports may be secret, and so stays off the disk. */
const IN_MEMORY = { medium: 'Memory' };
/** The address stands for the one that the kubelet fills in. */
const POD_NETWORK = { interface: 'eth0', address: '0.0.0.0' };

export interface Placement {
  fleet: FleetView;
  pod: PodRecord;
  host: HostRecord;
  template: Template;
  /** For a pod with a rank. */
  gang: Roster | undefined;
  scheduler: Scheduler;
  volcanoPicksChips: boolean;
  /** In Unix nanoseconds. */
  decidedAt: bigint;
}

export function needsPlaceholder({ owner }: PodRecord): boolean {
  return owner.kind === 'Spares';
}

export function objectName(pod: PodRecord, placeholder = needsPlaceholder(pod)): string {
  return kubernetesNameOf(pod, placeholder);
}

/** A spare that has been given a rank may still have its placeholder. */
export function possibleNames(pod: PodRecord): string[] {
  const name = objectName(pod);
  return isDeferred(pod) && !needsPlaceholder(pod) ? [objectName(pod, true), name] : [name];
}

export function podManifest(placement: Placement): V1Pod {
  const { fleet, pod, template, gang } = placement;
  const { metadata, spec = {} } = template.podTemplate ?? {};
  const instance = gang?.job.instance;
  const placeholder = needsPlaceholder(pod);
  const address = { namespace: pod.namespace, name: objectName(pod, placeholder) };
  const kueue = placeholder ? kueueMarksOfSpare(template) : kueueMarksOf(gang?.job, template);
  // A placeholder serves nothing, so no Service may select it.
  const userLabels: Record<string, string> = placeholder
    ? { [PLACEHOLDER]: 'true' }
    : { ...validLabels((gang?.job ?? fleet.pools.get(pod.owner.uid))?.labels ?? {}), ...metadata?.labels };
  return {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: withOwner(fleet, pod, {
      ...address,
      labels: {
        ...kueue.labels,
        ...userLabels,
        [POD_ID]: pod.id,
        ...(!placeholder && {
          [OWNER_UID]: pod.owner.uid,
          [pod.owner.kind === 'Pool' ? POOL : JOB]: pod.owner.name,
        }),
        ...(instance && { ...instanceLabels(instance), [INSTANCE_SET]: instance.setName }),
        ...(gang && { [RANK]: String(pod.rank) }),
      },
      annotations: {
        ...kueue.annotations,
        ...metadata?.annotations,
        ...annotationsOf(placement),
        [NAME]: keyOf(address),
        [FROM_POD_TEMPLATE]: String(template.podTemplate !== undefined),
        [IDENTITY]: JSON.stringify(identityOf(pod)),
      },
    }),
    spec: withIdentityVolume(specOf(placement, spec as Partial<V1PodSpec>)),
  };
}

/** Anyone may delete the pod of a rank that has finished, and the gang check would then never pass again. */
export function joinsJobGroup({ pods }: Roster, volcanoPicksChips: boolean): boolean {
  return volcanoPicksChips || !pods.some(hasSucceeded);
}

function annotationsOf(placement: Placement): Record<string, string> {
  const { pod, host, gang, scheduler, volcanoPicksChips } = placement;
  const resource = host.node?.chipResource;
  const onAscend = isAscend(resource) && host.chips.some(({ id }) => pod.chips.includes(id));
  return {
    ...(onAscend && !volcanoPicksChips && ascendAnnotations(placement, resource)),
    ...(onAscend &&
      gang && { 'hccl/rankIndex': String(pod.rank), 'distributed-job': String(gang.job.spec.replicas > 1) }),
    ...(gang && !layout.peersMapName(gang.job) && { [PEERS_ANNOTATION]: layout.peersText(gang) }),
    ...(scheduler.hasGroups && {
      [GROUP_ANNOTATION]: groupName(gang && joinsJobGroup(gang, volcanoPicksChips) ? gang.job.name : objectName(pod)),
    }),
    // Volcano does not try a pod on the nodes that refused another of its role, and each is pinned to its own.
    // Before 1.10 it takes the pods with no role for one role too.
    ...(scheduler.hasGroups && { 'volcano.sh/task-spec': pod.name }),
  };
}

function specOf(placement: Placement, given: Partial<V1PodSpec>): V1PodSpec {
  const { fleet, pod, host, template, gang } = placement;
  const resource = (pod.chips.length > 0 && host.node?.chipResource) || null;
  const main = mainContainer(template, pod, resource);
  const hostNetwork = layout.usesHostNetwork(template);
  const service = gang && layout.serviceName(gang.job);
  const graceSeconds = gang ? graceMsOf(gang.job) / 1000 : (fleet.pools.get(pod.owner.uid)?.spec.graceSeconds ?? 0);
  const isTainted = resource && host.node?.taints.some(({ key }) => key === resource);
  const common = {
    dnsPolicy: hostNetwork ? 'ClusterFirstWithHostNet' : undefined,
    // As process 1, a program would ignore every signal that it has no handler for, and sit out its grace period.
    shareProcessNamespace: (template.command.length > 0 && !given.hostPID) || undefined,
    // With 0, anybody's deletion would be a forced one.
    terminationGracePeriodSeconds: Math.max(Math.ceil(graceSeconds), 1),
    ...given,
    hostNetwork,
    restartPolicy: 'Never',
    tolerations: [
      ...(given.tolerations ?? []),
      ...(isTainted ? [{ key: resource, operator: 'Exists' }] : []),
      // Muster knows which parts of such a node are bad.
      { key: TAINT, operator: 'Exists', effect: 'NoSchedule' },
    ],
    schedulerName: placement.scheduler.name,
    affinity: pinnedTo(host.facts.kubernetesNode ?? '', given.affinity),
    topologySpreadConstraints: spreadDespitePin(template, given),
  };
  if (needsPlaceholder(pod)) {
    const containers = [
      placeholderFor({
        ...main,
        resources: resourcesOfAll({ ...given, containers: [main, ...(given.containers?.slice(1) ?? [])] }),
      }),
    ];
    return { ...common, containers, initContainers: undefined, volumes: undefined };
  }

  const mounts = mountsOf(placement);
  const container: V1Container = {
    ...main,
    ...(gang && { lifecycle: lifecycleOf(main, gang.job.spec.recovery) }),
    // The podTemplate's own come last, so that they can refer to Muster's and replace a framework's.
    env: withOwn(withDefaults(placement, main, environmentOf(placement)), main.env ?? []),
    volumeMounts: [
      ...(main.volumeMounts ?? []),
      ...mounts.map(({ at, volume }) => ({ name: volume.name, mountPath: at })),
      ...(pod.freezes
        ? [{ name: PEERS_VOLUME, mountPath: leaseMountOf(host.facts.kubernetesNode ?? '', pod.id) }]
        : []),
    ],
  };
  const spec = {
    ...common,
    ...(service && { hostname: layout.hostnameOf(pod), subdomain: service }),
    containers: [container, ...(given.containers?.slice(1) ?? [])],
    volumes: [...(given.volumes ?? []), ...mounts.map(({ volume }) => volume)],
  };
  return withInputs(spec, template, `${pod.id}-${placement.decidedAt.toString(36)}`);
}

function mountsOf(placement: Placement): { at: string; volume: V1Volume }[] {
  const { fleet, pod, template, gang } = placement;
  const peers = gang && layout.peersMapName(gang.job);
  const rankTable = gang && layout.rankTableMapName(fleet, gang);
  const ownList = { items: [{ path: layout.PEERS_KEY, fieldRef: annotationField(PEERS_ANNOTATION) }] };
  // The kubelet starts no container until every key that is named here exists.
  const items = getsChosenChips(placement)
    ? undefined
    : [
        { key: layout.RANK_TABLE_KEY, path: layout.RANK_TABLE_KEY },
        { key: layout.chipsKeyOf(pod), path: '.chips' },
      ];
  const peersSource = peers ? { configMap: { name: peers } } : { downwardAPI: ownList };
  return [
    ...(gang ? [{ at: PEERS_FOLDER, volume: { name: PEERS_VOLUME, ...peersSource } }] : []),
    ...(rankTable
      ? [{ at: RANK_TABLE_FOLDER, volume: { name: 'muster-ranks', configMap: { name: rankTable, items } } }]
      : []),
    ...(template.setup === undefined
      ? []
      : [{ at: SETUP_FOLDER, volume: { name: 'muster-setup', emptyDir: IN_MEMORY } }]),
  ];
}

function environmentOf(placement: Placement): V1EnvVar[] {
  const { fleet, pod, host, template, gang } = placement;
  const map = gang && layout.rankTableMapName(fleet, gang);
  const rankTable = map && `${RANK_TABLE_FOLDER}/${layout.RANK_TABLE_KEY}`;
  const env: Record<string, string> = {
    ...(gang && { MUSTER_PEERS: `${PEERS_FOLDER}/${layout.PEERS_KEY}` }),
    ...(rankTable && { MUSTER_RANK_TABLE: rankTable, ...(template.rankTable && { RANK_TABLE_FILE: rankTable }) }),
    ...(gang
      ? rankEnvironment(fleet, gang, pod, host, secretMarksOf(template))
      : podEnvironment(template.env, pod, host)),
    ...commandOf(template).env,
    ...(template.setup !== undefined && { MUSTER_SETUP: template.setup }),
  };
  // A container sees only its own chips, numbered from 0, so the host's numbers would hide them.
  for (const name of Object.values(VISIBILITY_VARIABLES)) delete env[name];
  const resource = host.node?.chipResource;
  if (pod.chips.length === 0) {
    // Vendors' images ask for every chip of the host.
    const hidden = { ASCEND_VISIBLE_DEVICES: 'void', NVIDIA_VISIBLE_DEVICES: 'void' };
    return variablesOf({ ...env, ...(resource && !asksForDevices(template) && hidden) });
  }
  const isSure = getsChosenChips(placement);
  if (!isSure) delete env.MUSTER_CHIPS;
  if (!isAscend(resource)) return variablesOf(env);
  delete env.ASCEND_VISIBLE_DEVICES;
  const chips = {
    name: 'MUSTER_CHIPS',
    valueFrom: { configMapKeyRef: { name: map ?? '', key: layout.chipsKeyOf(pod) } },
  };
  return [
    ...variablesOf(env),
    ...(map && !isSure ? [chips] : []),
    { name: 'ASCEND_VISIBLE_DEVICES', valueFrom: { fieldRef: annotationField(resource) } },
  ];
}

/** Such as MIG instances, or those of a ResourceClaim. Their plugin sets the vendor's variable. */
function asksForDevices(template: Template): boolean {
  const isVendors = (resource: string): boolean => /^(nvidia|huawei)\.com\//.test(resource);
  return (
    'resourceClaims' in (template.podTemplate?.spec ?? {}) ||
    Object.keys(demandOf(template).others ?? {}).some(isVendors)
  );
}

/** A pod names the interface and the address that it has itself, unless `envFrom` may: any `env` would outrank that. */
function withDefaults({ pod, host, template }: Placement, { envFrom }: V1Container, env: V1EnvVar[]): V1EnvVar[] {
  const onPodNetwork = { ...host, facts: { ...host.facts, ...POD_NETWORK } };
  const [address, network] = layout.usesHostNetwork(template)
    ? [pod.address, host]
    : [POD_NETWORK.address, onPodNetwork];
  const podIp = { valueFrom: { fieldRef: { fieldPath: 'status.podIP' } } };
  const defaults = variablesOf(startDefaults({ ...pod, address }, envFrom?.length ? undefined : network))
    .filter(({ name }) => !env.some((each) => each.name === name))
    .map(({ name, value }) => ({ name, ...(value === POD_NETWORK.address ? podIp : { value }) }));
  return [...defaults, ...env];
}

function withOwn(ours: V1EnvVar[], own: V1EnvVar[]): V1EnvVar[] {
  const isFixed = ({ name }: V1EnvVar): boolean =>
    /^MUSTER_|_VISIBLE_DEVICES$/.test(name) && ours.some((each) => each.name === name);
  const added = own.filter((variable) => !isFixed(variable));
  return [...ours.filter(({ name }) => !added.some((each) => each.name === name)), ...added];
}

function annotationField(name: string): { fieldPath: string } {
  return { fieldPath: `metadata.annotations['${name}']` };
}
