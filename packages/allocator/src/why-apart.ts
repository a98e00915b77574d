import { type FleetView, type HostRecord, isOfChoice, isRoutable, runtimeOf, shareLoopback } from '@muster/fleet';
import { listed } from './listed.ts';
import type { Scope } from './scopes.ts';

/** Why hosts that each suit a pod cannot all serve one gang, which has these scopes. */
export function whyApart(fleet: FleetView, names: Iterable<string>, scopes: readonly Scope[]): string {
  const hosts = [...names].flatMap((name) => fleet.hosts.get(name) ?? []);
  const models = [...new Set(scopes.flatMap(({ chips }) => chips ?? []))]
    .filter((choice) => hosts.some(({ chips }) => chips.some((chip) => isOfChoice(chip, choice))))
    .flatMap(({ model }) => model ?? []);
  const local = scopes.some(({ network }) => network) ? cutOff(hosts) : [];
  const reasons = [
    models.length > 1 && `a gang gets one chip model, and the room is split among ${listed(models.sort())}`,
    new Set(hosts.map(runtimeOf)).size > 1 && 'a gang is either all on Kubernetes or not at all',
    local.length > 0 &&
      `other machines cannot reach ${listed(local)} at a loopback address: start ${local.length > 1 ? 'their agents' : 'its agent'} with --address`,
  ];
  return reasons.filter(Boolean).join('; ');
}

function cutOff(hosts: readonly HostRecord[]): string[] {
  const local = hosts.filter(({ facts }) => !isRoutable(facts));
  const [first] = local;
  return !first || hosts.every(({ facts }) => shareLoopback(first.facts, facts))
    ? []
    : local.map(({ id }) => id).sort();
}
