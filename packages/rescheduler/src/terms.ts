// Gives each host its witnesses, and takes them away before its pods are replaced.
import {
  bestWitnessesOf,
  type HostRecord,
  isStopping,
  needsTerm,
  newId,
  type Plan,
  put,
  type Term,
  type World,
} from '@muster/fleet';

export function issueTerm({ fleet, random }: World, host: HostRecord): Plan {
  if (!needsTerm(fleet, host)) return [];
  const term: Term = { id: newId(random), witnesses: bestWitnessesOf(fleet, host), unreachable: [], releasedBy: null };
  return [put('hosts', { ...host, terms: [...(host.terms ?? []), term] })];
}

/** That freezes a host which is only cut off from the coordinator, so it waits until one of its pods has to stop. */
export function revokeTerms({ fleet }: World, host: HostRecord): Plan {
  const { state, terms = [] } = host;
  if (state !== 'Lost' || terms.every(({ releasedBy }) => releasedBy)) return [];
  if (!fleet.holdersByHost.get(host.id).some((pod) => pod.freezes && isStopping(pod))) return [];
  return [put('hosts', { ...host, terms: terms.map((term) => ({ ...term, releasedBy: term.releasedBy ?? [] })) })];
}
