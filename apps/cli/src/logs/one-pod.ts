import type { Client } from '@muster/client';
import { MusterError, type Pod, type PodStatus } from '@muster/model';
import { nullIfMissing } from '../missing.ts';
import { Outage, patiently } from '../outage.ts';
import { note } from '../output.ts';
import { podLabel, PodLog } from './pod-log.ts';
import { printerFor } from './printer.ts';
import { copySoFar } from './show.ts';
import { tail } from './tail.ts';

export async function showPodLog(client: Client, pod: Pod): Promise<void> {
  const why = await copySoFar(client, pod, printerFor());
  if (why !== null) throw new MusterError('unavailable', why);
}

/** Prints a pod's output as it is written, until the pod ends. */
export async function followPodLog(client: Client, pod: Pod): Promise<void> {
  const { name, namespace, uid } = pod.metadata;
  const patience = { outage: new Outage() };
  const log = new PodLog(client, pod, printerFor());
  let phase: PodStatus['phase'] | undefined;
  const phaseNow = async (): Promise<typeof phase> => {
    const found = await patiently(() => client.get('Pod', name, { namespace }).catch(nullIfMissing), patience);
    return (phase = found?.metadata.uid === uid ? found.status.phase : undefined);
  };
  const failure = await tail(log, phaseNow, patience);
  // A pool's pod is forgotten once it has ended, and its log with it.
  if (failure !== null && phase !== undefined)
    throw new MusterError('unavailable', `${podLabel(pod)}: ${failure.message}`);
  note(`pod ${name} has ended`);
}
