import { type Template, templateSchema } from '@muster/model';
import type { FleetView } from '../fleet.ts';
import type { ChipRecord } from '../records/chips.ts';
import type { PodRecord } from '../records/pods.ts';

/** What the pod runs. Undefined once its owner is gone, and for a pod that Muster did not make. */
export function templateOf(fleet: FleetView, pod: PodRecord): Template | undefined {
  if (pod.kind === 'unknown' || pod.kind === 'foreign') return undefined;
  if (pod.kind === 'task') return taskTemplateOf(fleet, pod);
  if (pod.kind === 'pool') return fleet.pools.get(pod.owner.uid)?.spec.template;
  const job = fleet.jobs.get(pod.owner.uid);
  const leader = pod.kind === 'rank' && pod.rank === 0 && job?.instance?.leader;
  return job && (leader ? { ...job.spec.template, ...leader } : job.spec.template);
}

function taskTemplateOf(fleet: FleetView, pod: PodRecord): Template | undefined {
  const task = fleet.hosts.get(pod.host)?.task;
  if (task?.podId !== pod.id) return undefined;
  const chip = fleet.hosts.get(pod.host)?.chips.find(({ id }) => id === task.chips[0]);
  const env = task.kind === 'repair' && chip ? repairVariablesOf(chip) : {};
  return templateSchema.parse({ command: task.spec.command, user: task.spec.user, env });
}

/** Each vendor's reset tool takes another of the chip's ids. One that is not known is empty: a guess could reset another chip. */
function repairVariablesOf({ id, card, chip, logicId, physicalId, uuid }: ChipRecord): Record<string, string | number> {
  return {
    MUSTER_CHIP: id,
    MUSTER_CHIP_CARD: card,
    MUSTER_CHIP_POSITION: chip ?? 0,
    MUSTER_CHIP_LOGIC_ID: logicId,
    MUSTER_CHIP_PHYSICAL_ID: physicalId ?? '',
    MUSTER_CHIP_UUID: uuid ?? '',
  };
}
