import { resolveSettings } from '@muster/fleet';
import { describe, expect, it } from 'vitest';
import { Liveness } from './liveness.ts';

function fleetOf(size) {
  const liveness = new Liveness(resolveSettings(), 0);
  const states = Array.from({ length: size }, () => 'Suspect');
  let now = 0;
  const note = (verdicts) => verdicts.forEach(({ host, state }) => (states[host] = state));
  for (const host of states.keys()) {
    liveness.expect({ host: String(host), state: 'Suspect', reason: '' }, now);
    note(liveness.heard(String(host), now));
  }
  return {
    liveness,
    /** Lets time pass with the first `silent` hosts saying nothing, and returns their states. */
    run: (ms, silent) => {
      for (const end = now + ms; now < end;) {
        now += liveness.sweepEveryMs;
        for (let host = silent; host < size; host++) note(liveness.heard(String(host), now));
        note(liveness.sweep(now));
      }
      return states.slice(0, silent);
    },
    stall: (ms) => (now += ms),
    reset: () => note(liveness.resetBreaker(now)),
  };
}

describe('silence', () => {
  it('makes a host suspect at 3 s and lost at 10 s', () => {
    const { run } = fleetOf(2);
    expect([run(2750, 1), run(250, 1), run(6750, 1), run(250, 1)].flat()).toEqual([
      'Ready',
      'Suspect',
      'Suspect',
      'Lost',
    ]);
  });

  it('is not counted while the coordinator is stalled', () => {
    const { run, stall } = fleetOf(2);
    stall(600_000);
    expect(run(2000, 2)).toEqual(['Ready', 'Ready']);
  });
});

describe('the breaker', () => {
  it.each([
    [2, 2, 'Lost'],
    [3, 10, 'Lost'],
    [3, 9, 'Suspect'],
    [4, 10, 'Suspect'],
  ])('with %i of %i hosts silent leaves them %s', (silent, size, state) => {
    expect(new Set(fleetOf(size).run(60_000, silent))).toEqual(new Set([state]));
  });

  it('restarts the clocks when it closes', () => {
    const { run, liveness } = fleetOf(5);
    run(60_000, 3);
    expect(liveness.breaker).toMatchObject({ open: true, silentHosts: 3, hosts: 5 });
    expect([run(10_000, 1), liveness.breaker.open, run(250, 1)]).toEqual([['Suspect'], false, ['Lost']]);
  });

  it('gives its verdicts once reset, and opens again for another outage', () => {
    const { run, reset, liveness } = fleetOf(8);
    run(60_000, 3);
    reset();
    expect([liveness.breaker.open, run(0, 3)]).toEqual([false, ['Lost', 'Lost', 'Lost']]);
    expect(run(60_000, 6).slice(3)).toEqual(['Suspect', 'Suspect', 'Suspect']);
  });

  it('is not opened by hosts lost one after another', () => {
    const { run } = fleetOf(5);
    for (const silent of [1, 2, 3]) run(20_000, silent);
    expect(run(20_000, 4)).toEqual(['Lost', 'Lost', 'Lost', 'Lost']);
  });
});
