// Which chips a job has run on, and so which it may have next.
import type { ChipFacts } from '@muster/model';
import type { FleetView } from './fleet.ts';
import { isCurrent, latestByRank } from './pods.ts';
import type { HostRecord, JobRecord, PodRecord } from './records.ts';

export type ChipModel = Readonly<Pick<ChipFacts, 'vendor' | 'model'>>;

/** The chips of one vendor, or only one model of them. */
export interface ChipChoice {
  readonly vendor: ChipFacts['vendor'];
  readonly model?: string;
}

export function isOfChoice(chip: ChipModel, { vendor, model }: ChipChoice): boolean {
  return (
    chip.vendor === vendor &&
    (model === undefined || chip.model === model || chip.model.toLowerCase() === model.toLowerCase())
  );
}

export function chipModelKeys({ chips }: HostRecord): string[] {
  return chips
    .filter(({ vendor, model }, at) => at === 0 || model !== chips[0]?.model || vendor !== chips[0].vendor)
    .map(({ vendor, model }) => `${vendor} ${model}`);
}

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
  return firstModelOf(fleet, [...latestByRank(fleet.podsByOwner.get(job.id)).values()]);
}

/** What its next pods are held to: the model of the ranks that stay, or else the vendor that it has run on. */
export function requiredChipsOf(fleet: FleetView, job: JobRecord): ChipChoice | undefined {
  const last = lastChipModelOf(fleet, job);
  if (!last) return undefined;
  const staying = job.spec.replicas > 1 ? fleet.podsByOwner.get(job.id).filter(isCurrent) : [];
  return staying.length > 0 ? (firstModelOf(fleet, staying) ?? last) : { vendor: last.vendor };
}

function firstModelOf(fleet: FleetView, pods: PodRecord[]): ChipModel | undefined {
  for (const pod of pods.sort((a, b) => a.rank - b.rank)) {
    const model = chipModelOfPod(fleet, pod);
    if (model) return model;
  }
  return undefined;
}
