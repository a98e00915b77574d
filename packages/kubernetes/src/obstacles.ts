// A pod that cannot reach its node is placed again. The watch may lag, so first the API server is asked whether it has.
import { editPod } from '@muster/agents';
import { factType, isCurrent, type PodRecord } from '@muster/fleet';
import type { Context } from './context.ts';
import type { CreateLedger } from './create-ledger.ts';
import { podIdOf } from './objects.ts';
import { objectName } from './pod-manifest.ts';

/** Of a pod that was not on its node when last seen. */
export function withObstacle(pod: PodRecord, why: string): PodRecord {
  return pod.announced || pod.kubernetes ? { ...pod, obstacle: pod.obstacle ?? why } : unplaced(pod, why);
}

function unplaced(pod: PodRecord, why: string): PodRecord {
  return { ...pod, mustReplace: why, neverBound: true };
}

export function awaitsCheck(pod: PodRecord): boolean {
  return pod.obstacle !== undefined && isCurrent(pod) && pod.mustReplace === null && pod.state !== 'ended';
}

const obstacleChecked = factType('kubernetes obstacle', (world, id: string, name: string, isBound: boolean) =>
  editPod(world, id, (pod) => {
    const { obstacle, ...rest } = pod;
    if (obstacle === undefined || !awaitsCheck(pod) || objectName(pod) !== name) return pod;
    return isBound ? rest : unplaced(rest, obstacle);
  }),
);

export async function checkObstacle({ engine, pods }: Context, creates: CreateLedger, id: string): Promise<void> {
  const pod = engine.fleet.pods.get(id);
  if (!pod || !awaitsCheck(pod)) return;
  await creates.answered(id);
  const name = objectName(pod);
  const object = await pods.fetch({ namespace: pod.namespace, name });
  const isBound = object !== undefined && podIdOf(object) === id && object.spec?.nodeName !== undefined;
  engine.report(`kubernetes obstacle ${id}`, obstacleChecked(id, name, isBound));
}
