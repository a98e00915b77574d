// Which GPU a line is about, when the line does not give all its ids.
import { limits } from '@muster/model';
import type { Machine } from '../machine.ts';
import { slotOf } from '../pci.ts';
import { isPhrase, type Sighting, UUID } from './query.ts';

const DRIVER_GPUS = '/proc/driver/nvidia/gpus';

export type Gpu = Sighting & { index: number };
export type Identity = Pick<Gpu, 'index' | 'uuid' | 'busId' | 'name'>;
type Ids = Partial<Identity>;

/** By the most lasting id that both have. */
export function isSame(a: Ids, b: Ids): boolean {
  if (a.uuid !== undefined && b.uuid !== undefined) return a.uuid === b.uuid;
  if (a.busId !== undefined && b.busId !== undefined) return slotOf(a.busId) === slotOf(b.busId);
  return a.index !== undefined && a.index === b.index;
}

/** The candidate that `gpu` is. Numbers shift, so one decides only if none of the `others` is that candidate. */
export function findIn(candidates: Ids[], gpu: Ids, others: Ids[]): Ids | undefined {
  const isFree = (candidate: Ids): boolean => !others.some((other) => other !== gpu && isSame(other, candidate));
  return (
    candidates.find((candidate) => (gpu.uuid ?? gpu.busId) !== undefined && isSame(candidate, gpu)) ??
    candidates.find((candidate) => gpu.uuid === undefined && candidate.index === gpu.index && isFree(candidate))
  );
}

/** The driver's own list, in nvidia-smi's order. */
export function driverAddresses(machine: Machine): string[] {
  return machine.names(DRIVER_GPUS).toSorted().slice(0, limits.chipsPerHost);
}

/** The UUID behind each `/dev/nvidiaN`, whose numbers need not be in nvidia-smi's order. */
export function gpusByMinor(machine: Machine): [minor: string, uuid: string][] {
  return driverAddresses(machine).flatMap((address) => {
    const text = machine.text(`${DRIVER_GPUS}/${address}/information`) ?? '';
    const [minor, uuid = ''] = [/^Device Minor:\s*(\d+)/m, /^GPU UUID:\s*(\S+)/m].map((line) => line.exec(text)?.[1]);
    return minor !== undefined && UUID.test(uuid) ? [[minor, uuid]] : [];
  });
}

/** Gives each GPU the ids and the name that its line lacks. */
export function identify(machine: Machine, sightings: Sighting[], known: Identity[]): Gpu[] {
  const taken = new Set(sightings.map(({ index }) => index));
  const gpus = sightings.map((gpu): Gpu => {
    const before = findIn(known, gpu, sightings);
    const { uuid = before?.uuid, busId = before?.busId, name = before?.name } = gpu;
    const recorded = busId !== undefined && (uuid === undefined || name === undefined) ? recordOf(machine, busId) : {};
    const index = gpu.index ?? takeIndex(taken, before?.index);
    return { ...gpu, index, busId, uuid: uuid ?? recorded.uuid, name: name ?? recorded.name };
  });
  return gpus.toSorted((a, b) => a.index - b.index).slice(0, limits.chipsPerHost);
}

/** The driver writes question marks, or `Unknown`, for what it cannot tell. */
function recordOf(machine: Machine, busId: string): Ids {
  const folder = driverAddresses(machine).find((address) => slotOf(address) === slotOf(busId));
  const text = (folder && machine.text(`${DRIVER_GPUS}/${folder}/information`)) ?? '';
  const [name = '', uuid = ''] = [/^Model:(.*)/m, /^GPU UUID:(.*)/m].map((line) => line.exec(text)?.[1]?.trim());
  return { uuid: UUID.test(uuid) ? uuid : undefined, name: isPhrase(name) || name === 'Unknown' ? undefined : name };
}

function takeIndex(taken: Set<number | undefined>, wanted = 0): number {
  let index = wanted;
  for (let next = 0; taken.has(index); next++) index = next;
  taken.add(index);
  return index;
}
