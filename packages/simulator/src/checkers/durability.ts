import type { UserRequest } from '../world/events.ts';
import type { Checker } from './checker.ts';

/** What was acknowledged is already stored, stays so, and is what a restarted coordinator serves. */
export const checkDurability: Checker = (world, fail) => {
  const latest = new Map<string, UserRequest>();
  const binding = new Map<string, UserRequest>();
  let changed = false;

  return {
    observe(event) {
      if (event.type === 'restored') binding.clear();
      if (event.type === 'requested') {
        // Answered or not, it may take effect.
        latest.set(event.request.subject, event.request);
        binding.delete(event.request.subject);
      }
      if (event.type === 'acknowledged' && latest.get(event.request.subject) === event.request) {
        binding.set(event.request.subject, event.request);
      }
      changed ||= event.type === 'acknowledged' || event.type === 'committed' || event.type === 'coordinatorStarted';
    },
    afterStep() {
      if (!changed) return;
      changed = false;
      const served = world.coordinator.serving?.plane.engine.fleet ?? world.stored;
      for (const { holds, summary } of binding.values()) {
        if (holds && !(holds(world.stored) && holds(served))) fail(`acknowledged but lost: ${summary}`);
      }
    },
  };
};
