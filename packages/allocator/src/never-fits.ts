// What no amount of waiting will cure on the hosts that there are, whatever their health.
import {
  type FleetView,
  type HostRecord,
  isOfChoice,
  isRoutable,
  type JobRecord,
  runtimeOf,
  shareLoopback,
  topologyOf,
  wiringOf,
} from '@muster/fleet';
import { count, formatBytes, MIB, sum, WHOLE_CHIP } from '@muster/model';
import { isOfModel, type Request, whyUnsuited } from './fit.ts';
import { allowsSize } from './links.ts';
import { hostsIn, outerScopeOf, requestIn, type Scope, scopesFor } from './scopes.ts';
import { hostsByDomain } from './topology.ts';

const NAMED = 5;

export function whyNeverFits(fleet: FleetView, job: JobRecord): string | undefined {
  const request = requestIn(fleet, job, outerScopeOf(fleet, job));
  return whyPodNeverFits(fleet, request) ?? whyNoDomainFits(fleet, job, request) ?? whyNoScopeFits(fleet, job, request);
}

export function whyPodNeverFits(fleet: FleetView, request: Request): string | undefined {
  const { chipCount, demand } = request;
  for (const host of fleet.hosts.values()) if (mostPodsOn(host, request) > 0) return undefined;
  const suited = [...fleet.hosts.values()].filter((host) => !whyUnsuited(host, request));
  const sized = suited.filter((host) => gives(host, request, chipCount));
  if (sized.length === 0) return whyNoChips(suited, request);

  const most = (hosts: HostRecord[], fact: 'milliCpu' | 'memoryMiB'): number =>
    hosts.reduce((found, { facts }) => Math.max(found, facts[fact]), 0);
  const withCpu = sized.filter(({ facts }) => facts.milliCpu >= demand.milliCpu);
  if (withCpu.length === 0)
    return `no host could ever give this pod ${count(demand.milliCpu / 1000, 'CPU')}: the most that fits is ${most(sized, 'milliCpu') / 1000}`;
  return `no host could ever give this pod ${formatBytes(demand.memoryMiB * MIB)} of memory: the most that fits is ${formatBytes(most(withCpu, 'memoryMiB') * MIB)}`;
}

function whyNoChips(hosts: HostRecord[], request: Request): string | undefined {
  const { chipCount, inGang, template, only } = request;
  const sizes = new Set<number>();
  for (const host of hosts) {
    for (let size = 1; size <= host.chips.length; size++) if (gives(host, request, size)) sizes.add(size);
  }
  if (sizes.size === 0) {
    const models = [...new Set(hosts.flatMap(({ chips }) => chips.map(({ model }) => model)))].sort();
    if (only && !hosts.some(({ chips }) => chips.some((chip) => isOfChoice(chip, only))))
      return `no host has ${only.model ?? only.vendor} chips for it, and a job keeps to the ${only.model ? 'model of its running ranks' : 'vendor that it has run on'}`;
    if (models.length === 0 || template.chipModels.length === 0) return undefined;
    return `no host has ${template.chipModels.join(' or ')} chips for it: the models there are ${models.join(', ')}`;
  }
  const sorted = [...sizes].sort((a, b) => a - b);
  const fitting = sorted.length > 2 && sorted.at(-1) === sorted.length ? `1 to ${sorted.length}` : sorted.join(', ');
  const pod = inGang ? 'a pod of a gang' : 'a pod';
  return `no host could ever give ${pod} ${count(chipCount, 'chip')}: the sizes that fit are ${fitting}`;
}

function whyNoDomainFits(fleet: FleetView, { spec }: JobRecord, request: Request): string | undefined {
  const topology = topologyOf(spec);
  if (!topology?.required || spec.template.slice !== undefined) return undefined;
  const { domain, blockReplicas } = topology;
  const domains = [...hostsByDomain(fleet, domain).values()];
  if (domains.length === 0) return `no host has the label ${domain}`;
  const most = Math.max(...domains.map((hosts) => sum(hosts.map((host) => mostPodsOn(host, request)))));
  if (most >= blockReplicas || most === 0) return undefined;
  return `no ${domain} could ever hold ${count(blockReplicas, 'such pod')}: the most that fits in one is ${most}`;
}

/** The fleet could hold the gang, but only across chip models, runtimes or networks. */
function whyNoScopeFits(fleet: FleetView, job: JobRecord, request: Request): string | undefined {
  const { replicas, template } = job.spec;
  const scopes = scopesFor(fleet, job);
  if (scopes.length === 1 || template.slice !== undefined) return undefined;
  const roomIn = (scope: Scope): number => {
    const narrowed = requestIn(fleet, job, scope);
    let room = 0;
    for (const host of hostsIn(fleet, scope)) if ((room += mostPodsOn(host, narrowed)) >= replicas) break;
    return room;
  };
  let most = 0;
  for (const scope of scopes) if ((most = Math.max(most, roomIn(scope))) >= replicas) return undefined;
  const suited = [...fleet.hosts.values()].filter((host) => mostPodsOn(host, request) > 0);
  if (sum(suited.map((host) => mostPodsOn(host, request))) < replicas) return undefined;
  const apart = whyApart(suited, scopes);
  return apart ? `at most ${most} of its ${replicas} pods could ever run together: ${apart}` : undefined;
}

function mostPodsOn(host: HostRecord, request: Request): number {
  const { chipCount, demand } = request;
  if (whyUnsuited(host, request) || !gives(host, request, chipCount)) return 0;
  const times = (whole: number, part: number): number => (part > 0 ? Math.floor(whole / part) : Infinity);
  return Math.min(
    chipCount > 0 ? times(chipsFor(host, request), chipCount) * times(WHOLE_CHIP, demand.chipShare) : Infinity,
    times(host.facts.milliCpu, demand.milliCpu),
    times(host.facts.memoryMiB, demand.memoryMiB),
  );
}

function gives(host: HostRecord, request: Request, size: number): boolean {
  if (chipsFor(host, request) < size) return false;
  return request.demand.chipShare < WHOLE_CHIP || allowsSize(wiringOf(host).layout, size, request.inGang);
}

function chipsFor({ chips }: HostRecord, request: Request): number {
  return request.chipModels.length === 0 && !request.only
    ? chips.length
    : chips.filter((chip) => isOfModel(chip, request)).length;
}

/** Why hosts that each suit a pod cannot all serve one gang, which has these scopes. */
export function whyApart(hosts: readonly HostRecord[], scopes: readonly Scope[]): string {
  const models = [...new Set(scopes.flatMap(({ chips }) => chips ?? []))]
    .filter((choice) => hosts.some(({ chips }) => chips.some((chip) => isOfChoice(chip, choice))))
    .flatMap(({ model }) => model ?? []);
  const unroutable = scopes.some(({ network }) => network) ? hosts.filter(({ facts }) => !isRoutable(facts)) : [];
  const [first] = unroutable;
  const isCutOff = first && !hosts.every(({ facts }) => shareLoopback(first.facts, facts));
  const local = isCutOff ? unroutable.map(({ id }) => id).sort() : [];
  const reasons = [
    models.length > 1 && `a gang gets one chip model, and the room is split among ${listed(models.sort())}`,
    new Set(hosts.map(runtimeOf)).size > 1 && 'a gang is either all on Kubernetes or not at all',
    local.length > 0 &&
      `other machines cannot reach ${listed(local)} at a loopback address: start ${local.length > 1 ? 'their agents' : 'its agent'} with --address`,
  ];
  return reasons.filter(Boolean).join('; ');
}

export function listed(names: readonly string[]): string {
  return names.slice(0, NAMED).join(', ') + (names.length > NAMED ? ` and ${names.length - NAMED} more` : '');
}
