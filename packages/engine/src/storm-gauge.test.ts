import { applyManifests } from '@muster/api';
import { hostUpdated } from '@muster/health';
import { expect, test } from 'vitest';
import { job, Rig } from '../../../test/support/rigs/rig.mjs';

function report(rig: Rig, times: number) {
  for (let at = 0; at < times; at++) rig.plane.engine.report(`${at}`, hostUpdated('a', { ssh: `${Math.random()}` }));
}

async function commitsWithin(rig: Rig, ms: number, act: () => void) {
  const before = rig.store.commits.length;
  for (let elapsed = 0; elapsed < ms; elapsed++) {
    act();
    await rig.pass(1);
  }
  return rig.store.commits.length - before;
}

test('a storm of reports shares few commits, and a report after it waits for none', async () => {
  const rig = await Rig.start(['a']);
  await commitsWithin(rig, 50, () => report(rig, 10));
  expect(await commitsWithin(rig, 100, () => report(rig, 10))).toBeOneOf([9, 10, 11]);
  await rig.pass(300);
  expect(await commitsWithin(rig, 1, () => report(rig, 10))).toBe(1);
});

test('a request does not wait for a storm', async () => {
  const rig = await Rig.start(['a']);
  await commitsWithin(rig, 50, () => report(rig, 10));
  await rig.pass(10);
  report(rig, 100);
  expect(await commitsWithin(rig, 1, () => {})).toBe(0);
  expect(await commitsWithin(rig, 1, () => void rig.plane.engine.request(applyManifests([job('train')])))).toBe(1);
});
