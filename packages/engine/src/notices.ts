import {
  type Change,
  type HostRecord,
  type IncidentRecord,
  incidentView,
  isExternal,
  isOpen,
  type Launch,
  type Notice,
  type Subject,
  tell,
  warn,
} from '@muster/fleet';
import { formatDuration, type IncidentStage } from '@muster/model';
import { jobNotices, outageNotices } from './history-notices.ts';

export const INCIDENT_CLOSED = 'IncidentClosed';

const WITHOUT_RECOVERY: Partial<Record<IncidentStage, string>> = {
  JobFailed: 'the job failed',
  JobSucceeded: 'the job succeeded',
  Interrupted: 'its recovery was interrupted',
  Expired: 'the job is still waiting',
};

/** The events that follow from a change alone: a host's state, a job's phase, each step of an incident, a pool's troubles. */
export function noticesOf(change: Change): Notice[] {
  if (change.table === 'hosts' && change.after)
    return [
      ...stateNotices(change.before, change.after),
      ...hostnameNotices(change.before, change.after),
      ...outageNotices(change.before, change.after),
    ];
  if (change.table === 'jobs') {
    const { before, after } = change;
    return [...jobNotices(before, after), ...failureNotices('Job', after, before?.spareLaunch, after?.spareLaunch)];
  }
  if (change.table === 'incidents') return incidentNotices(change.before, change.after);
  if (change.table === 'claims' && change.after) {
    const { namespace, name, losses } = change.after;
    return losses
      .filter((loss) => !change.before?.losses.includes(loss))
      .map(({ pod, reason }) => warn({ kind: 'Claim', namespace, name }, 'PodLost', `lost ${pod}: ${reason}`).notice);
  }
  return change.table === 'pools' ? failureNotices('Pool', change.after, change.before, change.after) : [];
}

function failureNotices(
  kind: string,
  owner: Omit<Subject, 'kind'> | undefined,
  before?: Launch,
  after?: Launch,
): Notice[] {
  if (!owner || !after?.failure || after.failure === before?.failure) return [];
  return [warn({ ...owner, kind }, 'PodFailed', `pod ${after.failure.pod} ${after.failure.message}`).notice];
}

function stateNotices(before: HostRecord | undefined, { id: name, state, reason }: HostRecord): Notice[] {
  const say = state === 'Lost' ? warn : tell;
  return before?.state === state ? [] : [say({ kind: 'Host', name }, state, reason || 'its agent is heard').notice];
}

function hostnameNotices(before: HostRecord | undefined, { id: name, facts: { machineName } }: HostRecord): Notice[] {
  if (machineName === undefined || machineName === before?.facts.machineName) return [];
  return [
    warn({ kind: 'Host', name }, 'HostnameChanged', `keeps its name, though its machine's hostname is ${machineName}`)
      .notice,
  ];
}

function incidentNotices(before: IncidentRecord | undefined, after: IncidentRecord | undefined): Notice[] {
  const incident = after ?? before;
  if (!incident) return [];
  const { namespace, jobName: name, number, timeline, stage, faults, killed } = incident;
  const subject = { kind: 'Job', namespace, name };
  const steps = timeline
    .filter((line) => !before?.timeline.includes(line))
    .map(({ message }) => tell(subject, 'Incident', `incident ${number}: ${message}`).notice);
  const closes = (!before || isOpen(before)) && !(after && isOpen(after));
  if (!closes) return steps;

  const view = incidentView(incident);
  const { recoveryMs } = view.status;
  const outcome = !after
    ? 'its job was deleted'
    : recoveryMs === null
      ? (WITHOUT_RECOVERY[stage] ?? 'closed')
      : `recovered in ${formatDuration(recoveryMs)}`;
  const message = `${namespace}/${name}, incident ${number}: ${(faults.find(isExternal) ?? faults[0])?.message}; ${killed ? `${killed.message}; ` : ''}${outcome}`;
  // A program's output may hold anything, and this leaves the coordinator.
  const detail = JSON.stringify(view, (key, value: unknown) => (key === 'logTail' ? null : value));
  return [...steps, { ...tell(subject, INCIDENT_CLOSED, message).notice, detail }];
}
