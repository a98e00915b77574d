import { type Action, type FleetView, hasRestoreHold, HOSTS_HOLD_ID, lookAgain } from '@muster/fleet';
import type { Step } from '../steps.ts';
import { reviewHold } from './holds.ts';

/** The end of a hold does not say whose plan it stood in the way of. */
const TRY_AGAIN_MS = 1000;

const REVIEW: Step = {
  name: 'review holds',
  subjects: ({ world: { fleet }, work: { ids, roomGrew } }) =>
    roomGrew ? [...new Set([...[...fleet.restoreHolds.values()].map(({ id }) => id), ...ids])] : ids,
  plan: reviewHold,
};

/** Puts the review of holds first, and keeps the other steps off what has one. */
export function withRestoreHolds(fleet: FleetView, steps: Step[]): Step[] {
  // The review itself may put a hold on a job whose pods were found running.
  if (fleet.restoreHolds.size === 0 && fleet.unknownPods.count() === 0) return steps;
  return [REVIEW, ...steps.map((step) => (step.afterRestore === 'exempt' ? step : gated(fleet, step)))];
}

function gated(fleet: FleetView, step: Step): Step {
  // As one job's plan does when it displaces another's pods.
  const touchesHold = (action: Action): boolean =>
    action.type === 'write' && action.table === 'pods' && !!action.row && hasRestoreHold(fleet, action.row.owner.uid);
  return {
    ...step,
    subjects: (pass) =>
      step.afterRestore === 'awaitsHosts' && hasRestoreHold(fleet, HOSTS_HOLD_ID)
        ? []
        : step.subjects(pass).filter((id) => !hasRestoreHold(fleet, id)),
    plan(world, subject, pass) {
      const plan = step.plan(world, subject, pass);
      return plan.some(touchesHold) ? [lookAgain(subject, world.now + TRY_AGAIN_MS)] : plan;
    },
  };
}
