import type { Runtime } from '@muster/engine';
import { type PodRecord, templateOf } from '@muster/fleet';
import { BRIEFED_LEVEL, type CancelTimer, limits, type LogChunk, messageOf, MIB, MusterError } from '@muster/model';
import type { Context } from './context.ts';
import { hasStatus } from './errors.ts';
import { linesOf } from './lines.ts';
import { pathOf, PODS } from './objects.ts';
import { secretNameOf } from './pod-inputs.ts';
import { needsPlaceholder } from './pod-manifest.ts';

const KEPT_BYTES = 16 * MIB;
const KEPT_UNREAD_MS = 30_000;
const SPACE = 32;
const KEPT_FOR_ROOT =
  'its Kubernetes pod was deleted, and had a Secret that Muster cannot mask, so the kept log needs a token with root among its users';

/** As much of one log as has been fetched. */
interface Copy {
  bytes: Buffer;
  droppedBytes: number;
  /** The kubelet's time of the last line. They all have one length, so they sort as text. */
  lastStamp: string;
  fetching?: Promise<void> | undefined;
  cancelExpiry?: CancelTimer;
}

/** The agent's copy outlasts the pod, and is the only one that is masked. The kubelet's serves when that cannot be had. */
export function logReader(context: Context): Runtime['readLog'] {
  const { engine, pods, briefs } = context;
  const readKubelets = kubeletLogReader(context);
  return async (pod, offset, mayReadSecrets) => {
    const ended = pod.state === 'ended';
    if (needsPlaceholder(pod) || pod.kubernetes?.placeholder) return { base64: '', offset, ended };
    if (!briefs || pod.kind === 'foreign') return readKubelets(pod, offset);
    const object = pods.get(pod);
    if (!object && pod.usesSecret && !mayReadSecrets) throw new MusterError('notFound', KEPT_FOR_ROOT);
    const isMasked = object
      ? secretNameOf(object) !== undefined
      : templateOf(engine.fleet, pod)?.secretEnv !== undefined;
    const chunk = await briefs.readLog(pod, offset).catch((error: unknown) => {
      const agentLevel = engine.fleet.hosts.get(pod.host)?.facts.agentLevel ?? 1;
      if (isMasked || (!object && agentLevel >= BRIEFED_LEVEL)) throw error;
      return null;
    });
    if (chunk) return { ...chunk, ended: ended && chunk.ended };
    if (!isMasked) return readKubelets(pod, offset);
    if (pod.state === 'starting') return { base64: '', offset, ended };
    throw new MusterError('notFound', `host ${pod.host} has no log of this pod, and the kubelet's is not masked`);
  };
}

/** Reads logs by offset, which the kubelet cannot: it is asked only for the lines since the last that is kept here. */
function kubeletLogReader(context: Context): (pod: PodRecord, offset: number) => Promise<LogChunk> {
  const copies = new Map<string, Copy>();
  return async (pod, offset) => {
    const ended = pod.state === 'ended';
    const copy = copies.get(pod.id) ?? { bytes: Buffer.alloc(0), droppedBytes: 0, lastStamp: '' };
    copies.set(pod.id, copy);
    copy.cancelExpiry?.();
    copy.cancelExpiry = context.clock.after(KEPT_UNREAD_MS, () => copies.delete(pod.id));

    const isBehind = offset >= copy.droppedBytes + copy.bytes.length;
    if (isBehind) await (copy.fetching ??= fetchMore(context, pod, copy).finally(() => (copy.fetching = undefined)));
    const start = Math.max(offset - copy.droppedBytes, 0);
    const piece = copy.bytes.subarray(start, start + limits.logChunkBytes);
    return { base64: piece.toString('base64'), offset: copy.droppedBytes + start, ended: ended && piece.length === 0 };
  };
}

async function fetchMore({ api, pods }: Context, pod: PodRecord, copy: Copy): Promise<void> {
  const { lastStamp } = copy;
  const query = { container: pods.get(pod)?.spec?.containers[0]?.name, timestamps: 'true', sinceTime: lastStamp };
  const pieces = [copy.bytes];
  let [isNew, newestStamp] = [false, lastStamp];
  try {
    const stream = await api.open('GET', `${pathOf(PODS, pod)}/log`, { query });
    for await (const lines of linesOf(stream, pod.state === 'ended')) {
      for (const line of lines) {
        const stamp = line.toString('latin1', 0, line.indexOf(SPACE));
        // The server rounds the time down to a second, and so repeats some lines.
        isNew ||= stamp > lastStamp;
        if (isNew) pieces.push(line.subarray(stamp.length + 1));
        if (stamp > newestStamp) newestStamp = stamp;
      }
    }
  } catch (cause) {
    // Its container has not started, or is gone after all that it wrote was read.
    if (hasStatus(cause, 400) || (hasStatus(cause, 404) && lastStamp !== '')) return;
    if (hasStatus(cause, 404)) throw new MusterError('notFound', 'its Kubernetes pod was deleted, and the log with it');
    throw new MusterError('unavailable', `Kubernetes did not give the log: ${messageOf(cause)}`);
  }
  if (!isNew) return;
  const bytes = Buffer.concat(pieces);
  const excess = Math.max(bytes.length - KEPT_BYTES, 0);
  copy.bytes = bytes.subarray(excess);
  copy.droppedBytes += excess;
  copy.lastStamp = newestStamp;
}
