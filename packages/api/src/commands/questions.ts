// Commands that change nothing, for `Engine.dryRun`.
import { capacityOf, explainJob } from '@muster/allocator';
import type { Command } from '@muster/engine';
import type { FleetCapacity, Reference, Why } from '@muster/model';
import { findJob } from '../resources.ts';
import { withTrouble } from '../views/views.ts';

export function askWhy(reference: Reference): Command<Why> {
  return (world) => ({
    plan: [],
    reply() {
      const job = findJob(world.fleet, reference);
      const why = explainJob(world, job);
      return { ...why, reason: withTrouble(world.fleet, 'Job', job.id, why.reason) };
    },
  });
}

export const askCapacity: Command<FleetCapacity> = () => ({ plan: [], reply: capacityOf });
