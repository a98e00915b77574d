import { formatDuration, type Incident, ranksOfFault } from '@muster/model';
import type { VNode } from 'preact';
import { blameOf, causeOf, milestonesOf } from '../data/incident.ts';
import { Ago, Badge, Link, Time } from './marks.tsx';

const CLOSED: Partial<Record<string, string>> = {
  JobFailed: 'Job failed',
  JobSucceeded: 'Job succeeded',
  Interrupted: 'Another fault followed',
  Expired: 'Found no room',
};
const BLAME_LABELS = {
  Hardware: 'hardware',
  Program: 'program',
  Undecided: 'cause undecided',
  Neither: 'not a failure',
};

export function Outcome({ incident: { status } }: { incident: Incident }): VNode {
  if (status.recoveryMs !== null) return <Badge tone="good">Recovered in {formatDuration(status.recoveryMs)}</Badge>;
  if (status.backOffUntil !== undefined)
    return (
      <Badge tone="warn">
        Backing off until <Time time={status.backOffUntil} />
      </Badge>
    );
  if (status.stage === 'JobSucceeded') return <Badge tone="good">{CLOSED[status.stage]}</Badge>;
  return <Badge tone={status.stage === 'JobFailed' ? 'bad' : 'warn'}>{CLOSED[status.stage] ?? 'Recovering'}</Badge>;
}

export function BlameTag({ incident }: { incident: Incident }): VNode {
  const { blame, verdict } = blameOf(incident);
  return (
    <span class="tag" title={verdict}>
      {BLAME_LABELS[blame]}
    </span>
  );
}

export function IncidentStory({ incident }: { incident: Incident }): VNode {
  const { metadata, spec, status } = incident;
  const cause = causeOf(incident);
  const openedAt = Date.parse(metadata.createdAt);
  return (
    <article class="incident">
      <div class="heading">
        <h3>Incident {spec.number}</h3>
        <Outcome incident={incident} />
        <BlameTag incident={incident} />
        <div class="tools">
          <Ago time={metadata.createdAt} />
        </div>
      </div>
      <p>
        {cause?.message}. <span class="muted">{blameOf(incident).verdict}</span>
      </p>
      {status.killed && (
        <p>
          <Badge tone="warn">Killed</Badge> {status.killed.message}.
        </p>
      )}
      <ol class="steps">
        <li class="fault">
          <strong>Fault</strong>
          {cause && (
            <span>
              {ranksOfFault(cause)} on <Link kind="Host" name={cause.host} />
            </span>
          )}
        </li>
        <li class="done">
          <strong>Detected</strong>
          <Time time={metadata.createdAt} />
        </li>
        {milestonesOf(incident).map(({ label, afterMs }) => (
          <li class={afterMs === undefined ? '' : 'done'}>
            <strong>{label}</strong>
            <span>
              {afterMs !== undefined ? `+${formatDuration(afterMs)}` : CLOSED[status.stage] ? 'not reached' : 'not yet'}
            </span>
          </li>
        ))}
      </ol>
      <details>
        <summary>Every step, and the last output</summary>
        <dl class="lines">
          {status.timeline.map(({ at, message }) => (
            <>
              <dt>+{formatDuration(Date.parse(at) - openedAt)}</dt>
              <dd>{message}</dd>
            </>
          ))}
        </dl>
        {status.faults.map(
          (fault) =>
            fault.logTail && (
              <>
                <p class="muted">
                  From {ranksOfFault(fault)} on {fault.host}
                </p>
                <pre tabIndex={0}>{fault.logTail}</pre>
              </>
            ),
        )}
      </details>
    </article>
  );
}
