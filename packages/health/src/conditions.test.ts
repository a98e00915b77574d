import { releaseHosts } from '@muster/api';
import { parse, releaseRequestSchema } from '@muster/model';
import { expect, it } from 'vitest';
import { startRig } from '../../../test/support/rigs/health-rig.mjs';

const ADAPTER = { name: 'kernel/adapter-failed', severity: 'Degraded', message: 'dead', releaseId: 'boot/7' };
const SCRIPT = { name: 'check nfs', severity: 'Note', message: 'slow' };

async function startWithFault() {
  const rig = await startRig(['a', 'b']);
  const report = async (...conditions) => {
    rig.agents.a.send({ type: 'conditions', conditions });
    await rig.pass(100);
  };
  const told = () => rig.agents.a.received.splice(0).filter(({ type }) => type === 'releaseConditions');
  await report(ADAPTER, SCRIPT);
  return { rig, report, told, conditions: () => rig.plane.engine.fleet.hosts.get('a').conditions };
}

it('releases a lasting condition at once, and tells the agent on each connection until it has forgotten', async () => {
  const { rig, report, told, conditions } = await startWithFault();
  expect(await rig.request(releaseHosts(parse(releaseRequestSchema, { all: true })))).toEqual({ hosts: ['a'] });
  await report(ADAPTER, SCRIPT);
  expect([conditions(), told()]).toMatchObject([[SCRIPT], [{ releaseIds: ['boot/7'] }]]);

  await rig.restartAndReconnect();
  await rig.pass(100);
  expect(told()).toMatchObject([{ releaseIds: ['boot/7'] }]);
  await report(SCRIPT);
  await rig.restartAndReconnect();
  await rig.pass(100);
  expect(told()).toEqual([]);
});

it('keeps a condition when only a chip is released, and takes a new occurrence after a release', async () => {
  const { rig, report, conditions } = await startWithFault();
  await rig.release('a', 0);
  expect(conditions()).toEqual([ADAPTER, SCRIPT]);
  await rig.release('a');
  await report({ ...ADAPTER, releaseId: 'boot/9' });
  expect(conditions()).toMatchObject([{ releaseId: 'boot/9' }]);
});
