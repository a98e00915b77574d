// What is wrong in the fleet, and which of it Muster cannot mend.
import { claimView, isShutOut, listResources } from '@muster/api';
import {
  blockedWitnessesOf,
  causeOf,
  type ChipRecord,
  type FleetView,
  historyOf,
  type HostRecord,
  isOpen,
  type Launch,
  NO_LAUNCH,
  reasonOf,
  whyMayRunOn,
} from '@muster/fleet';
import {
  checkNameOf,
  DAY_MS,
  type FleetProblem,
  SLICE_LABEL,
  UNLISTED_CHIP,
  UNSEEN_CHIPS,
  withPort,
} from '@muster/model';
import { agentProblems } from './agent-problems.ts';

/** A fault that should clear by itself, and has not after this long, will not. */
const CLEARS_WITHIN_MS = 600_000;
const FAILURE_SHOWN_MS = DAY_MS;

type Named = { namespace?: string | undefined; name: string };

function problem(kind: string, { namespace, name }: Named, message: string, needsPerson: boolean): FleetProblem {
  return { kind, namespace, name, message, needsPerson };
}

export function problemsOf(fleet: FleetView, now: number): FleetProblem[] {
  return [
    ...[...fleet.restoreHolds.values()].map((hold) => problem(hold.kind, hold, hold.reason, hold.table !== null)),
    ...[...fleet.jobs.values()].flatMap((job) => {
      const refusal = job.queued && isShutOut(fleet, job) && job.admission?.refusal;
      if (refusal) return [problem('Job', job, `is not admitted: ${refusal.message}`, refusal.needsPerson)];
      if (job.phase === 'Recovering')
        return [problem('Job', job, `is recovering: ${job.reason}`, isStuck(fleet, job.id))];
      if (job.phase === 'Running' && job.partlyFinished === 'Overdue')
        return [problem('Job', job, reasonOf(fleet, job), true)];
      const failedLately = job.phase === 'Failed' && now - (job.keptSince ?? now) < FAILURE_SHOWN_MS;
      return failedLately ? [problem('Job', job, `failed: ${job.reason}`, false)] : [];
    }),
    ...[...fleet.hosts.values()].flatMap((host) => hostProblems(fleet, host, now)),
    ...[...fleet.pools.values()].flatMap((pool) => launchProblems('Pool', pool, pool, now)),
    ...[...fleet.jobs.values()].flatMap((job) => launchProblems('Job', job, job.spareLaunch ?? NO_LAUNCH, now)),
    ...[...fleet.claims.values()]
      .filter(({ unreadable, allocated, spec }) => unreadable || allocated.length < spec.replicas)
      .map((claim) => claimView(fleet, claim))
      .filter(({ status }) => status.phase === 'Blocked')
      .map(({ metadata, status }) => problem('Claim', metadata, status.reason, true)),
    ...[...listResources(fleet, 'ScaleGroup', {}), ...listResources(fleet, 'Slice', {})].flatMap((each) => {
      if (each.kind === 'ScaleGroup' && each.status.reason)
        return [problem(each.kind, each.metadata, each.status.reason, false)];
      const isOrphan = each.kind === 'Slice' && each.status.orphaned;
      return isOrphan
        ? [problem('Slice', each.metadata, 'belongs to no scale group, and is still paid for', true)]
        : [];
    }),
  ];
}

function launchProblems(
  kind: string,
  owner: Named,
  { failure, admission, unplaced }: Launch,
  now: number,
): FleetProblem[] {
  const refusal = unplaced > 0 && admission?.refusal;
  const pods = kind === 'Job' ? 'spares' : 'pods';
  if (refusal) return [problem(kind, owner, `its ${pods} are not admitted: ${refusal.message}`, refusal.needsPerson)];
  const isFailing = failure !== null && failure.streak > 1 && now < failure.retryAt + CLEARS_WITHIN_MS;
  return isFailing ? [problem(kind, owner, `its pods fail at start: one ${failure.message}`, true)] : [];
}

/** A preempted job only waits its turn, however long that takes. */
function isStuck(fleet: FleetView, jobId: string): boolean {
  const [latest] = historyOf(fleet, jobId);
  return !latest || (!isOpen(latest) && causeOf(latest) !== 'Preempted');
}

function hostProblems(fleet: FleetView, host: HostRecord, now: number): FleetProblem[] {
  const { id: name, state, reason, quarantine, probeError, conditions, cordon, facts } = host;
  // Someone has seen to a cordoned host, and the autoscaler replaces a slice.
  const unattended = cordon === null && !(SLICE_LABEL in { ...facts.labels, ...host.labels });
  const found: FleetProblem[] = [];
  const add = (message: string, needsPerson: boolean): void => {
    found.push(problem('Host', { name }, message, needsPerson && unattended));
  };
  if (state !== 'Ready') add(`is ${state.toLowerCase()}: ${reason}`, state === 'Lost');
  const blocked = state === 'Ready' ? blockedWitnessesOf(fleet, host) : [];
  if (blocked.length > 0) {
    const where = blocked.map(({ id, facts }) => `${id} at ${withPort(facts.address, facts.peerPort?.port ?? 0)}`);
    add(
      `cannot reach ${where.join(', ')}, so an outage of the coordinator would freeze its pods; open that port`,
      true,
    );
  }
  if (quarantine) add(`is quarantined: ${quarantine.reason}`, true);
  if (state === 'Ready' && probeError !== null) add(`has no chip reading: ${probeError}`, host.chips.length > 0);
  for (const { message, needsPerson } of agentProblems(host, now)) add(message, needsPerson);
  for (const { name: check, severity, message } of [...conditions, ...(host.node?.notes ?? [])]) {
    if (severity !== 'Note') add(`fails its ${checkNameOf({ name: check })} check: ${message}`, true);
    else if (check.startsWith(UNLISTED_CHIP)) add(`lacks a chip: ${message}`, true);
    else if (check === UNSEEN_CHIPS) add(`has chips that nobody watches: ${message}`, true);
  }
  for (const chip of host.chips) {
    if (chip.health === 'Healthy' && chip.networkHealthy) continue;
    const what = chip.health === 'Healthy' ? 'has lost its link' : `is ${chip.health}: ${chip.reason}`;
    add(
      `${chip.simulated ? 'simulated ' : ''}chip ${chip.id} ${what}`,
      chip.cordon === null && chipNeedsPerson(host, chip, now),
    );
  }
  for (const pod of fleet.holdersByHost.get(name)) {
    const doubt = whyMayRunOn(fleet, pod);
    if (doubt) found.push(problem('Pod', pod, doubt, true));
    if (pod.kind === 'unknown' && !pod.stop) found.push(problem('Pod', pod, pod.placement, true));
    else if (pod.abandoned && pod.state !== 'ended' && state === 'Ready') add('has a pod that outlives SIGKILL', true);
  }
  return found;
}

function chipNeedsPerson({ repairDue, task }: HostRecord, chip: ChipRecord, now: number): boolean {
  if (chip.health === 'SubHealthy' || task?.chips.includes(chip.id)) return false;
  if (chip.needsReset) return !repairDue;
  return (
    chip.latch !== null ||
    chip.faults.some(
      ({ clearedAt, level, raisedAt }) =>
        clearedAt === null &&
        level !== 'NotHandleFault' &&
        (level === 'SeparateNPU' || now - raisedAt > CLEARS_WITHIN_MS),
    )
  );
}
