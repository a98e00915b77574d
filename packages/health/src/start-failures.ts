// A host that fails to start a pod, for no fault of the pod's, is given no new work for a while.
import { type HostRecord, hostSubject, lookAgain, type Plan, put, warn, type World } from '@muster/fleet';
import { backOffMs, formatDuration } from '@muster/model';

const FIRST_PAUSE_MS = 5000;
const LONGEST_PAUSE_MS = 300_000;
/** A host that has gone this long without another failure starts again from the first pause. */
const FORGOTTEN_AFTER_MS = 600_000;

export function startFailed({ fleet, now }: World, name: string, reason: string): Plan {
  const host = fleet.hosts.get(name);
  // The pods that were on their way fail together.
  if (!host || host.startFailure?.paused) return [];
  const streak = (host.startFailure?.streak ?? 0) + 1;
  const pauseMs = backOffMs(streak - 1, FIRST_PAUSE_MS, LONGEST_PAUSE_MS);
  return [
    put('hosts', { ...host, startFailure: { reason, streak, paused: true, until: now + pauseMs } }),
    warn(
      hostSubject(host),
      'StartFailed',
      `takes no work for ${formatDuration(pauseMs)}, as it could not start a pod: ${reason}`,
    ),
  ];
}

export function expireStartFailure({ now }: World, host: HostRecord): Plan {
  const { startFailure } = host;
  if (!startFailure) return [];
  const dueAt = startFailure.until + (startFailure.paused ? 0 : FORGOTTEN_AFTER_MS);
  if (now < dueAt) return [lookAgain(host.id, dueAt)];
  return [
    put('hosts', { ...host, startFailure: startFailure.paused ? { ...startFailure, paused: false } : undefined }),
  ];
}
