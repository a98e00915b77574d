// What Muster would have done, had it not been paused or told only to observe.
import { type Change, isCurrent, type Notice, type PodRecord, type Subject, takesPlace, warn } from '@muster/fleet';
import { count, HOUR_MS } from '@muster/model';

const REPEAT_AFTER_MS = HOUR_MS;
const SUBJECTS_REMEMBERED = 50_000;
const HOSTS_NAMED = 4;

/** A withheld action comes up again in every pass, and is recorded once. */
export class Observations {
  readonly #said = new Map<string, { message: string; at: number }>();

  /** `changes` and `notices` are those of a pass that is about to be undone. */
  record(changes: readonly Change[], notices: readonly Notice[], now: number): Notice[] {
    if (this.#said.size > SUBJECTS_REMEMBERED) this.#said.clear();
    const actions = new Map<string, { subject: Subject; lines: string[] }>();
    for (const [subject, line] of [
      ...podActions(changes),
      ...notices.map((notice) => [notice, `${notice.type}: ${notice.message}`] as const),
    ]) {
      const key = `${subject.kind}/${subject.namespace}/${subject.name}`;
      actions.set(key, { subject, lines: [...(actions.get(key)?.lines ?? []), line] });
    }
    return [...actions].flatMap(([key, { subject, lines }]) => {
      const message = lines.join('; ');
      const last = this.#said.get(key);
      if (last?.message === message && now - last.at < REPEAT_AFTER_MS) return [];
      this.#said.set(key, { message, at: now });
      return [warn(subject, 'Withheld', message).notice];
    });
  }

  forget(): void {
    this.#said.clear();
  }
}

function podActions(changes: readonly Change[]): [Subject, string][] {
  const groups = new Map<string, { verb: string; pods: PodRecord[] }>();
  const annotated = new Set(
    changes.flatMap(({ table, id, after }) => (table === 'jobs' && after?.foreign?.annotates ? [id] : [])),
  );
  for (const change of changes) {
    if (change.table !== 'pods' || !change.after) continue;
    const { before, after } = change;
    const starts = isCurrent(after) && takesPlace(before, after);
    const stop = annotated.has(after.owner.uid) ? 'annotate' : 'stop';
    const verb = starts ? 'start' : after.stop && !before?.stop ? stop : undefined;
    if (verb === undefined) continue;
    const key = `${verb} ${after.owner.kind} ${after.owner.uid}`;
    const group = groups.get(key) ?? { verb, pods: [] };
    group.pods.push(after);
    groups.set(key, group);
  }
  return [...groups.values()].flatMap(({ verb, pods: [first, ...others] }): [Subject, string][] => {
    if (!first) return [];
    const hosts = [...new Set([first, ...others].map(({ host }) => host))].sort();
    const where = hosts.length > HOSTS_NAMED ? count(hosts.length, 'host') : hosts.join(', ');
    const why = first.stop ? `: ${first.stop.reason}` : '';
    return [[ownerOf(first), `would ${verb} ${count(others.length + 1, 'pod')} on ${where}${why}`]];
  });
}

function ownerOf({ owner: { kind, name }, namespace, host }: PodRecord): Subject {
  return kind === 'Host' ? { kind, name: host } : { kind: kind === 'Spares' ? 'Job' : kind, namespace, name };
}
