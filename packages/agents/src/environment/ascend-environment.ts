import { type FleetView, gangSizeOf, type JobRecord, type PodRecord } from '@muster/fleet';
import { ascendChipsOf, physicalIdOf } from './rank-table.ts';

/** What MindSpore and HCCL read, named as Ascend's operator does. None for a pod without Ascend chips. */
export function ascendEnvironment(
  fleet: FleetView,
  job: JobRecord,
  pod: PodRecord,
  place: { masterAddress: string; masterPort: string; block: number },
): Record<string, string> {
  const chips = ascendChipsOf(fleet, pod);
  if (chips.length === 0) return {};
  return {
    ASCEND_VISIBLE_DEVICES: chips.map(physicalIdOf).join(','),
    MINDX_TASK_ID: job.id,
    REPLICA_TYPE: pod.rank === 0 ? 'master' : 'worker',
    HCCL_LOGIC_SUPERPOD_ID: String(place.block),
    MS_SCHED_HOST: place.masterAddress,
    MS_SCHED_PORT: place.masterPort,
    MS_ROLE: 'MS_WORKER',
    MS_NODE_RANK: String(pod.rank),
    MS_WORKER_NUM: String(chips.length * gangSizeOf(job)),
    MS_LOCAL_WORKER: String(chips.length),
    MS_SERVER_NUM: '0',
    NPU_POD: 'true',
  };
}
