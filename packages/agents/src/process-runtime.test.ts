import { expect, test } from 'vitest';
import { Rig } from '../../../test/support/rigs/rig.mjs';

test('a quiet heartbeat is answered only ahead of a pod that needs the lease', async () => {
  const rig = await Rig.start(['a']);
  const { a } = rig.agents;
  a.received.length = 0;
  a.send({ type: 'heartbeat', sentAt: 7, quiet: true });
  await rig.submit('kept', { chips: 1, recovery: { onDisconnect: 'keep' } });
  expect(a.received).toMatchObject([{ type: 'orders' }]);

  await rig.submit('leased', { chips: 1, recovery: { onDisconnect: 'stop' } });
  expect(a.received.slice(1)).toMatchObject([{ type: 'ack', sentAt: 7 }, { type: 'orders' }]);
});

test('the hosts of a large gang are all sent one and the same message of peers', async () => {
  const rig = await Rig.start([]);
  const names = Array.from({ length: 64 }, (_, at) => `host-${at}`);
  for (const name of names) await rig.addHost(name);
  await rig.submit('wide', { replicas: 64 });
  const sent = names.flatMap((name) => rig.agents[name].received.filter(({ type }) => type === 'peers'));
  expect(sent).toHaveLength(64);
  expect(new Set(sent).size).toBe(1);
  expect(rig.agents['host-0'].orders('peers')).toEqual([]);
});
