// One breaker, as users see it: for hosts that fall silent together, and for hosts that one cause condemns together.
import type { Command } from '@muster/engine';
import { confirmWithheld, describeSharedCause, sharedCausesOf } from '@muster/health';
import type { BreakerStatus } from '@muster/model';
import { releaseJob } from '@muster/rescheduler';
import type { ControlPlane } from '../control-plane.ts';

const CAUSES_NAMED = 3;

export function breakerOf({ engine, hosts: { breaker: ofSilence } }: ControlPlane): BreakerStatus {
  const sharedCauses = sharedCausesOf(engine.fleet);
  if (sharedCauses.length === 0) return { ...ofSilence, sharedCauses };
  const reasons = sharedCauses.slice(0, CAUSES_NAMED).map(describeSharedCause);
  const reason = [...(ofSilence.open ? [ofSilence.reason] : []), ...reasons].join('; ');
  return { ...ofSilence, open: true, reason, sharedCauses };
}

export function confirmSharedCauses(): Command<void> {
  return (world) => ({
    plan: [...confirmWithheld(world), ...world.fleet.heldJobs().flatMap((job) => releaseJob(world, job))],
    reply: () => {},
  });
}
