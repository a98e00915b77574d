import type { HostRecord } from '@muster/fleet';
import { changesTo, type Checker, wasPlaced } from './checker.ts';
import { RECONNECT_WITHIN_MS, Silence } from './silence.ts';

/** How soon the engine tries again after a failed commit. */
const RETRY_COMMIT_MS = 1000;

/** A host is `Suspect` and `Lost` on time, neither early nor late, and takes no work while it is silent. */
export const checkLiveness: Checker = (world, fail) => {
  const { suspectAfterMs, lostAfterMs } = world.settings;
  const silence = new Silence(world);
  const { slackMs } = silence;
  let breakerOpenAt = silence.now();
  let commitFailedAt = silence.now();

  function checkNotEarly({ id, state }: HostRecord): void {
    const hearing = silence.hosts.get(id);
    if (!hearing || state === 'Ready') return;
    const [suspectMs, lostMs] = hearing.connected ? [suspectAfterMs, lostAfterMs] : [0, RECONNECT_WITHIN_MS];
    const silentMs = silence.atMostMsSince(hearing.at);
    if (silentMs + 1 < (state === 'Lost' ? lostMs : suspectMs)) {
      fail(`${id} is ${state} after only ${Math.round(silentMs)} ms of silence`);
    }
  }

  return {
    observe(event) {
      silence.observe(event);
      if (event.type === 'commitFailed') commitFailedAt = silence.now();
      for (const { before, after } of changesTo('hosts', event))
        if (after && after.state !== before?.state) checkNotEarly(after);
      for (const { after: pod } of changesTo('pods', event).filter(wasPlaced)) {
        if (!pod || pod.kind === 'foreign') continue;
        const hearing = silence.hosts.get(pod.host);
        if (!hearing?.connected || silence.atLeastMsSince(hearing.at) > suspectAfterMs + slackMs) {
          fail(`${pod.name} was placed on ${pod.host}, which is silent`);
        }
      }
    },
    afterStep() {
      const serving = world.coordinator.serving;
      if (!serving || serving.lifetime.stalled) return;
      if (serving.plane.hosts.breaker.open) breakerOpenAt = silence.now();
      if (silence.atLeastMsSince(commitFailedAt) <= RETRY_COMMIT_MS + slackMs) return;
      for (const [host, { at, connected }] of silence.hosts) {
        const silentMs = silence.atLeastMsSince(at) - slackMs;
        if (silentMs <= suspectAfterMs) continue;
        const state = world.stored.hosts.get(host)?.state;
        const lost =
          silentMs > (connected ? lostAfterMs : RECONNECT_WITHIN_MS) &&
          silence.atLeastMsSince(breakerOpenAt) > lostAfterMs + slackMs;
        if (lost ? state !== 'Lost' : state === 'Ready')
          fail(`${host} is still ${state} after ${Math.round(silentMs)} ms of silence`);
      }
    },
  };
};
