// The objects that a job has besides its pods, and how its ranks find each other.
import { ascendChipsOf, type Roster, rosterOf } from '@muster/agents';
import type { FleetView, JobRecord, PodRecord } from '@muster/fleet';
import { GANG_FILES, type Peer, type Template } from '@muster/model';

export const PEERS_KEY = GANG_FILES['muster-peers'];
export const RANK_TABLE_KEY = GANG_FILES['muster-ranks'];

/** In the rank table's ConfigMap, once the gang's chips are known. A pod that may get other chips waits for it. */
export function chipsKeyOf({ id }: PodRecord): string {
  return `${id}.chips`;
}

export function usesHostNetwork({ podTemplate }: Template): boolean {
  return podTemplate?.spec?.hostNetwork ?? true;
}

/** A lone pod's list is in its own annotation, so that it starts with one write. */
export function peersMapName({ name, spec }: JobRecord): string | undefined {
  return spec.replicas > 1 ? `muster-peers-${name}` : undefined;
}

/** A lone chip has nobody to talk to. */
export function rankTableMapName(fleet: FleetView, { job, pods: [pod] }: Roster): string | undefined {
  const chips = pod ? ascendChipsOf(fleet, pod).length : 0;
  return chips * job.spec.replicas > 1 ? `rings-config-${job.name}` : undefined;
}

/** On the pod network an address is known only after the start, so ranks get names under a headless Service. */
export function serviceName({ id, spec }: JobRecord): string | undefined {
  return spec.replicas > 1 && !usesHostNetwork(spec.template) ? `muster-${id}` : undefined;
}

export function hostnameOf({ id }: PodRecord): string {
  return `pod-${id}`;
}

/** The gang with the addresses at which its ranks reach each other. */
export function reachableRoster(fleet: FleetView, job: JobRecord): Roster {
  const gang = rosterOf(fleet, job);
  if (usesHostNetwork(job.spec.template)) return gang;
  const service = serviceName(job);
  const addressOf = (pod: PodRecord): string =>
    service ? `${hostnameOf(pod)}.${service}.${job.namespace}.svc` : '127.0.0.1';
  return { ...gang, pods: gang.pods.map((pod) => ({ ...pod, address: addressOf(pod) })) };
}

export function peersText({ pods }: Roster): string {
  return JSON.stringify(pods.map(({ rank, host, address, port }): Peer => ({ rank, host, address, port })));
}
