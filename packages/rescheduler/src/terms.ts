// Gives each host its witnesses, and takes them away before its pods are replaced.
import {
  amended,
  bestWitnessesOf,
  type HostRecord,
  isHeard,
  isKnownDown,
  isStopping,
  mayStillVouch,
  needsTerm,
  newId,
  type Plan,
  put,
  type Term,
  type World,
} from '@muster/fleet';
import { quorumOf } from '@muster/model';

export function issueTerm({ fleet, random }: World, host: HostRecord): Plan {
  if (!needsTerm(fleet, host)) return [];
  const term: Term = { id: newId(random), witnesses: bestWitnessesOf(fleet, host), unreachable: [], releasedBy: null };
  return [put('hosts', { ...host, terms: [...(host.terms ?? []), term] })];
}

/** That freezes a host which is only cut off from the coordinator, so it waits until one of its pods has to stop. */
export function revokeTerms(world: World, host: HostRecord): Plan {
  const { state, terms = [] } = host;
  if (state !== 'Lost' || terms.every(({ voidAt }) => voidAt !== undefined)) return [];
  if (!world.fleet.holdersByHost.get(host.id).some((pod) => pod.freezes && isStopping(pod))) return [];
  const revoked = terms.map((term) =>
    amended(term, { releasedBy: term.releasedBy ?? [], voidAt: term.voidAt ?? voidAtOf(world, host, term) }),
  );
  return revoked.every((term, at) => term === terms[at]) ? [] : [put('hosts', { ...host, terms: revoked })];
}

function voidAtOf({ fleet, now, settings }: World, host: HostRecord, term: Term): number | undefined {
  const quorum = quorumOf(term.witnesses.length);
  if (term.witnesses.length - (term.releasedBy?.length ?? 0) < quorum) return now;
  const remaining = mayStillVouch(fleet, term);
  // Witnesses that can be asked are heard out even so, in case that word is wrong.
  if (isKnownDown(host)) return remaining.some(isHeard) ? undefined : now;
  // One that has just been switched off or removed may have vouched until then.
  return remaining.filter((witness) => !isKnownDown(witness)).length < quorum ? now + settings.lostAfterMs : undefined;
}
