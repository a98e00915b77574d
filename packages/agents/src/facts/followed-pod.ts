// What is learned of a Kubernetes pod beside its kubelet's reports.
import { amended, factType, type PodRecord } from '@muster/fleet';
import type { PodNews } from '@muster/model';
import { editPod, stalledSinceOf } from './pod.ts';

type Input = keyof NonNullable<PodRecord['undelivered']>;

/** It says more than the kubelet's word that the pod is waiting. */
export function whyUndelivered({ undelivered }: PodRecord): string | undefined {
  return undelivered?.upload ?? undelivered?.secrets;
}

function withUndelivered(pod: PodRecord, input: Input, why: string | undefined): PodRecord {
  if (pod.undelivered?.[input] === why) return pod;
  const edited = { ...pod, undelivered: { ...pod.undelivered, [input]: why } };
  const isShown = !pod.stop && (why !== undefined || pod.trouble === whyUndelivered(pod));
  return isShown ? { ...edited, trouble: whyUndelivered(edited) } : edited;
}

export const podUndelivered = factType('pod undelivered', (world, id: string, input: Input, why: string | undefined) =>
  editPod(world, id, (pod) => withUndelivered(pod, input, why)),
);

export const podNewsHeard = factType('pod news', (world, host: string, { id, undelivered, stalledMs }: PodNews) =>
  editPod(world, id, (stored) => {
    if (stored.host !== host || stored.runtime !== 'kubernetes') return stored;
    const pod = withUndelivered(stored, 'upload', undelivered);
    return pod.kind === 'rank' ? amended(pod, { stalledSince: stalledSinceOf(pod, stalledMs, world.now) }) : pod;
  }),
);
