import { isDeepStrictEqual } from 'node:util';
import type { Command } from '@muster/engine';
import {
  claimedNames,
  type ClaimRecord,
  datesOf,
  renewedUntil,
  disown,
  type FleetView,
  newId,
  poolOf,
  put,
  qualifiedName,
  type Submitter,
  whyNotEditable,
  type World,
} from '@muster/fleet';
import { type Claim, type ClaimManifest, MusterError, type Reference } from '@muster/model';
import { findClaim } from '../resources.ts';
import { claimView, isPoolFullFor } from '../views/pools.ts';
import { type Outcome, refused, stored } from './outcome.ts';

export function applyClaim(
  { fleet, now, random }: World,
  { metadata, spec }: ClaimManifest,
  submitter: Submitter,
): Outcome {
  const { namespace, name, labels } = metadata;
  const [existing] = fleet.claimsByName.get(qualifiedName(metadata));
  const locked = existing && whyLocked(existing);
  if (locked) return refused(['metadata', 'name'], locked);
  if (!existing && spec.pool === '') return refused(['spec', 'pool'], 'must name a pool');
  const moves = existing !== undefined && existing.spec.pool !== spec.pool;
  if (moves && spec.pool !== '' && claimedNames(existing).length > 0) {
    return refused(['spec', 'pool'], `cannot change while the claim holds pods of pool ${existing.spec.pool}`);
  }
  const [pool] = fleet.poolsByName.get(qualifiedName({ namespace, name: spec.pool }));
  const addsVariables = Object.entries(spec.env).some(
    ([variable, value]) => moves || existing?.spec.env[variable] !== value,
  );
  if (addsVariables && pool?.spec.template.preload === false) {
    return refused(['spec', 'env'], `would be ignored: it reaches pods through preload, which pool ${spec.pool} lacks`);
  }

  const asksAnew =
    !existing || moves || spec.replicas > existing.spec.replicas || !isDeepStrictEqual(spec.env, existing.spec.env);
  const refusesRoot = asksAnew ? submitter.unprivileged && !submitter.mayNameRoot : existing.refusesRoot;
  if (asksAnew && refusesRoot && !moves && fleet.podsByClaim.get(existing?.id ?? '').some((pod) => pod.mayBeRoot))
    return refused(['spec'], 'cannot change while the claim holds pods that run as root; that needs --users root');

  // Leaving its pool leaves its history too, and any pods that it held become orphans.
  const { refusesRoot: _before, ...kept }: Partial<ClaimRecord> = moves ? {} : (existing ?? {});
  const base: ClaimRecord = {
    id: existing?.id ?? newId(random),
    namespace,
    name,
    createdAt: existing?.createdAt ?? now,
    allocated: [],
    released: [],
    guarded: existing?.guarded ?? false,
    terminating: false,
    losses: [],
    unreadable: false,
    ...kept,
    ...(refusesRoot && { refusesRoot }),
    labels,
    spec: { ...spec, release: kept.spec?.release ?? [] },
  };
  const { claim, ignored } = withRelease(base, spec.release);
  const outcome = stored('claims', existing, claim, viewAfterPass, (after, record, resource) =>
    warningsOf(after, record, resource, ignored),
  );
  return moves ? { ...outcome, plan: [...outcome.plan, ...disown(fleet.podsByClaim.get(claim.id), claim)] } : outcome;
}

/** The same batch may have expired or deleted it, and nobody should be left waiting for it then. */
function viewAfterPass(fleet: FleetView, claim: ClaimRecord): Claim {
  return claimView(fleet, fleet.claims.get(claim.id) ?? { ...claim, terminating: true, allocated: [] });
}

function warningsOf(fleet: FleetView, claim: ClaimRecord, { status }: Claim, ignored: string[]): string[] {
  const envUnread = Object.keys(claim.spec.env).length > 0 && poolOf(fleet, claim)?.spec.template.preload === false;
  const stuck = status.phase === 'Blocked' || (status.phase === 'Pending' && isPoolFullFor(fleet, claim));
  return [
    ...(stuck ? [status.reason] : []),
    ...(status.phase === 'Terminating' ? ['it has already expired or been deleted'] : []),
    ...(ignored.length > 0 ? [`release ignores pods that the claim does not hold: ${ignored.join(', ')}`] : []),
    ...(envUnread ? [`env reaches no pod, as pool ${claim.spec.pool} has no preload`] : []),
  ];
}

export function releasePods(reference: Reference, names: string[]): Command<Claim> {
  return editClaim(reference, (existing) => {
    const { claim, ignored } = withRelease(existing, names);
    if (ignored.length > 0) throw new MusterError('invalid', `claim ${claim.name} does not hold ${ignored.join(', ')}`);
    return claim;
  });
}

export function renewClaim(reference: Reference, ttlMs: number): Command<Claim> {
  return editClaim(reference, (claim, world) => renewedUntil(claim, datesOf(world).latest + ttlMs));
}

function editClaim(reference: Reference, edit: (claim: ClaimRecord, world: World) => ClaimRecord): Command<Claim> {
  return (world) => {
    const { fleet } = world;
    const existing = findClaim(fleet, reference);
    const locked = whyNotEditable(existing) ?? whyLocked(existing);
    if (locked) throw new MusterError('conflict', locked);
    const claim = edit(existing, world);
    return { plan: [put('claims', claim)], reply: (after) => viewAfterPass(after, claim) };
  };
}

function whyLocked({ name, terminating, unreadable }: ClaimRecord): string | undefined {
  if (unreadable) return `the stored record of claim ${name} is unreadable; it can only be deleted`;
  return terminating ? `claim ${name} is being deleted` : undefined;
}

/** Only names that it was granted are kept: another might be granted later, and would go straight back. */
function withRelease(claim: ClaimRecord, names: string[]): { claim: ClaimRecord; ignored: string[] } {
  const granted = new Set(claim.allocated);
  const release = [...new Set([...claim.spec.release, ...names.filter((name) => granted.has(name))])];
  return { claim: { ...claim, spec: { ...claim.spec, release } }, ignored: names.filter((name) => !granted.has(name)) };
}
