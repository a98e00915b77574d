import { gangSizeOf, type JobRecord } from '../records/jobs.ts';
import { type GangPod, hasFinishedInPart, hasSucceeded, isCurrent, isStopping } from '../records/pods.ts';
import type { IndexView, Table } from './table.ts';

/** The groups that a job's pods are kept in. All but `all`, `leaders`, `finished` and `stopping` have only current pods. */
const GROUPS = {
  all: () => true,
  /** Rank 0 of every attempt. */
  leaders: ({ rank }) => rank === 0,
  finished: hasFinishedInPart,
  stopping: isStopping,
  current: isCurrent,
  ready: (pod) => isCurrent(pod) && pod.ready && !hasSucceeded(pod),
  succeeded: (pod) => isCurrent(pod) && hasSucceeded(pod),
  done: (pod) => isCurrent(pod) && hasFinishedInPart(pod),
  stalled: (pod) => isCurrent(pod) && pod.stalledSince !== undefined,
} satisfies Record<string, (pod: GangPod) => boolean>;

type Group = keyof typeof GROUPS;
export type GangIndexes = Readonly<Record<Group, IndexView<GangPod>>>;

export function indexGangs(pods: Table<GangPod>): GangIndexes {
  const indexes = Object.entries(GROUPS).map(([group, test]) => [
    group,
    pods.index((pod) => (test(pod) ? [pod.owner.uid] : [])),
  ]);
  return Object.fromEntries(indexes) as GangIndexes;
}

/** A place in a job, and the newest pod that it has had. */
export interface Rank {
  readonly role: string;
  readonly rank: number;
  readonly pod: GangPod | undefined;
}

/** A job's ranks. Each write of a pod keeps the groups up, so counting costs the same in a gang of any size. */
export class Gang {
  readonly #indexes: GangIndexes;
  readonly #job: JobRecord;

  constructor(indexes: GangIndexes, job: JobRecord) {
    this.#indexes = indexes;
    this.#job = job;
  }

  /** How many ranks have no current pod. */
  get vacant(): number {
    return Math.max(gangSizeOf(this.#job) - this.count('current'), 0);
  }

  count(group: Group): number {
    return this.#indexes[group].count(this.#job.id);
  }

  /** In the order that they joined the group. */
  pods(group: Group): GangPod[] {
    return this.#indexes[group].get(this.#job.id);
  }

  /** In order, by role. */
  ranks(): Rank[] {
    const pods = this.pods('all');
    return this.#job.roles.flatMap(({ name: role, size }) => {
      const latest: GangPod[] = [];
      for (const pod of pods) {
        const lead = pod.attempt - (latest[pod.rank]?.attempt ?? -1);
        // An adopted pod may have the number of an attempt that was withdrawn after the backup.
        if (pod.role === role && (lead > 0 || (lead === 0 && isCurrent(pod)))) latest[pod.rank] = pod;
      }
      return Array.from({ length: size }, (_, rank) => ({ role, rank, pod: latest[rank] }));
    });
  }

  /** The newest pod of each rank that has had one, in order. */
  latest(): GangPod[] {
    return this.ranks().flatMap(({ pod }) => pod ?? []);
  }
}
