// The pods of one gang share a runtime and a chip model, and reach each other. Each way to meet that is a scope.
import {
  type ChipChoice,
  type ChipModel,
  chipModelsOf,
  type FleetView,
  gangOf,
  type HostRecord,
  isCurrent,
  isLocalOnly,
  isOfChoice,
  isRoutable,
  type JobRecord,
  lastChipModelOf,
  originOf,
  type PodRecord,
  requiredChipsOf,
  type RuntimeName,
  runtimeOf,
  shareLoopback,
} from '@muster/fleet';
import type { HostFacts } from '@muster/model';
import { isOfModel, type Request, requestOf } from './fit.ts';
import { Packer } from './packing/packer.ts';

/** The hosts that any other can reach, or those that share the loopback of the host with these facts. */
type Network = 'routable' | HostFacts;

/** What is left out is not in question. */
export interface Scope {
  readonly runtime?: RuntimeName | undefined;
  readonly chips?: ChipChoice | undefined;
  readonly network?: Network | undefined;
}

export interface RankedScope extends Scope {
  /** One of a later tier is taken only when no earlier tier has room. */
  readonly tier: number;
}

/** Where the job's vacant ranks may go, best first. There is always one. */
export function scopesFor(fleet: FleetView, job: JobRecord): RankedScope[] {
  const runtimes = runtimesFor(fleet, job);
  const networks = networksFor(fleet, job);
  return chipTiersFor(fleet, job).flatMap((choices, chipTier) =>
    runtimes.flatMap((runtime, at) =>
      choices.flatMap((chips) =>
        networks.map((network) => ({ tier: chipTier * runtimes.length + at, runtime, chips, network })),
      ),
    ),
  );
}

/** What all of its scopes have in common. */
export function outerScopeOf(fleet: FleetView, job: JobRecord): Scope {
  const only = <T>(all: T[]): T | undefined => (all.length === 1 ? all[0] : undefined);
  const required = requiredChipsOf(fleet, job);
  return {
    runtime: only(runtimesFor(fleet, job)),
    chips: required && chipModelsOf(fleet).every((model) => isOfChoice(model, required)) ? undefined : required,
    network: only(networksFor(fleet, job)),
  };
}

/** Where a spare could take over a rank of the running job. */
export function spareScopeOf(fleet: FleetView, job: JobRecord): Scope {
  return { ...outerScopeOf(fleet, job), network: networksFor(fleet, job)[0] };
}

/** What one of the job's pods needs of a host in that scope. */
export function requestIn(fleet: FleetView, job: JobRecord, { chips }: Scope): Request {
  const request = requestOf(job.spec, originOf(fleet, job), job);
  if (!chips) return request;
  // Naming the models lets the packer pass over the other hosts.
  const chipModels = allowedModels(fleet, request, chips).map(({ model }) => model.toLowerCase());
  return { ...request, only: chips, ...(chipModels.length > 0 && { chipModels }) };
}

/** Why the host is outside the scope, apart from its chips; worded to follow "3 hosts". */
export function whyOutside(fleet: FleetView, name: string, { runtime, network }: Scope): string | undefined {
  const host = (runtime ?? network) && fleet.hosts.get(name);
  if (!host) return undefined;
  if (runtime !== undefined && runtimeOf(host) !== runtime)
    return `${runtime === 'process' ? 'on' : 'not on'} Kubernetes, unlike the job's other pods`;
  if (network === undefined || isOn(network, host)) return undefined;
  return network === 'routable'
    ? 'with a loopback address that the other ranks cannot reach (give the agent --address)'
    : "that cannot reach the loopback address of the other ranks (see the agent's --address)";
}

export function isWithin(fleet: FleetView, pod: PodRecord, scope: Scope): boolean {
  if (whyOutside(fleet, pod.host, scope)) return false;
  const { chips } = scope;
  const held = chips && fleet.hosts.get(pod.host)?.chips.filter(({ id }) => pod.chips.includes(id));
  return !chips || (held?.every((chip) => isOfChoice(chip, chips)) ?? false);
}

/** Names that include every host of the scope, where that is less than the fleet. */
export function hostsNear(fleet: FleetView, { network }: Scope): string[] | undefined {
  if (network === undefined || network === 'routable') return undefined;
  return fleet.hostsByBoot.get(network.bootId ?? '').map(({ id }) => id);
}

export function* hostsIn(fleet: FleetView, scope: Scope): Iterable<HostRecord> {
  const hosts = hostsNear(fleet, scope)?.flatMap((name) => fleet.hosts.get(name) ?? []) ?? fleet.hosts.values();
  for (const host of hosts) if (!whyOutside(fleet, host.id, scope)) yield host;
}

/** A template with only an image suits both runtimes. */
function runtimesFor(fleet: FleetView, job: JobRecord): (RuntimeName | undefined)[] {
  const { image, podTemplate } = job.spec.template;
  if (image === undefined || podTemplate !== undefined) return [undefined];
  const gang = gangOf(fleet, job);
  const [staying] = gang.pods('current');
  if (staying) return [staying.runtime];
  return gang.pods('all').at(-1)?.runtime === 'process' ? ['process', 'kubernetes'] : ['kubernetes', 'process'];
}

/** The model that it last ran on, and then the others that it may have. */
function chipTiersFor(fleet: FleetView, job: JobRecord): (ChipChoice | undefined)[][] {
  const { replicas, template } = job.spec;
  const last = lastChipModelOf(fleet, job);
  // A lone pod has no peer to match, so the packer may choose among all models at once.
  if (template.chips === 0 || (replicas === 1 && !last)) return [[undefined]];
  const request = requestOf(job.spec);
  const required = requiredChipsOf(fleet, job);
  const models = allowedModels(fleet, request, required);
  if (models.length <= 1 && models.length === allowedModels(fleet, request).length) return [[undefined]];
  if (models.length <= 1) return [[required]];

  const same = models.filter((model) => last && isOfChoice(model, last));
  // A spare of another model starts sooner than a new pod of the same.
  if (replicas === 1) return job.spec.spares > 0 ? [[required]] : [same, [required]];
  const others = models.filter((model) => !same.includes(model));
  return [same, Packer.of(fleet).bestModelsFirst(others, request)];
}

function allowedModels(fleet: FleetView, { chipModels }: Request, only?: ChipChoice): ChipModel[] {
  return chipModelsOf(fleet).filter((chip) => isOfModel(chip, { chipModels, only }));
}

/** Those that its ranks were on come first. */
function networksFor(fleet: FleetView, job: JobRecord): (Network | undefined)[] {
  const { replicas, template } = job.spec;
  // On Kubernetes's pod network, ranks do not use their hosts' addresses.
  if (replicas === 1 || template.podTemplate?.spec?.hostNetwork === false) return [undefined];
  const { localHostsByLoopback, routableHosts } = fleet;
  const loopbacks = [...localHostsByLoopback.keys()].flatMap((key) => localHostsByLoopback.first(key)?.facts ?? []);
  const routable: Network[] = routableHosts.count() > 0 ? ['routable'] : [];
  const networks = [...routable, ...loopbacks];
  if (routable.length === 0 && networks.length <= 1) return [undefined];

  const hostsOf = (pods: PodRecord[]): HostRecord[] => pods.flatMap(({ host }) => fleet.hosts.get(host) ?? []);
  const pods = gangOf(fleet, job).pods('all');
  // Ranks that met on loopback stay there, though their host has had a better address since.
  const [local] = hostsOf(pods.filter((pod) => isCurrent(pod) && isLocalOnly(pod.address)));
  if (local) return [local.facts];
  if (networks.length === 1) return [undefined];
  const staying = hostsOf(pods.filter(isCurrent));
  const earlier = staying.length > 0 ? staying : hostsOf(pods.slice(-1));
  const home = networks.filter((network) => earlier.every((host) => isOn(network, host)));
  if (staying.length > 0) return home.length > 0 ? home : ['routable'];
  return [...new Set([...home, ...networks])];
}

function isOn(network: Network, { facts }: HostRecord): boolean {
  return network === 'routable' ? isRoutable(facts) : shareLoopback(network, facts);
}
