import { WHOLE_CHIP } from '@muster/model';
import type { FleetView } from './fleet.ts';
import { currentPods, openIncident } from './queries/jobs.ts';
import { gangSizeOf, hasEnded, type JobRecord } from './records/jobs.ts';
import { claimedNames, type ClaimRecord } from './records/pools.ts';

/** No chip is promised beyond its whole. A pod's share passes to the successor that waits for it. */
export function hostViolations(fleet: FleetView, host: string): string[] {
  // What unknown pods hold is a fact that was found, not a decision that was made.
  const holders = fleet.holdersByHost.get(host).filter((pod) => pod.kind !== 'unknown' && pod.state !== 'ended');
  const inherited = new Set(
    holders.flatMap(({ after, chips }) => after.flatMap((id) => chips.map((chip) => `${id}/${chip}`))),
  );
  const shares = new Map<number, number>();
  for (const { id, chips, demand } of holders) {
    for (const chip of chips) {
      if (!inherited.has(`${id}/${chip}`)) shares.set(chip, (shares.get(chip) ?? 0) + demand.chipShare);
    }
  }
  return [...shares]
    .filter(([, share]) => share > WHOLE_CHIP)
    .map(([chip]) => `chip ${chip} of ${host} is over-committed`);
}

/** No rank has two pods, and only a pod-level recovery leaves a gang partly placed. */
export function jobViolations(fleet: FleetView, job: JobRecord): string[] {
  const pods = currentPods(fleet, job);
  // How many pods a foreign job has is a fact that was found.
  const whole = job.foreign !== undefined || pods.length === gangSizeOf(job);
  const mayBePartial = hasEnded(job) || (job.attempt > 0 && (job.queued || openIncident(fleet, job.id) !== undefined));
  const violations: string[] = [];
  if (new Set(pods.map(({ role, rank }) => `${role} ${rank}`)).size < pods.length)
    violations.push('has two pods for one rank');
  if (!whole && pods.length > 0 && !mayBePartial) violations.push('is partly placed');
  if (!whole && job.phase === 'Running') violations.push('is running without all its ranks');
  if (fleet.openIncidentsByJob.count(job.id) > 1) violations.push('has two open incidents');
  return violations.map((violation) => `job ${job.name} ${violation}`);
}

/** A claim's record and the ledger name the same pods, so no pod that a record shows as claimed is free. */
export function claimViolations(fleet: FleetView, claim: ClaimRecord): string[] {
  const inLedger = fleet.podsByClaim.get(claim.id).filter(({ grant }) => !grant?.orphaned);
  const agree =
    inLedger
      .map(({ name }) => name)
      .sort()
      .join() === claimedNames(claim).sort().join();
  return agree ? [] : [`claim ${claim.name} and the ledger disagree`];
}

export function fleetViolations(fleet: FleetView): string[] {
  return [
    ...[...fleet.hosts.values()].flatMap(({ id }) => hostViolations(fleet, id)),
    ...[...fleet.jobs.values()].flatMap((job) => jobViolations(fleet, job)),
    ...[...fleet.claims.values()].flatMap((claim) => claimViolations(fleet, claim)),
  ];
}
