import {
  type FleetView,
  gangOf,
  type GangPod,
  isCurrent,
  isOnOpenHost,
  type JobRecord,
  needsReplacing,
  openIncident,
  type SuccessorPod,
  type WaitingPod,
} from '@muster/fleet';

/** A rank that needs a pod. */
export interface Vacancy {
  readonly role: string;
  readonly rank: number;
  readonly previous: GangPod | undefined;
  readonly wasFaulty: boolean;
  /** Waiting beside the previous pod, with the program loaded. */
  readonly successor: SuccessorPod | undefined;
}

export interface RankPlacement {
  readonly vacancy: Vacancy;
  readonly host: string;
  readonly chips: number[];
  readonly reason: string;
  /** The spare or successor that takes the rank; without one, a new pod does. */
  readonly waiting: WaitingPod | undefined;
}

export function canTakeRank(fleet: FleetView, pod: WaitingPod): boolean {
  return isOnOpenHost(fleet, pod) && !needsReplacing(pod);
}

export function vacanciesOf(fleet: FleetView, job: JobRecord): Vacancy[] {
  const faultyPodIds = new Set(openIncident(fleet, job.id)?.faultyPodIds);
  const vacant = gangOf(fleet, job)
    .ranks()
    .filter(({ pod }) => !pod || !isCurrent(pod));
  return vacant.map(({ role, rank, pod: previous }) => ({
    role,
    rank,
    previous,
    wasFaulty: faultyPodIds.has(previous?.id ?? ''),
    successor: previous && fleet.successorsByPredecessor.get(previous.id).find((pod) => canTakeRank(fleet, pod)),
  }));
}
