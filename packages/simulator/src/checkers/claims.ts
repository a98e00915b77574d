import { chipsOf, claimedNames, type ClaimRecord, grantOf, type PodRecord } from '@muster/fleet';
import { LARGEST_SMALL_ERROR_MS } from '../operations/clocks.ts';
import { changesTo, type Checker, evictionOf, type RowChange, wasGivenRank, wasGranted } from './checker.ts';

/** Only a sound pod is handed over, and a claim keeps it until it is given back or really lost. */
export const checkClaims: Checker = ({ clock, coordinator, stored, processes, deleted }, fail) => {
  /** Claims asked to leave their pool, which another edit in the same commit may hide. */
  const leaving = new Set<string>();
  /** The most by which the clock has been fast without that being told from an outage. */
  let believedErrorMs = 0;

  function checkSound(pod: PodRecord): void {
    const { name, host: hostName, exit, mustReplace } = pod;
    const host = stored.hosts.get(hostName);
    if (host?.state !== 'Ready' || !host.connected) fail(`${name} was handed over on ${hostName}, which is silent`);
    const sick = chipsOf(stored, pod).find(
      (chip) => !chip.present || chip.drill !== null || chip.reportedHealth !== 'OK',
    );
    if (sick) fail(`${name} was handed over on sick chip ${sick.id} of ${hostName}`);
    if (exit ?? mustReplace ?? evictionOf(pod)) fail(`${name} was handed over though it was due to be replaced`);
  }

  function checkGrant(pod: PodRecord): void {
    const claim = stored.claims.get(grantOf(pod)?.claimId ?? '');
    if (!processes.has(pod.id)) fail(`${pod.name} was granted before it had started`);
    if (claim?.spec.pool !== pod.owner.name) fail(`${pod.name} was granted to a claim on another pool`);
    if (claim && claim.allocated.filter((name) => name !== null).length > claim.spec.replicas)
      fail(`${claim.name} was granted more than it asked for`);
  }

  function checkKept(before: ClaimRecord, after: ClaimRecord, pods: readonly RowChange<'pods'>[]): void {
    if (after.terminating || after.spec.pool !== before.spec.pool || leaving.has(`claim ${after.name}`)) return;
    const accountedFor = new Set([...claimedNames(after), ...after.spec.release]);
    for (const name of claimedNames(before).filter((each) => !accountedFor.has(each))) {
      const { id = '', owner } = pods.find((pod) => pod.before?.name === name)?.before ?? {};
      const pod = stored.pods.get(id);
      const lost = !pod || pod.mustReplace !== null || pod.stop?.interrupted === false;
      if (!lost && stored.pools.get(owner?.uid ?? '')) fail(`${name} was taken from ${after.name} without a cause`);
    }
  }

  return {
    observe(event) {
      if (event.type === 'requested' && event.request.summary.includes('"pool":""')) leaving.add(event.request.subject);
      if (coordinator.clockErrorMs <= LARGEST_SMALL_ERROR_MS)
        believedErrorMs = Math.max(believedErrorMs, coordinator.clockErrorMs);
      const pods = changesTo('pods', event);
      for (const change of pods) {
        if (!change.after) continue;
        if (wasGranted(change)) checkGrant(change.after);
        if (wasGranted(change) || (change.before && wasGivenRank(change))) checkSound(change.after);
      }
      for (const { before, after } of changesTo('claims', event)) {
        if (!before || before.terminating) continue;
        if (after) checkKept(before, after, pods);
        const { name, spec } = after ?? before;
        const due = deleted.has(`claim ${name}`) || clock.now() + believedErrorMs >= Date.parse(spec.expireTime ?? '');
        if ((after?.terminating ?? true) && !due) fail(`${name} ended before its time`);
        if (JSON.stringify(before.spec) !== JSON.stringify(after?.spec)) leaving.delete(`claim ${name}`);
      }
    },
  };
};
