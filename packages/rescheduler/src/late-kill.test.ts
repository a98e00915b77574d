import { expect, it } from 'vitest';
import { Rig } from '../../../test/support/rigs/rig.mjs';

it('spends no retry on a crash that follows the late end of an abandoned peer', async () => {
  const rig = await Rig.start(['a', 'b', 'c']);
  await rig.submit('train', { replicas: 2, recovery: { restart: 'pod', mode: 'force' } });
  const stuck = rig.agents[rig.hostsOf('train')[1]];
  const [id] = stuck.pods.keys();
  stuck.diesOn = [];
  await rig.drill(stuck.name, 0);
  await rig.pass(60_000);
  expect(rig.job('train')).toMatchObject({ phase: 'Running', attempt: 2 });

  stuck.end(id, 137);
  await rig.pass(100);
  await rig.exit('train', 0, 1);
  await rig.pass(10_000);
  expect(rig.job('train')).toMatchObject({ phase: 'Running', attempt: 3, retriesLeft: 3 });
});
