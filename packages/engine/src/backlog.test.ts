import { expect, test } from 'vitest';
import { IDS_AT_ONCE } from './backlog.ts';
import { manifest, Rig } from '../../../test/support/rigs/rig.mjs';

test('a restart with more records than one pass takes still meets the deadline of every one', async () => {
  const rig = await Rig.start([]);
  const spec = { pool: 'absent', replicas: 1, expireTime: new Date(Date.now() + 5000).toISOString() };
  await rig.apply(...Array.from({ length: IDS_AT_ONCE + 1 }, (_, at) => manifest('Claim', `claim-${at}`, spec)));
  rig.restart();
  await rig.pass(4000);
  expect(rig.plane.engine.fleet.claims.size).toBe(IDS_AT_ONCE + 1);
  await rig.pass(1100);
  expect(rig.plane.engine.fleet.claims.size).toBe(0);
});
