import { cordon } from '@muster/api';
import { cordonRequestSchema, parse } from '@muster/model';
import { describe, expect, it } from 'vitest';
import { manifest, Rig } from '../../../test/support/rigs/rig.mjs';

const set = (spec = {}, template = {}) =>
  manifest('InstanceSet', 'llm', { instances: 3, template: { command: ['v1'], chips: 1, ...template }, ...spec });
const statusOf = (rig) => rig.get('InstanceSet', 'llm').status;
const ordersOf = (rig, part) => Object.values(rig.agents).flatMap((agent) => agent.orders(part));

/** The fewest instances that were ready after any commit from now on. */
function watchLowest(rig) {
  const lowest = { ready: Infinity };
  rig.plane.engine.onCommit(() => (lowest.ready = Math.min(lowest.ready, statusOf(rig).ready)));
  return lowest;
}

describe('an instance set', () => {
  it('runs a gang for each instance, gives rank 0 its own command, and lists the leaders', async () => {
    const rig = await Rig.start(['a']);
    const leader = { command: ['lead'], readiness: { http: {} } };
    await rig.apply(set({ service: 'chat', role: 'decode', instances: 2, replicas: 2, leader }));
    const started = ordersOf(rig, 'start').map(({ identity, command, readiness, env }) =>
      [identity.owner.name, command[0], Boolean(readiness), env.INSTANCE_ROLE, env.INSTANCE_INDEX].join(' '),
    );
    expect(started.sort()).toEqual([
      'chat-decode-0 lead true decode 0',
      'chat-decode-0 v1 false decode 0',
      'chat-decode-1 lead true decode 1',
      'chat-decode-1 v1 false decode 1',
    ]);
    expect(statusOf(rig).endpoints).toMatchObject(
      [0, 1].map((index) => ({ index, address: 'a.test', port: rig.job(`chat-decode-${index}`).pods[0].port })),
    );
  });

  it('recovers one instance alone, and lists none whose pod is not ready', async () => {
    const rig = await Rig.start(['a']);
    await rig.apply(set({ replicas: 2 }));
    rig.agents.a.becomesReady = false;
    await rig.drill('a', rig.job('llm-server-1').pods[1].chips[0]);
    expect([0, 1, 2].map((index) => rig.job(`llm-server-${index}`).attempt)).toEqual([1, 2, 1]);
    rig.agents.a.update(rig.get('Pod', rig.job('llm-server-2').pods[1].name).metadata.uid, { ready: false });
    await rig.pass();
    expect(statusOf(rig).endpoints.map(({ index }) => index)).toEqual([0]);
  });

  it('takes an instance out of the endpoints before it stops it, even across a restart', async () => {
    const rig = await Rig.start(['a']);
    await rig.apply(set({ leaveSeconds: 5 }));
    await rig.apply(set({ leaveSeconds: 5, instances: 2 }));
    expect(statusOf(rig)).toMatchObject({
      endpoints: [{ index: 0 }, { index: 1 }],
      instances: [{}, {}, { phase: 'Leaving' }],
    });
    rig.restart();
    rig.agents.a.connect();
    await rig.pass(4800);
    expect(ordersOf(rig, 'stop')).toEqual([]);
    await rig.pass(300);
    expect(ordersOf(rig, 'stop')).toMatchObject([{ signal: 'SIGTERM' }]);

    await rig.delete('InstanceSet', 'llm');
    expect(ordersOf(rig, 'stop')).toHaveLength(1);
    await rig.pass(5100);
    expect([rig.list('Job'), rig.list('Pod')]).toEqual([[], []]);
  });

  it.each([
    [1, 3],
    ['50%', 2],
  ])('rolls to a new template with at most %s unavailable', async (maxUnavailable, ready) => {
    const rig = await Rig.start({ a: { chips: 4 } });
    await rig.apply(set({ instances: 4, maxUnavailable }));
    const lowest = watchLowest(rig);
    await rig.apply(set({ instances: 4, maxUnavailable }, { command: ['v2'] }));
    await rig.pass(10_000);
    expect(statusOf(rig)).toMatchObject({ ready: 4, updated: 4 });
    expect(lowest.ready).toBe(ready);
  });

  it('stalls on a template that never becomes ready, and rolls back', async () => {
    const rig = await Rig.start(['a']);
    await rig.apply(set());
    rig.agents.a.becomesReady = false;
    await rig.apply(set({}, { command: ['v2'] }));
    await rig.pass(60_000);
    expect(statusOf(rig)).toMatchObject({
      ready: 2,
      updated: 1,
      reason: expect.stringContaining('llm-server-2 is Pending'),
    });
    rig.agents.a.becomesReady = true;
    await rig.apply(set());
    await rig.pass();
    expect(statusOf(rig)).toMatchObject({ ready: 3, updated: 3 });
  });

  it('passes on a change of priority without a restart', async () => {
    const rig = await Rig.start(['a']);
    await rig.apply(set());
    await rig.apply(set({ priority: 5 }));
    await rig.pass(5000);
    expect(rig.list('Job').map(({ spec }) => spec.priority)).toEqual([5, 5, 5]);
    expect(ordersOf(rig, 'stop')).toEqual([]);
  });

  it('is drained within maxUnavailable', async () => {
    const rig = await Rig.start(['a']);
    await rig.apply(set());
    await rig.addHost('b');
    const lowest = watchLowest(rig);
    await rig.request(cordon(parse(cordonRequestSchema, { hosts: ['a'], drain: true })));
    expect(ordersOf(rig, 'stop')).toEqual([]);
    await rig.pass(10_000);
    expect(statusOf(rig).endpoints.map(({ address }) => address)).toEqual(['b.test', 'b.test', 'b.test']);
    expect(lowest.ready).toBe(2);
  });

  it.each([0, 1])('replaces an instance whose rank exits %i for good, more slowly each time', async (code) => {
    const rig = await Rig.start(['a']);
    await rig.apply(set({ instances: 1, replicas: 2, recovery: { restart: 'never' } }));
    for (const pauseMs of [1000, 2000, 4000]) {
      await rig.exit('llm-server-0', 1, code);
      await rig.pass(pauseMs - 100);
      expect(statusOf(rig).reason).toContain(`exited with code ${code}`);
      await rig.pass(200);
      expect(statusOf(rig).ready).toBe(1);
    }
  });

  it('never takes over a job, nor lets one of its own be edited', async () => {
    const rig = await Rig.start(['a']);
    await rig.submit('llm-server-1', { chips: 0 });
    await rig.apply(set());
    expect(statusOf(rig)).toMatchObject({ ready: 2, reason: 'another job is named llm-server-1' });
    await expect(rig.submit('llm-server-0')).rejects.toThrow('instance set llm; edit that');
    const twin = manifest('InstanceSet', 'twin', { service: 'llm', template: { command: ['v1'] } });
    await expect(rig.apply(twin)).rejects.toThrow('as instance set llm does');
    await rig.delete('Job', 'llm-server-1');
    await rig.pass(1100);
    expect(statusOf(rig).ready).toBe(3);
  });
});
