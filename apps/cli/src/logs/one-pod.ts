import type { Client } from '@muster/client';
import { MusterError, type Pod, type PodStatus } from '@muster/model';
import { note } from '../output.ts';
import { Reconnector } from '../reconnector.ts';
import { podLabel, PodLog } from './pod-log.ts';
import { printerFor } from './printer.ts';

export async function showPodLog(client: Client, pod: Pod): Promise<void> {
  const why = await new PodLog(client, pod, printerFor()).copySoFar();
  if (why !== null) throw new MusterError('unavailable', why);
}

/** Prints a pod's output as it is written, until the pod ends. */
export async function followPodLog(client: Client, pod: Pod): Promise<void> {
  const { name, namespace, uid } = pod.metadata;
  const reconnector = new Reconnector();
  let phase: PodStatus['phase'] | undefined;
  const phaseNow = async (): Promise<typeof phase> => {
    const found = await reconnector.retry(() => client.find('Pod', name, { namespace }));
    return (phase = found?.metadata.uid === uid ? found.status.phase : undefined);
  };
  const failure = await new PodLog(client, pod, printerFor()).follow(phaseNow, reconnector);
  // A pool's pod is forgotten once it has ended, and its log with it.
  if (failure !== null && phase !== undefined)
    throw new MusterError('unavailable', `${podLabel(pod)}: ${failure.message}`);
  note(`pod ${name} has ended`);
}
