// A coordinator whose wall clock is wrong for a while, and the tokens that it must not revive.
import { confirm, createToken, revokeToken, unconfirmedOf } from '@muster/api';
import { DAY_MS, HOUR_MS, parse, tokenRequestSchema } from '@muster/model';
import type { Activity } from '../activity.ts';
import type { Fault } from '../faults/fault.ts';
import type { World } from '../world/world.ts';

/** A start takes a jump forward that is no larger for an outage. */
export const LARGEST_SMALL_ERROR_MS = 60_000;

export const WRONG_CLOCK: Fault = {
  name: 'coordinator clock wrong, then corrected',
  isOutage: true,
  weight: 0.4,
  reach: 'fleet',
  lastsMs: [500, 30_000],
  briefMs: [100, 5000],
  inject({ coordinator, dice }) {
    if (!coordinator.serving || coordinator.clockErrorMs !== 0) return null;
    const errorMs =
      dice.pick([-1, 1]) * dice.pick([dice.spread(500, LARGEST_SMALL_ERROR_MS), 8 * HOUR_MS, 400 * DAY_MS]);
    const isAtStart = dice.chance(0.7);
    if (isAtStart) coordinator.crash();
    coordinator.stepClock(errorMs);
    if (isAtStart) coordinator.start();
    return () => coordinator.stepClock(-errorMs);
  },
};

export const MAKE_TOKEN: Activity = { name: 'make or revoke a token', weight: 2, perform: makeOrRevokeToken };

function makeOrRevokeToken({ coordinator, dice, stored, clock }: World): boolean {
  const name = `token-${dice.between(1, 6)}`;
  const subject = `token ${name}`;
  if (stored.tokens.get(name)) return coordinator.request(revokeToken(name), { summary: `revoke ${name}`, subject });
  const request = parse(tokenRequestSchema, { name, role: 'viewer', ttlSeconds: dice.between(1, 20) });
  return coordinator.request(createToken(request, `${name} ${clock.now()}`), { summary: `make ${name}`, subject });
}

/** For when the hosts' own clocks are too far off to settle it. */
export function confirmClock({ coordinator, stored }: World): void {
  if (!unconfirmedOf(stored).clock || coordinator.clockErrorMs !== 0) return;
  const request = { summary: 'confirm clock', subject: 'clock' };
  coordinator.request(confirm({ tokens: [], hosts: [], clock: true }), request);
}
