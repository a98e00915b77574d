import type { Client } from '@muster/client';
import { formatDuration, type Kind, MusterError, type Reference, type ResourceOf, systemClock } from '@muster/model';
import { Reconnector } from './reconnector.ts';
import { label, viewOf } from './views/index.ts';
import { waitForPods } from './wait-for-pods.ts';

export const DELETED = 'deleted';

interface WaitOptions<K extends Kind> {
  goal: string;
  timeoutMs: number;
  signal?: AbortSignal;
  /** Sees each version of the resource, the last included. Throwing ends the wait. */
  onChange?: (resource: ResourceOf<K>) => void;
}

/** Returns once the resource is in the state `goal`, through any restart of the coordinator. */
export async function waitFor<K extends Kind>(
  client: Client,
  target: Reference & { kind: K },
  { goal, timeoutMs, signal, onChange }: WaitOptions<K>,
): Promise<void> {
  const view = viewOf<K>(target.kind);
  const deadline = new AbortController();
  const cancelDeadline = systemClock.after(timeoutMs, () => deadline.abort());
  let latest = 'the coordinator has not answered';
  let uid: string | undefined;
  const reconnector = new Reconnector(signal ? AbortSignal.any([signal, deadline.signal]) : deadline.signal);
  let newUid: string | undefined;
  try {
    for await (const message of reconnector.watch(client, target)) {
      const [resource] = message.items as ResourceOf<K>[];
      if (resource === undefined && message.type === 'changes' && message.deleted.length === 0) continue;
      // Another of the same name may have taken its place while the coordinator could not be reached.
      const gone = resource === undefined || resource.metadata.uid !== (uid ??= resource.metadata.uid);
      if (gone && goal === DELETED) {
        newUid = resource?.metadata.uid;
        break;
      }
      if (gone && !view.wait.mayAppear) {
        throw new MusterError('notFound', `${label(target)} ${uid === undefined ? 'does not exist' : 'was deleted'}`);
      }
      if (resource !== undefined) onChange?.(resource);
      latest = resource === undefined ? 'it does not exist' : `it is ${view.summary(resource)}`;
      const states = resource === undefined ? [] : view.wait.statesOf(resource);
      if (states.includes(goal)) return;
      if (goal !== DELETED && states.some((state) => view.wait.final?.includes(state))) {
        throw new MusterError('conflict', `${label(target)} will never be ${goal}; ${latest}`);
      }
    }
    await waitForPods(client, target, { reconnector, newUid, onWaiting: (state) => (latest = state) });
  } catch (error) {
    if (!deadline.signal.aborted) throw error;
    const waited = `timed out after ${formatDuration(timeoutMs)} waiting for ${label(target)} to be ${goal}`;
    throw new MusterError('unavailable', `${waited}; ${reconnector.outage?.message ?? latest}`);
  } finally {
    cancelDeadline();
  }
}
