// The small things that go in a line of text or a table's cell.
import { formatDuration } from '@muster/model';
import type { ComponentChildren, VNode } from 'preact';
import { hrefOf, type Subject } from '../data/location.ts';
import { Shared, useShared } from '../data/shared.ts';
import { number, percent, qualified } from '../format.ts';

/** Each has a shape as well as a colour. */
export type Tone = 'good' | 'warn' | 'bad' | 'plain';

const TONES: [Tone, RegExp][] = [
  ['good', /^(Ready|Healthy|Running|Recovered|Warm)$/i],
  ['warn', /^(Suspect|SubHealthy|Degraded|Recovering|Draining|Stopping|Repairing|Unknown|Probation|Expired)$/i],
  ['bad', /^(Lost|Unhealthy|Failed|Blocked|Abandoned|Quarantined)$/i],
];

export function Badge({ tone, children }: { tone: Tone; children: ComponentChildren }): VNode {
  return <span class={`badge ${tone}`}>{children}</span>;
}

export function State({ is }: { is: string }): VNode {
  const tone = TONES.find(([, words]) => words.test(is))?.[0] ?? 'plain';
  return <Badge tone={tone}>{is === is.toUpperCase() ? is.charAt(0) + is.slice(1).toLowerCase() : is}</Badge>;
}

export function Simulated(): VNode {
  return (
    <span class="tag" title="These chips do not exist, and their readings are made up">
      simulated
    </span>
  );
}

export function Link(subject: Subject): VNode {
  const href = hrefOf(subject);
  return href ? <a href={href}>{qualified(subject)}</a> : <>{qualified(subject)}</>;
}

const clock = new Shared(0);
setInterval(() => clock.set(clock.value + 1), 5000);

export function Ago({ time }: { time: string }): VNode {
  useShared(clock);
  const seconds = Math.round((Date.now() - Date.parse(time)) / 1000);
  return (
    <time class="muted" dateTime={time} title={new Date(time).toLocaleString()}>
      {seconds < 5 ? 'just now' : `${formatDuration(seconds * 1000)} ago`}
    </time>
  );
}

export function Time({ time }: { time: string }): VNode {
  const date = new Date(time);
  const isToday = date.toDateString() === new Date().toDateString();
  return (
    <time dateTime={time}>
      {isToday
        ? date.toLocaleTimeString()
        : date.toLocaleString(undefined, { dateStyle: 'medium', timeStyle: 'short' })}
    </time>
  );
}

export function OutOf({ part, whole }: { part: number; whole: number }): VNode {
  return (
    <>
      {number(part)} <small>of {number(whole)}</small>
    </>
  );
}

/** A link, after the kind of what it leads to. */
export function KindLink(subject: Subject): VNode {
  return (
    <>
      {subject.kind} <Link {...subject} />
    </>
  );
}

/** `label` follows it. */
export function Meter({ share, label }: { share: number; label?: string }): VNode {
  return (
    <>
      <span class="meter" role="img" aria-label={percent(share)}>
        <span style={{ width: `${Math.min(share, 1) * 100}%` }} />
      </span>
      {label && ` ${label}`}
    </>
  );
}
