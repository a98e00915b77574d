import { type FleetView, lookAgain, type Plan } from '@muster/fleet';
import type { Step } from '@muster/rescheduler';
import type { Work } from '../agenda.ts';
import { HOSTS_HOLD_ID, isHeld, reviewHold } from './holds.ts';

/** The end of a hold does not say whose plan it stood in the way of. */
const TRY_AGAIN_MS = 1000;

/** Puts the review of holds first, and keeps the other steps off what is held. */
export function withRestoreHolds({ roomGrew }: Work, steps: Step[]): Step[] {
  const review: Step = {
    name: 'review holds',
    onError: 'error',
    subjects: ({ world: { fleet }, ids }) =>
      roomGrew ? [...new Set([...[...fleet.restoreHolds.values()].map(({ id }) => id), ...ids])] : ids,
    plan: reviewHold,
  };
  return [review, ...steps.map((step) => (step.afterRestore === 'exempt' ? step : gated(step)))];
}

function gated(step: Step): Step {
  return {
    ...step,
    subjects(pass) {
      const { fleet } = pass.world;
      if (!hasHolds(fleet)) return step.subjects(pass);
      if (step.afterRestore === 'awaitsHosts' && fleet.restoreHolds.get(HOSTS_HOLD_ID)) return [];
      return step.subjects(pass).filter((id) => !isHeld(fleet, id));
    },
    plan(world, subject) {
      const plan = step.plan(world, subject);
      return hasHolds(world.fleet) && touchesHeldPod(world.fleet, plan)
        ? [lookAgain(subject, world.now + TRY_AGAIN_MS)]
        : plan;
    },
  };
}

function hasHolds(fleet: FleetView): boolean {
  return fleet.restoreHolds.size > 0;
}

/** As one job's plan does when it displaces another's pods. */
function touchesHeldPod(fleet: FleetView, plan: Plan): boolean {
  return plan.some(
    (action) => action.type === 'write' && action.table === 'pods' && action.row && isHeld(fleet, action.row.owner.uid),
  );
}
