import { type Command, resume } from '@muster/engine';
import { automationOf, FLEET, PAUSE_ID, put, warn } from '@muster/fleet';
import { type Automation, MusterError, type PauseRequest } from '@muster/model';

export function pauseAutomation({ reason, ttlSeconds }: PauseRequest): Command<Automation> {
  return ({ now, settings }) => ({
    plan: [
      put('pauses', { id: PAUSE_ID, reason, until: ttlSeconds === undefined ? null : now + ttlSeconds * 1000 }),
      warn(FLEET, 'Paused', `automation is paused${reason && `: ${reason}`}`),
    ],
    reply: (fleet) => automationOf({ fleet, settings }),
  });
}

export function resumeAutomation(): Command<Automation> {
  return ({ fleet, settings }) => {
    if (settings.observeOnly)
      throw new MusterError('conflict', 'to let it act, restart the coordinator without --observe-only');
    return {
      plan: fleet.pauses.get(PAUSE_ID) ? resume('automation runs again') : [],
      reply: (after) => automationOf({ fleet: after, settings }),
    };
  };
}
