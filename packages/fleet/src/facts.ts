import type { EventAction } from './events.ts';
import type { Plan } from './plan.ts';
import type { World } from './world.ts';

/** Something that happened. It is plain data, so it can be copied, logged or sent to another thread. */
export interface Fact {
  readonly type: string;
  readonly data: unknown;
}

const planners = new Map<string, (world: World, data: unknown) => Plan>();

/** Declares a type of fact with what it means for the fleet, and returns how to make one. */
export function factType<Data extends unknown[]>(
  type: string,
  plan: (world: World, ...data: Data) => Plan,
): (...data: Data) => Fact {
  if (planners.has(type)) throw new Error(`there are two facts of type ${type}`);
  planners.set(type, (world, data) => plan(world, ...(data as Data)));
  return (...data) => ({ type, data });
}

export function planFact(world: World, { type, data }: Fact): Plan {
  const plan = planners.get(type);
  if (!plan) throw new Error(`there is no fact of type ${type}`);
  return plan(world, data);
}

/** A fact that is only worth recording. */
export const eventHappened = factType('event', (_world, event: EventAction) => [event]);
