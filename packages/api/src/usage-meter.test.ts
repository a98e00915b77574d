import { expect, it } from 'vitest';
import { manifest, Rig } from '../../../test/support/rigs/rig.mjs';
import { UsageMeter } from './usage-meter.ts';

it('puts each chip-second in its account, and keeps what could not be stored', async () => {
  const rig = await Rig.start(['a', 'b']);
  const meter = new UsageMeter(rig.plane.engine.fleet, Date.now());
  rig.plane.engine.onCommit(({ changes }) => meter.follow(changes, Date.now()));
  await rig.submit('train', { replicas: 2, chips: 7 });
  await rig.submit('queued', { chips: 4 });
  const capacity = { bufferMin: 1, bufferMax: 1, poolMin: 0, poolMax: 1 };
  await rig.apply(manifest('Pool', 'warm', { template: { command: ['serve'], chips: 0.5 }, capacity }));
  await rig.pass(100_000);
  expect(() =>
    meter.collect(Date.now(), () => {
      throw new Error('full');
    }),
  ).toThrow('full');
  await rig.delete('Job', 'queued');
  await rig.delete('Pool', 'warm');
  for (const chip of [0, 1]) await rig.drill('a', chip);
  await rig.pass(50_000);

  const seconds = {};
  meter.collect(Date.now(), (amounts) => {
    for (const { use, cause, chipMs } of amounts) seconds[`${use} ${cause}`.trim()] = Math.round(chipMs / 10_000) * 10;
  });
  expect(seconds).toEqual({
    capacity: 2400,
    starting: 0,
    running: 1400,
    waiting: 400,
    standby: 50,
    'lost CardUnhealthy': 700,
    'unavailable unhealthy': 100,
  });
});
