// What the simulation once found wrong with pools, cut down to the smallest case.
import { expect, it } from 'vitest';
import { manifest, Rig } from '../../../test/support/rigs/rig.mjs';

function pool(size, spec = {}) {
  return manifest('Pool', 'warm', {
    template: { command: ['serve'], chips: 1 },
    capacity: { bufferMin: size, bufferMax: size, poolMin: 0, poolMax: size },
    scaleStrategy: { maxUnavailable: '100%' },
    ...spec,
  });
}

it('takes back the pods of a claim that leaves its pool', async () => {
  const rig = await Rig.start(['a']);
  await rig.apply(pool(1, { recycle: 'Noop' }), manifest('Claim', 'mine', { pool: 'warm' }));
  expect(rig.get('Pool', 'warm').status).toMatchObject({ allocated: 1, available: 0 });

  await rig.apply(manifest('Claim', 'mine', { pool: '' }));
  expect(rig.get('Claim', 'mine').status.pods).toEqual([]);
  expect(rig.get('Pool', 'warm').status).toMatchObject({ allocated: 0, available: 1 });
});

it('backs off further and further from pods that crash out of step', async () => {
  const rig = await Rig.start(['a']);
  const agent = rig.agents.a;
  await rig.apply(pool(4));
  const startsIn = async (seconds) => {
    const before = agent.orders('start').length;
    for (let elapsed = 0; elapsed < seconds; elapsed += 1.5) {
      const [oldest] = agent.pods.keys();
      if (oldest) agent.end(oldest, 1);
      await rig.pass(1500);
    }
    return agent.orders('start').length - before;
  };

  await startsIn(120);
  expect(await startsIn(60)).toBeLessThanOrEqual(8);
});

it('does not hold a crash of the old template against the corrected one', async () => {
  const rig = await Rig.start(['a']);
  await rig.apply(pool(1), manifest('Claim', 'mine', { pool: 'warm' }));
  await rig.apply(pool(1, { template: { command: ['corrected'], chips: 1 } }));
  const [held] = rig.agents.a.pods.keys();
  rig.agents.a.end(held, 1);
  await rig.pass();

  expect(rig.get('Pool', 'warm').status.lastFailure).toBeNull();
  expect(rig.get('Claim', 'mine').status.phase).toBe('Ready');
});

it('starts only what a claim needs while the idle pods are out of reach', async () => {
  const rig = await Rig.start(['a']);
  await rig.apply(pool(4, { capacity: { bufferMin: 4, bufferMax: 4, poolMin: 0, poolMax: 20 } }));
  await rig.addHost('b');
  rig.agents.a.disconnect();
  await rig.apply(manifest('Claim', 'mine', { pool: 'warm' }));

  expect(rig.get('Claim', 'mine').status.phase).toBe('Ready');
  expect(rig.agents.b.orders('start')).toHaveLength(1);
  expect(rig.agents.b.orders('stop')).toEqual([]);
});
