import type { JobRecord, PodRecord } from '@muster/fleet';
import { demandOf, type Template, WHOLE_CHIP } from '@muster/model';
import type { Machine } from './world/machine.ts';
import type { PodProcess } from './world/pod-process.ts';
import type { World } from './world/world.ts';

/** How many such pods the machine could take beside `occupants`, worked out without the allocator. */
export function roomFor({ name, chips, facts }: Machine, template: Template, occupants: Iterable<PodProcess>): number {
  if (template.slice !== undefined) return 0;
  if (Object.entries(template.hostSelector).some(([label, value]) => facts.labels[label] !== value)) return 0;
  if (template.chips > 0 && template.chipModels.length > 0 && !template.chipModels.includes(chips.model)) return 0;

  const processes = [...occupants].filter(({ host }) => host === name);
  const demand = demandOf(template);
  const times = (resource: keyof typeof demand, total: number, users = processes): number => {
    const used = users.reduce((sum, { order }) => sum + order.identity.demand[resource], 0);
    return demand[resource] === 0 ? Infinity : Math.floor((total - used) / demand[resource]);
  };
  let shares = 0;
  for (let chip = 0; chip < chips.count; chip++) {
    const holders = processes.filter((process) => process.chips.includes(chip));
    shares += times('chipShare', WHOLE_CHIP, holders);
  }
  const byChips = Math.floor(shares / Math.max(template.chips, 1));
  return Math.min(byChips, times('milliCpu', facts.milliCpu), times('memoryMiB', facts.memoryMiB));
}

/** The sets of machines within one of which a job's next pod must go. `ranks` are those that it has. */
export function domainsFor(
  job: JobRecord,
  ranks: readonly PodRecord[],
  machines: readonly Machine[],
): (readonly Machine[])[] {
  return topologyDomains(job, ranks, machines).flatMap((domain) => byModel(job, ranks.length > 0, domain));
}

/** A job keeps its vendor, and a gang has one model: that of the ranks that stay, if any do. */
function byModel(
  { spec, chipModel }: JobRecord,
  ranksStay: boolean,
  machines: readonly Machine[],
): (readonly Machine[])[] {
  if (spec.template.chips === 0) return [machines];
  const ofVendor = machines.filter(({ chips }) => chips.vendor === (chipModel?.vendor ?? chips.vendor));
  if (spec.replicas === 1) return [ofVendor];
  const models = ranksStay ? [chipModel?.model] : [...new Set(ofVendor.map(({ chips }) => chips.model))];
  return models.map((model) => ofVendor.filter(({ chips }) => chips.model === model));
}

function topologyDomains(
  { spec }: JobRecord,
  ranks: readonly PodRecord[],
  machines: readonly Machine[],
): (readonly Machine[])[] {
  const { topology } = spec;
  if (!topology?.required) return [machines];
  const domainOf = ({ facts }: Machine): string | undefined => facts.labels[topology.domain];
  const anchors = ranks.length > 0 ? machines.filter(({ name }) => ranks.some(({ host }) => host === name)) : machines;
  return [...new Set(anchors.map(domainOf))].map((domain) => machines.filter((each) => domainOf(each) === domain));
}

/** The machines that no other waiting job has reserved. */
export function unreserved({ machines, stored }: World, jobId?: string): Machine[] {
  const reserved = stored.reservingJobs().flatMap(({ id, reservedHosts = [] }) => (id === jobId ? [] : reservedHosts));
  return machines.filter(({ name }) => !reserved.includes(name));
}
