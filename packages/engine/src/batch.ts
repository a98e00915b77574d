import {
  type Action,
  claimViolations,
  type EventAction,
  type Fleet,
  hostViolations,
  jobOfRank,
  jobViolations,
  type Notice,
  type Plan,
  takesPlace,
  type Write,
} from '@muster/fleet';
import type { Agenda } from './agenda.ts';

/** Applies plans to the fleet in memory, and collects what they ask for besides. */
export class Batch {
  readonly followUps: Exclude<Action, Write | EventAction>[] = [];
  readonly notices: Notice[] = [];
  /** What the plans have changed goes on it. */
  readonly agenda: Agenda;
  readonly #fleet: Fleet;

  constructor(fleet: Fleet, agenda: Agenda) {
    this.#fleet = fleet;
    this.agenda = agenda;
  }

  /** Whole or not at all: a plan that would break an invariant is undone and throws. */
  apply(plan: Plan): void {
    if (plan.length === 0) return;
    const fleet = this.#fleet;
    const mark = fleet.mark();
    const changes = plan.flatMap((action) => (action.type === 'write' ? [fleet.apply(action)] : []));

    const placed = changes.flatMap((change) =>
      change.table === 'pods' &&
      change.after &&
      change.after.kind !== 'unknown' &&
      takesPlace(change.before, change.after)
        ? [change.after]
        : [],
    );
    const violations = [
      ...[...new Set(placed.map(({ host }) => host))].flatMap((host) => hostViolations(fleet, host)),
      ...[...new Set(placed.flatMap((pod) => jobOfRank(fleet, pod) ?? []))].flatMap((job) => jobViolations(fleet, job)),
      ...changes
        .flatMap(({ table, id }) => (table === 'claims' ? (fleet.claims.get(id) ?? []) : []))
        .flatMap((claim) => claimViolations(fleet, claim)),
    ];
    if (violations.length > 0) {
      fleet.undoTo(mark);
      throw new Error(`refused a plan under which ${violations.join(', ')}`);
    }

    for (const change of changes) this.agenda.addChange(fleet, change);
    for (const action of plan) {
      if (action.type === 'event') this.notices.push(action.notice);
      else if (action.type !== 'write') this.followUps.push(action);
    }
  }
}
