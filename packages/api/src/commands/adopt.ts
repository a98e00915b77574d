import { type Command, lift } from '@muster/engine';
import {
  chipModelOfPod,
  currentPods,
  type FleetView,
  gangSizeOf,
  graceMsOf,
  hasEnded,
  HOSTS_HOLD_ID,
  type JobRecord,
  MAIN_ROLE,
  type Plan,
  type PodRecord,
  put,
  remove,
  type RestoreHoldRecord,
  stopped,
  tell,
  type UnknownPod,
  unknownPodsOf,
  type World,
} from '@muster/fleet';
import { type Adoption, type AdoptRequest, count, type Held, MusterError, type Pod } from '@muster/model';
import { adoptAttempt } from '@muster/rescheduler';
import { podView } from '../views/views.ts';

type Outcome = { plan: Plan; reason: string } | { plan: null; reason: string };

export function restoreStatus(fleet: FleetView): { held: Held[]; strays: Pod[] } {
  return {
    held: [...fleet.restoreHolds.values()].map((hold) => shown(hold, hold.reason)),
    strays: fleet.unknownPods().map((pod) => podView(fleet, pod)),
  };
}

function shown({ kind, namespace, name }: RestoreHoldRecord, reason: string): Held {
  return { kind, namespace, name, reason };
}

/** The operator's word that what is held may go on from where its hosts are now. */
export function adopt(request: AdoptRequest): Command<Adoption> {
  return (world) => {
    if (world.fleet.restoreHolds.get(HOSTS_HOLD_ID)) {
      throw new MusterError('conflict', 'hosts are still reconnecting, for a minute at most; try again then');
    }
    const adoption: Adoption = { adopted: [], refused: [] };
    const plan = chosenHolds(world.fleet, request).flatMap((hold) => {
      const outcome = adoptOne(world, hold);
      adoption[outcome.plan ? 'adopted' : 'refused'].push(shown(hold, outcome.reason));
      return outcome.plan ? [...outcome.plan, tell(hold, 'Adopted', outcome.reason)] : [];
    });
    return { plan, reply: () => adoption };
  };
}

function chosenHolds(fleet: FleetView, request: AdoptRequest): RestoreHoldRecord[] {
  const holds = [...fleet.restoreHolds.values()];
  if ('all' in request) return holds;
  const { kind, namespace, name } = request;
  const isNamed = (each: { namespace?: string | undefined; name: string }): boolean =>
    each.name === name && (each.namespace ?? namespace) === namespace;
  const hold = holds.find((each) => each.kind === kind && isNamed(each));
  if (hold) return [hold];

  // Its pods' host came back after the job had been let go.
  const job = kind === 'Job' ? [...fleet.jobs.values()].find(isNamed) : undefined;
  if (job && unknownPodsOf(fleet, job).length > 0) {
    return [{ kind, namespace, name, id: job.id, table: 'jobs', fromBackup: false, reason: '', earlierReason: null }];
  }
  const advice = kind === 'Job' && !job ? '; to adopt its pods, apply its manifest first' : '';
  throw new MusterError('notFound', `${kind.toLowerCase()} ${name} is not held${advice}`);
}

function adoptOne(world: World, hold: RestoreHoldRecord): Outcome {
  const job = world.fleet.jobs.get(hold.id);
  const found = job ? unknownPodsOf(world.fleet, job).filter(({ state, stop }) => state !== 'ended' && !stop) : [];
  if (job && found.length > 0) return adoptPods(world, job, found);
  return { plan: lift(world.fleet, hold), reason: 'it goes on as the backup had it' };
}

function adoptPods(world: World, job: JobRecord, found: UnknownPod[]): Outcome {
  const { fleet, now } = world;
  const current = currentPods(fleet, job);
  const live = [...current.filter(({ exit }) => exit?.cause !== 'vanished'), ...found];
  const newestByRank = new Map(live.sort((a, b) => a.attempt - b.attempt).map((pod) => [pod.rank, pod]));
  const gang = new Set(newestByRank.values());
  const refusal = whyNotAdoptable(job, found, [...newestByRank.keys()]);
  if (refusal !== null) return { plan: null, reason: refusal };

  const adopted = found.filter((pod) => gang.has(pod));
  const attempt = Math.max(job.attempt, ...adopted.map((pod) => pod.attempt));
  const reason = `adopted ${count(adopted.length, 'pod')} of attempt ${attempt}`;
  const order = { reason: 'a later attempt was adopted', graceMs: graceMsOf(job), now };
  // Agents know the job by the UID that its pods were started under.
  const id = found[0]?.owner.uid ?? job.id;
  // The job may have moved to other chips since the backup.
  const chipModel = adopted[0] ? chipModelOfPod(fleet, adopted[0]) : job.chipModel;
  const plan = [
    remove('restoreHolds', job.id),
    ...(id === job.id ? [] : [remove('jobs', job.id)]),
    ...adoptAttempt(world, { ...job, id, chipModel }, attempt, reason),
    ...current.filter((pod) => !gang.has(pod)).map((pod) => put('pods', stopped(pod, order))),
    ...adopted.map((pod) =>
      put('pods', {
        ...pod,
        after: endingOnChipsOf(fleet, pod),
        kind: 'rank',
        role: MAIN_ROLE,
        deferred: false,
        placement: 'adopted where it was found',
      }),
    ),
  ];
  return { plan, reason };
}

/** The backup may still show a pod on these chips, which has not been seen to end. */
function endingOnChipsOf(fleet: FleetView, { id, host, chips }: PodRecord): string[] {
  return fleet.holdersByHost
    .get(host)
    .filter((other) => other.id !== id && other.stop && other.chips.some((chip) => chips.includes(chip)))
    .map((other) => other.id);
}

function whyNotAdoptable(job: JobRecord, found: PodRecord[], ranks: number[]): string | null {
  const uids = new Set(found.map(({ owner }) => owner.uid));
  if (uids.size > 1) return 'the pods come from several jobs of this name; delete those of the older ones';
  if (hasEnded(job) || (!uids.has(job.id) && job.attempt > 0)) {
    return 'the pods come from another run of this name; delete the job and apply the manifest that they ran';
  }
  const replicas = gangSizeOf(job);
  if (ranks.length === replicas && ranks.every((rank) => rank < replicas)) return null;
  return `it has ${count(replicas, 'replica')}, and ${count(ranks.length, 'rank')} found running; wait for the other hosts, or delete the pods`;
}
