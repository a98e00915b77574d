import { planRestore } from '@muster/engine';
import { expect, it } from 'vitest';
import { Rig } from '../../../test/support/rigs/rig.mjs';

it("gives a spare the rank that a backup promised it only once the job's hosts agree", async () => {
  const rig = await Rig.start(['a', 'b']);
  await rig.submit('train', { spares: 1, recovery: { mode: 'force' } });
  const [faulty] = rig.hostsOf('train');
  const spare = rig.agents[faulty === 'a' ? 'b' : 'a'];
  spare.goSilent();
  await rig.drill(faulty, 0);
  rig.restart();
  await rig.request(({ fleet }) => ({ plan: planRestore(fleet), reply() {} }));

  spare.connect();
  await rig.pass();
  expect(spare.orders('assign')).toEqual([]);
  rig.agents[faulty].connect();
  await rig.pass(1000);
  expect([spare.orders('assign').length, rig.job('train').phase]).toEqual([1, 'Running']);
});
