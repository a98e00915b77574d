import type { FleetView } from '../fleet.ts';
import type { JobRecord } from '../records/jobs.ts';
import type { ForeignPod, PodRecord } from '../records/pods.ts';

export function gangNameOf({ name, foreign }: JobRecord): string {
  return foreign?.gangName ?? name;
}

export function foreignPodsOf(fleet: FleetView, job: JobRecord): ForeignPod[] {
  return fleet.gangs.all.get(job.id).filter((pod) => pod.kind === 'foreign');
}

/** The pods that take up the host, whoever made them. */
export function occupantsOf(fleet: FleetView, host: string): PodRecord[] {
  return [
    ...fleet.holdersByHost.get(host),
    ...fleet.foreignPodsByHost.get(host).filter(({ state }) => state !== 'ended'),
  ];
}
