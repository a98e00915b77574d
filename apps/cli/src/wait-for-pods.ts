// A job, an instance set or a pool goes at once when it is deleted, and its pods end afterwards.
import type { Client } from '@muster/client';
import { count, type Kind, type Pod, type Reference } from '@muster/model';
import { note } from './output.ts';
import type { Reconnector } from './reconnector.ts';

const NAMED = 3;

/** `newUid` is the UID of one that has taken the name since. */
type Belongs = (pod: Pod, name: string, newUid: string | undefined) => boolean;

const BELONGS: Partial<Record<Kind, Belongs>> = {
  Job: ({ spec: { owner }, status }, name, newUid) =>
    (owner.kind === 'Job' || owner.kind === 'Spares') &&
    owner.name === name &&
    owner.uid !== newUid &&
    isStopped(status),
  Pool: ({ spec: { owner }, status }, name, newUid) =>
    owner.kind === 'Pool' && owner.name === name && owner.uid !== newUid && isStopped(status),
  // Its pods run on for a while after they have left the endpoints.
  InstanceSet: ({ spec: { instanceSet } }, name, newUid) => instanceSet?.name === name && instanceSet.uid !== newUid,
};

interface Options {
  reconnector: Reconnector;
  newUid: string | undefined;
  /** Told what is still waited for, each time that changes. */
  onWaiting(state: string): void;
}

/** Returns once the pods of what was deleted under that name have ended. */
export async function waitForPods(client: Client, target: Reference, options: Options): Promise<void> {
  const { kind, namespace, name } = target;
  const belongs = BELONGS[kind];
  if (!belongs) return;
  const { newUid, reconnector } = options;
  const left = new Map<string, Pod>();
  const noted = new Set<string>();
  let awaited: Set<string> | undefined;
  for await (const message of reconnector.watch(client, { kind: 'Pod', namespace })) {
    const pods = message.items.filter((item) => item.kind === 'Pod');
    awaited ??= new Set(pods.filter((pod) => belongs(pod, name, newUid)).map(({ metadata }) => metadata.uid));
    if (message.type === 'snapshot') left.clear();
    else for (const deleted of message.deleted) left.delete(deleted.name);
    for (const pod of pods) {
      if (awaited.has(pod.metadata.uid) && mayRun(pod.status)) left.set(pod.metadata.name, pod);
      else left.delete(pod.metadata.name);
    }
    if (left.size === 0) return;

    const names = [...left.values()]
      .slice(0, NAMED)
      .map(({ metadata, status }) => `${metadata.name} on ${status.host}`);
    options.onWaiting(`it is gone, but ${count(left.size, 'pod')} of it may still run, such as ${names.join(', ')}`);
    for (const { phase, host } of [...left.values()].map(({ status }) => status)) {
      if (phase !== 'Abandoned' || noted.has(host)) continue;
      noted.add(host);
      note(
        `a pod on ${host} cannot be seen to end: reboot that host, or once it is off run "muster delete host ${host}"`,
      );
    }
  }
}

function isStopped({ phase }: Pod['status']): boolean {
  return phase === 'Stopping' || phase === 'Abandoned';
}

/** Of abandoned pods, only those count that a new job of the name would wait for. */
function mayRun({ phase, holdsName = false }: Pod['status']): boolean {
  if (phase === 'Abandoned') return holdsName;
  return phase !== 'Succeeded' && phase !== 'Failed' && phase !== 'Stopped';
}
