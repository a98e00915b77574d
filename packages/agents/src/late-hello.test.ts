import { expect, it, vi } from 'vitest';
import { Rig } from '../../../test/support/rigs/rig.mjs';

it.for(['is open', 'has closed'])('refuses a hello that a later connection overtook, which %s', async (later) => {
  const rig = await Rig.start(['a']);
  const agent = rig.agents.a;
  const givenUp = { send: vi.fn(), close: vi.fn() };
  const session = rig.plane.agents.connect('a', givenUp);
  agent.connect();
  await rig.submit('train');
  if (later === 'has closed') agent.disconnect();

  const chips = { chips: agent.chips, error: null, askedAt: null };
  session.receive({ v: 1, type: 'hello', host: agent.facts, chips, pods: [] });
  await rig.pass();
  expect(givenUp.close).toHaveBeenCalledOnce();
  expect(rig.job('train')).toMatchObject({ phase: 'Running', attempt: 1 });
});
