// The events from which the fleet's past can be replayed.
import { hasEnded, type HostRecord, hostSubject, type JobRecord, type Notice, tell, warn } from '@muster/fleet';
import type { JobDetail } from '@muster/model';

export function jobNotices(before: JobRecord | undefined, after: JobRecord | undefined): Notice[] {
  if (!after) return before && !hasEnded(before) ? [detailed(before, tell, 'Deleted', 'deleted before it ended')] : [];
  const { phase, reason } = after;
  if (before?.phase === phase) return [];
  return [detailed(after, phase === 'Failed' || phase === 'Recovering' ? warn : tell, phase, reason)];
}

function detailed(job: JobRecord, say: typeof tell, type: string, message: string): Notice {
  const { replicas, priority, spares, template, recovery } = job.spec;
  const { chips, chipModels, preload } = template;
  const shape = { replicas, chips, chipModels, priority, spares, preload, restart: recovery.restart };
  const detail: JobDetail = { uid: job.id, createdAt: job.createdAt, ...shape };
  const subject = { kind: 'Job', namespace: job.namespace, name: job.name };
  return { detail: JSON.stringify(detail), ...say(subject, type, message).notice };
}

/** When a host's first part fails, and when its last is well again. */
export function outageNotices(before: HostRecord | undefined, after: HostRecord): Notice[] {
  const [had, has] = [before?.failedParts.join(', '), after.failedParts.join(', ')];
  if (has && !had) return [warn(hostSubject(after), 'HostFailed', `${has} failed`).notice];
  return had && !has ? [tell(hostSubject(after), 'HostMended', `${had} recovered`).notice] : [];
}
