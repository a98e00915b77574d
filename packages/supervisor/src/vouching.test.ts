import { systemClock } from '@muster/model';
import { expect, onTestFinished, test, vi } from 'vitest';
import { Vouching } from './vouching.ts';

const clock = { ...systemClock, now: () => Date.now() };
const ordersOf = (...vouchFor) => ({ leaseMs: 8000, address: '', term: null, vouchFor, stayFrozen: [] });

function start(stored) {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  return new Vouching(clock, stored);
}

test.each([null, ordersOf()])(
  'a witness that has just started waits out what an earlier agent gave (stored: %j)',
  (stored) => {
    const [vouching, released] = [start(stored), vi.fn()];
    vouching.follow(ordersOf());
    vouching.release(['t'], released);
    vi.advanceTimersByTime(9999);
    expect(released).not.toHaveBeenCalled();
    vi.advanceTimersByTime(1);
    expect(released).toHaveBeenCalledWith('t');
  },
);

test('a witness does not take back the term of a host that is not connected, as a restored coordinator may ask', () => {
  const [held, revoked] = ['held', 'revoked'].map((term) => ({ term, key: 'k', connected: false }));
  const vouching = start(ordersOf(held));
  vouching.follow(ordersOf(held, revoked));
  expect(['held', 'revoked'].map((term) => vouching.answer('k', { term, trial: false }).leaseMs)).toEqual([8000, 0]);
});
