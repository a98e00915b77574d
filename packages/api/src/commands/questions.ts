// Commands that change nothing, for `Engine.dryRun`.
import { capacityOf, explainJob } from '@muster/allocator';
import type { Command } from '@muster/engine';
import type { FleetCapacity, Reference, Why } from '@muster/model';
import { findJob } from '../resources.ts';

export function askWhy(job: Reference): Command<Why> {
  return (world) => ({ plan: [], reply: () => explainJob(world, findJob(world.fleet, job)) });
}

export const askCapacity: Command<FleetCapacity> = () => ({ plan: [], reply: capacityOf });
