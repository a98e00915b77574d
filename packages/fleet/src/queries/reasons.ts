import { formatDuration, MINUTE_MS, nameRanks } from '@muster/model';
import { finishedRanksOf, processRanksOf } from '../exits.ts';
import type { FleetView } from '../fleet.ts';
import type { JobRecord } from '../records/jobs.ts';
import { currentPods } from './jobs.ts';
import { whyMayRunOn } from './witnesses.ts';

/** Ranks seldom end together, as one may still be saving the result. */
export const OVERDUE_AFTER_MS = 3 * MINUTE_MS;

/** The job's stored reason, with what changes too often to store: the ranks that have finished or may run on, and scaling. */
export function reasonOf(fleet: FleetView, job: JobRecord): string {
  const { reason, queued, scaling, phase, partlyFinished } = job;
  if (phase === 'Running' && partlyFinished) return describeFinishedRanks(fleet, job) ?? reason;
  for (const pod of phase === 'Recovering' ? fleet.stoppingByOwner.get(job.id) : []) {
    const why = whyMayRunOn(fleet, pod);
    if (why) return `${reason}; ${why}`;
  }
  return queued && scaling ? `${reason}; ${scaling}` : reason;
}

/** Undefined unless some ranks have finished and others run on. */
export function describeFinishedRanks(fleet: FleetView, job: JobRecord): string | undefined {
  const pods = currentPods(fleet, job);
  const finished = new Set(pods.flatMap((pod) => finishedRanksOf(job, pod)));
  const running = pods
    .flatMap((pod) => (pod.exit ? [] : processRanksOf(job, pod)))
    .filter((rank) => !finished.has(rank));
  if (finished.size === 0 || running.length === 0) return undefined;
  const done = ranksThat([...finished], 'has finished', 'have finished');
  if (job.partlyFinished !== 'Overdue') return `${done}, and ${ranksThat(running, 'runs', 'run')} on`;
  const advice = finished.has(0)
    ? '; if the job is done, set completion: leader'
    : ', perhaps waiting for a rank that left';
  return `${done}, and ${ranksThat(running, 'has', 'have')} run on for over ${formatDuration(OVERDUE_AFTER_MS)}${advice}`;
}

function ranksThat(ranks: readonly number[], one: string, many: string): string {
  return `${nameRanks(ranks)} ${ranks.length === 1 ? one : many}`;
}
