import { type FleetView, type HostRecord, isSchedulable, type Room, roomOf, type Shape, wiringOf } from '@muster/fleet';
import { type FleetCapacity, groupBy, sum, templateSchema, WHOLE_CHIP } from '@muster/model';
import { Draft } from './draft.ts';
import { requestOf } from './fit.ts';
import { allowsSize } from './links.ts';

type ModelCapacity = FleetCapacity['models'][number];

export function capacityOf(fleet: FleetView): FleetCapacity {
  const reserved = new Set(fleet.reservingJobs().flatMap(({ reservedHosts = [] }) => reservedHosts));
  const withChips = [...fleet.hosts.values()].filter(({ chips }) => chips.length > 0);
  const models = [...groupBy(withChips, ({ chips }) => chips[0]?.model ?? '')]
    .sort(([a], [b]) => a.localeCompare(b))
    .map(([model, hosts]): ModelCapacity => {
      const open = hosts.filter(isSchedulable);
      const roomOn = (host: HostRecord): Room => roomOf(host, fleet.capacity.usage(host.id));
      const freeOn = (some: HostRecord[]): number => sum(some.flatMap((host) => roomOn(host).shares)) / WHOLE_CHIP;
      const chips = sum(hosts.map((host) => host.chips.length));
      const unreserved = open.filter(({ id }) => !reserved.has(id));
      return {
        model,
        hosts: hosts.length,
        chips,
        unavailable: chips - sum(open.map((host) => host.chips.length - roomOn(host).unusableChips)),
        free: freeOn(open),
        reserved: freeOn(open.filter(({ id }) => reserved.has(id))),
        stranded: strandedIn(unreserved.map(roomOn), shapesFor(fleet, model.toLowerCase())),
        largestGangs: podSizesOf(hosts).map((chipsPerPod) => ({
          chipsPerPod,
          replicas: largestGang(fleet, unreserved, chipsPerPod),
        })),
      };
    });
  return { models, waitingJobs: fleet.queuedJobs().length };
}

function shapesFor(fleet: FleetView, model: string): Shape[] {
  return fleet.mix
    .current()
    .pods.map(([shape]) => shape)
    .filter(({ chipCount, chipModels }) => chipCount > 0 && (chipModels.length === 0 || chipModels.includes(model)));
}

/** Where nothing has been asked for, nothing is known to be stranded. */
function strandedIn(rooms: Room[], shapes: Shape[]): ModelCapacity['stranded'] {
  let inPieces = 0;
  let withoutCpuOrMemory = 0;
  for (const { shares, milliCpu, memoryMiB } of shapes.length > 0 ? rooms : []) {
    const byChips = shapes.filter(({ chipCount, demand }) => (shares.at(-chipCount) ?? 0) >= demand.chipShare);
    const byAll = byChips.filter(({ demand }) => demand.milliCpu <= milliCpu && demand.memoryMiB <= memoryMiB);
    for (const share of shares) {
      const suits = ({ demand }: Shape): boolean => demand.chipShare <= share;
      if (!byChips.some(suits)) inPieces += share;
      else if (!byAll.some(suits)) withoutCpuOrMemory += share;
    }
  }
  return { inPieces: inPieces / WHOLE_CHIP, withoutCpuOrMemory: withoutCpuOrMemory / WHOLE_CHIP };
}

/** Whole hosts and the powers of two that some host allows, largest first. */
function podSizesOf(hosts: HostRecord[]): number[] {
  const sizes = new Set<number>();
  for (const host of hosts) {
    const powers = Array.from({ length: Math.floor(Math.log2(host.chips.length)) + 1 }, (_, power) => 2 ** power);
    for (const size of [host.chips.length, ...powers])
      if (allowsSize(wiringOf(host).layout, size, false)) sizes.add(size);
  }
  return [...sizes].sort((a, b) => b - a);
}

function largestGang(fleet: FleetView, hosts: HostRecord[], chips: number): number {
  const template = templateSchema.parse({ command: ['true'], chips });
  const roomFor = (replicas: number): number => {
    const draft = new Draft(fleet, requestOf({ template, replicas }), { gone: fleet.spares() });
    return sum(hosts.map((host) => draft.roomOn(host.id, host.chips.length)));
  };
  // A lone pod can use chips that a gang cannot.
  return roomFor(2) || Math.min(roomFor(1), 1);
}
