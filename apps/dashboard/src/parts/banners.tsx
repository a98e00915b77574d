import type { VNode } from 'preact';
import { call } from '../data/api.ts';
import { staleSince, status, statusError } from '../data/fleet.ts';
import { useShared } from '../data/shared.ts';
import { counted, number, sentence } from '../format.ts';
import { ActionButton } from './action.tsx';
import { Time } from './marks.tsx';

export function Banners(): VNode {
  const { breaker, automation } = useShared(status) ?? {};
  const since = useShared(staleSince);
  const error = useShared(statusError);
  return (
    <div class="banners" role="status">
      {since !== null && (
        <div class="note warn">
          <p>
            <strong>This page is out of date.</strong> {sentence(error ?? 'the connection was lost')} You see the fleet
            as of <Time time={since} />, and the page keeps trying. Work runs on without the coordinator.
          </p>
        </div>
      )}
      {breaker?.open && (
        <div class="note bad">
          <p>
            <strong>The breaker is open.</strong>{' '}
            {breaker.sharedCauses.length > 0
              ? `${sentence(breaker.reason)} Muster suspects the cause that they share, and moves no work off them.`
              : `${number(breaker.silentHosts)} of ${counted(breaker.hosts, 'host')} fell silent together, so Muster suspects its own network and moves no work off them.`}
          </p>
          <ActionButton
            label="Reset breaker"
            question={
              breaker.sharedCauses.length > 0 ? 'Are these hosts really faulty?' : 'Are the silent hosts really down?'
            }
            explanation={
              breaker.sharedCauses.length > 0
                ? 'Their work will be stopped, and will wait until there is room elsewhere.'
                : 'They will be called lost, and their work will start elsewhere. If they are only cut off, it may then run twice.'
            }
            isDestructive
            run={() => call('POST /api/v1/breaker/reset')}
          />
        </div>
      )}
      {automation?.state === 'Paused' && (
        <div class="note warn">
          <p>
            <strong>
              Automation is paused
              {automation.until && (
                <>
                  {' '}
                  until <Time time={automation.until} />
                </>
              )}
              .
            </strong>{' '}
            Faults are recorded, and nothing is recovered, drained or repaired.{' '}
            {automation.reason && `Reason: ${automation.reason}`}
          </p>
          <ActionButton
            label="Resume"
            question="Resume automation?"
            explanation="Muster will act at once on all that it has withheld."
            run={() => call('POST /api/v1/automation/resume')}
          />
        </div>
      )}
      {automation?.state === 'ObserveOnly' && (
        <div class="note">
          <p>
            <strong>Muster only observes.</strong> It starts and stops nothing; <a href="#/events">the events</a> say
            what it would have done.
          </p>
        </div>
      )}
    </div>
  );
}

export function PauseButton(): VNode | null {
  if (useShared(status)?.automation.state !== 'Running') return null;
  return (
    <ActionButton
      quiet
      label="Pause automation"
      question="Pause automation?"
      explanation="Running work goes on and faults are recorded, but nothing is recovered, drained or repaired until you resume."
      asksReason
      run={(reason) => call('POST /api/v1/automation/pause', { body: { reason } })}
    />
  );
}
