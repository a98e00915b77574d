// Which chips a job has run on, and so which it may have next.
import type { FleetView } from '../fleet.ts';
import type { ChipChoice, ChipModel } from '../records/chips.ts';
import { gangSizeOf, type JobRecord } from '../records/jobs.ts';
import type { PodRecord } from '../records/pods.ts';
import { currentPods, gangOf } from './jobs.ts';

/** Each model that some host has, by name. */
export function chipModelsOf(fleet: FleetView): ChipModel[] {
  const keys = new Map([...fleet.hostsByChipModel.keys()].sort().map((key) => [key.toLowerCase(), key]));
  return [...keys.values()].map((key) => {
    const space = key.indexOf(' ');
    return { vendor: key.slice(0, space) as ChipModel['vendor'], model: key.slice(space + 1) };
  });
}

export function chipModelOfPod(fleet: FleetView, pod: Pick<PodRecord, 'host' | 'chips'>): ChipModel | undefined {
  const chip = fleet.hosts.get(pod.host)?.chips.find(({ id }) => id === pod.chips[0]);
  return chip && { vendor: chip.vendor, model: chip.model };
}

/** That of its latest attempt. A job that was adopted, or stored without one, has that of its first rank. */
export function lastChipModelOf(fleet: FleetView, job: JobRecord): ChipModel | undefined {
  if (job.chipModel || job.attempt === 0 || job.spec.template.chips === 0) return job.chipModel;
  return firstModelOf(fleet, gangOf(fleet, job).latest());
}

/** What its next pods must have: the model of the ranks that stay, or else the vendor that it has run on. */
export function requiredChipsOf(fleet: FleetView, job: JobRecord): ChipChoice | undefined {
  const last = lastChipModelOf(fleet, job);
  if (!last) return undefined;
  const staying = gangSizeOf(job) > 1 ? currentPods(fleet, job) : [];
  return staying.length > 0 ? (firstModelOf(fleet, staying) ?? last) : { vendor: last.vendor };
}

function firstModelOf(fleet: FleetView, pods: PodRecord[]): ChipModel | undefined {
  for (const pod of pods) {
    const model = chipModelOfPod(fleet, pod);
    if (model) return model;
  }
  return undefined;
}
