import { createToken, renewClaim, sweepOldRecords } from '@muster/api';
import { datesOf, keptLongEnoughBefore } from '@muster/fleet';
import { DAY_MS, HOUR_MS, parse, tokenRequestSchema } from '@muster/model';
import { expect, it } from 'vitest';
import { claim, PoolRig } from '../../../test/support/rigs/pool-rig.mjs';
import { clockProblemOf } from './calendar.ts';

const ERRORS = [-8 * HOUR_MS, 8 * HOUR_MS, 400 * DAY_MS];

/** Agents and users keep the true time. */
class ClockRig extends PoolRig {
  async restartWith(errorMs) {
    this.wallErrorMs = errorMs;
    await this.restartAndReconnect();
  }

  async setClock(errorMs) {
    this.wallErrorMs = errorMs;
    await this.pass(5000);
  }

  makeToken(name, ttlSeconds) {
    return this.request(createToken(parse(tokenRequestSchema, { name, role: 'admin', ttlSeconds }), name));
  }

  works(name) {
    return datesOf(this.plane.engine.moment).latest < this.fleet.tokens.get(name).expiresAt;
  }

  claimFor(name, ttlMs) {
    return this.apply(claim(name, 0, { expireTime: new Date(Date.now() + ttlMs).toISOString() }));
  }

  claims() {
    return this.list('Claim').map(({ metadata }) => metadata.name);
  }

  async sweep(keepMs) {
    await Promise.all([sweepOldRecords(this.plane.engine, keepMs, 1000), this.pass()]);
  }
}

it.each(ERRORS)('revives no token and ends nothing early around a start that is %d ms off', async (errorMs) => {
  const rig = await ClockRig.start(['a']);
  await rig.makeToken('expired', 10);
  await rig.makeToken('lasting', 3600);
  await rig.submit('done');
  await rig.pass(1000);
  await rig.exit('done', 0, 0);
  await rig.sweep(HOUR_MS);
  await rig.claimFor('before', 200_000);
  await rig.pass(60_000);
  const anEventAt = Date.now();

  await rig.restartWith(errorMs);
  await rig.claimFor('during', 140_000);
  await rig.makeToken('during', 100);
  for (const correct of [() => rig.pass(5000), () => rig.setClock(0), () => rig.restartWith(0)]) {
    await correct();
    await rig.sweep(HOUR_MS);
    expect([rig.works('expired'), rig.works('during')]).toEqual([false, true]);
    expect(rig.claims().sort()).toEqual(['before', 'during']);
    expect(rig.job('done').phase).toBe('Succeeded');
    expect(keptLongEnoughBefore(rig.plane.engine.moment, HOUR_MS)).toBeLessThan(anEventAt);
  }
  await rig.pass(140_000);
  expect([rig.works('lasting'), rig.works('during'), rig.claims()]).toEqual([true, false, []]);
});

it.each(ERRORS)('tells of a gap of %d ms, before and after the correction', async (errorMs) => {
  const rig = await ClockRig.start(['a']);
  await rig.restartWith(errorMs);
  expect(clockProblemOf(rig.fleet)?.message).toMatch(errorMs > 0 ? /is (8 h|400 d) ahead/ : /is 8 h behind/);
  await rig.setClock(0);
  expect(clockProblemOf(rig.fleet)?.message).toMatch(errorMs > 0 ? /read (8 h|400 d) late/ : /read 8 h early/);
  await rig.restartWith(0);
  expect(clockProblemOf(rig.fleet)).toBeUndefined();
});

it('takes a long outage for one as soon as the hosts agree, and counts it towards history a period later', async () => {
  const rig = await ClockRig.start(['a']);
  await rig.claimFor('old', 400_000);
  const stoppedAt = Date.now();
  rig.plane.stop();
  await rig.pass(HOUR_MS);
  rig.restart();
  await rig.pass(5000);
  expect(rig.claims()).toEqual(['old']);
  rig.agents.a.connect();
  await rig.pass(5000);
  expect([rig.claims(), clockProblemOf(rig.fleet)]).toEqual([[], undefined]);
  expect(keptLongEnoughBefore(rig.plane.engine.moment, 60_000)).toBeLessThan(stoppedAt);
  await rig.pass(60_000);
  expect(keptLongEnoughBefore(rig.plane.engine.moment, 60_000)).toBe(Date.now() - 60_000);
});

it('keeps what tokens and renewed claims had left when the clock is set back and forward again', async () => {
  const rig = await ClockRig.start(['a']);
  await rig.makeToken('expired', 1);
  await rig.claimFor('renewed', 60_000);
  await rig.pass(2000);
  await rig.setClock(-8 * HOUR_MS);
  await rig.makeToken('new', 60);
  await rig.request(renewClaim({ kind: 'Claim', namespace: 'default', name: 'renewed' }, 60_000));
  expect([rig.works('expired'), rig.works('new')]).toEqual([false, true]);
  await rig.setClock(0);
  await rig.pass(45_000);
  expect(rig.claims()).toEqual(['renewed']);
  await rig.pass(15_000);
  expect(rig.claims()).toEqual([]);
});

it('gives a pod its whole grace through a correction and the restart after it', async () => {
  const rig = await ClockRig.start(['a']);
  await rig.restartWith(-8 * HOUR_MS);
  rig.agents.a.diesOn = ['SIGKILL'];
  await rig.submit('train', { recovery: { graceSeconds: 60 } });
  await rig.pass(1000);
  await rig.delete('Job', 'train');
  const isKilled = () => rig.orders('stop').some(({ signal }) => signal === 'SIGKILL');
  await rig.setClock(0);
  await rig.restartWith(0);
  await rig.pass(50_000);
  expect(isKilled()).toBe(false);
  await rig.pass(10_000);
  expect(isKilled()).toBe(true);
});

it('counts an outage against a token that a fast clock made', async () => {
  const rig = await ClockRig.start(['a']);
  await rig.restartWith(8 * HOUR_MS);
  await rig.makeToken('brief', 60);
  rig.plane.stop();
  await rig.pass(61_000);
  await rig.restartWith(0);
  expect(rig.works('brief')).toBe(false);
});

it('revives no token when a clock that is in doubt goes back a little', async () => {
  const rig = await ClockRig.start(['a']);
  await rig.makeToken('ended', 3600);
  await rig.restartWith(HOUR_MS + 10_000);
  await rig.restartWith(HOUR_MS - 10_000);
  expect(rig.works('ended')).toBe(false);
});

it('gives no longer a life to a token made while the clock was wrong for an instant', async () => {
  const rig = await ClockRig.start(['a']);
  rig.wallErrorMs = 8 * HOUR_MS;
  await rig.makeToken('brief', 2);
  await rig.setClock(0);
  expect(rig.works('brief')).toBe(false);
});
