import { isLive, type JobRecord, podsOnSlice, type ScaleGroupRecord, workersOf } from '@muster/fleet';
import { CALM, ROUGH } from '../fault-phase.ts';
import { HOSTS, type Realm } from '../realm.ts';
import type { World } from '../world/world.ts';
import { checkSlices } from './checker.ts';
import { Cloud } from './cloud.ts';
import { CLOUD_FAULTS } from './faults.ts';
import { deleteGroup, deleteSlice, GROUP_WORKLOAD } from './workload.ts';

/** A fleet that the autoscaler buys from a cloud. */
export const CLOUD: Realm = {
  name: 'cloud',
  build: (dice, tampering) => new Cloud(dice, tampering),
  workload: [...HOSTS.workload, ...GROUP_WORKLOAD],
  // One bad worker costs a whole slice, so at their usual rate few slices would live to do any work.
  faults: [
    ...HOSTS.faults.map((fault) => ({ ...fault, weight: fault.weight / (fault.reach === 'fleet' ? 1 : 3) })),
    ...CLOUD_FAULTS,
  ],
  checkers: [...HOSTS.checkers, checkSlices],
  // A slice's life is longer than a pod's.
  intensities: [
    { ...CALM, faultPhaseMs: 180_000, faultPausesMs: [2000, 6000] },
    { ...ROUGH, faultPhaseMs: 180_000, briefShare: 0.7 },
    { ...ROUGH, faultPhaseMs: 180_000, faultPausesMs: [100, 300] },
  ],
  tidyUp(world) {
    HOSTS.tidyUp(world);
    deleteOrphans(world);
  },
  whyUnsettled: (world) => whySlicesUnsettled(world as Cloud) ?? HOSTS.whyUnsettled(world),
  deleteEverything(world) {
    HOSTS.deleteEverything(world);
    for (const group of world.stored.scaleGroups.values()) deleteGroup(world, group);
    deleteOrphans(world);
  },
  whyNotEmpty(world) {
    const id = [...(world as Cloud).project.slices.keys()][0] ?? [...world.stored.slices.values()][0]?.id;
    return id === undefined ? HOSTS.whyNotEmpty(world) : `${id} is still there`;
  },
};

function deleteOrphans(world: World): void {
  const { slices, scaleGroups } = world.stored;
  for (const slice of slices.values()) {
    if (!scaleGroups.get(slice.scaleGroup) && slice.state !== 'DELETING') deleteSlice(world, slice);
  }
}

function whySlicesUnsettled(cloud: Cloud): string | null {
  const { project, stored } = cloud;
  for (const id of project.slices.keys()) if (!stored.slices.get(id)) return `${id} is paid for but not stored`;
  for (const { id, state, reason } of stored.slices.values()) {
    if (state !== 'READY') return `${id} is ${state} (${reason})`;
    if (project.slices.get(id)?.state !== 'READY') return `${id} is READY, though not in the cloud`;
  }
  for (const group of stored.scaleGroups.values()) {
    const problem = whyGroupUnsettled(cloud, group);
    if (problem) return `${group.id} (${group.reason}) ${problem}`;
  }
  return null;
}

function whyGroupUnsettled({ stored }: World, { id, spec }: ScaleGroupRecord): string | null {
  const { minSlices, maxSlices, bufferSlices, template } = spec;
  const slices = stored.slicesByGroup.get(id).filter(isLive);
  const idle = slices.filter((slice) => podsOnSlice(stored, slice).length === 0);
  const wanted = Math.min(maxSlices, Math.max(minSlices, slices.length - idle.length + bufferSlices));
  if (slices.length < wanted) return 'has too few slices';
  const waitsFor = (type: string | undefined): JobRecord | undefined =>
    stored.queuedJobs().find((job) => job.spec.template.slice === type);
  const waiting = waitsFor(template.acceleratorVariant);
  if (waiting && slices.length < maxSlices) return `buys no slice for ${waiting.name} (${waiting.scaling})`;
  // A slice that is reserved for an older gang is kept from the jobs behind it.
  const reserved = stored.queuedJobs().flatMap(({ reservedHosts }) => reservedHosts ?? []);
  const free = idle.filter((slice) => !workersOf(slice).some((host) => reserved.includes(host)));
  const overlooked = free.map((slice) => waitsFor(slice.template.acceleratorVariant)).find(Boolean);
  if (overlooked) return `has an idle slice, while ${overlooked.name} waits (${overlooked.reason})`;
  return free.length > 0 && slices.length > wanted ? 'keeps an idle slice' : null;
}
