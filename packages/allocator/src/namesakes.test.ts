import { describe, expect, it } from 'vitest';
import { manifest, Rig } from '../../../test/support/rigs/rig.mjs';

const SLOW = { recovery: { graceSeconds: 600 } };

/** A deleted job whose pod on host `a` is still saving. */
async function saving(hosts = ['a', 'b'], recovery = {}) {
  const rig = await Rig.start(hosts);
  rig.agents.a.diesOn = ['SIGKILL'];
  await rig.submit('train', { recovery: { ...SLOW.recovery, ...recovery } });
  const [pod] = rig.list('Pod');
  await rig.delete('Job', 'train');
  return { rig, pod };
}

describe("a job of a deleted job's name", () => {
  it('waits for the old pods though it has room, also through a restart, and holds up no other job', async () => {
    const { rig, pod } = await saving(['a', 'b', 'c']);
    await rig.apply(
      ...['train', 'other'].map((name) => manifest('Job', name, { template: { command: ['x'], chips: 8 } })),
    );
    await rig.restartAndReconnect();
    expect(rig.job('other').phase).toBe('Running');
    expect(rig.job('train')).toMatchObject({
      attempt: 0,
      reason: `waiting for 1 pod of an earlier job of this name to end: ${pod.metadata.name} on a`,
    });
    rig.agents.a.end(pod.metadata.uid, 0);
    await rig.pass();
    expect(rig.job('train').phase).toBe('Running');
  });

  it.each([
    ['comes back', (rig) => rig.agents.a.connect()],
    ['is removed', (rig) => rig.delete('Host', 'a')],
  ])('says what to do about a lost host that keeps its pods, and starts when that %s', async (_, settle) => {
    const { rig } = await saving(['a', 'b'], { onDisconnect: 'keep' });
    rig.agents.a.goSilent();
    await rig.submit('train');
    await rig.pass(60_000);
    expect(rig.job('train').reason).toContain('a is lost: bring it back, or once it is off run "muster delete host a"');
    await settle(rig);
    await rig.pass();
    expect(rig.job('train').phase).toBe('Running');
  });

  it('starts once the pod on a lost host is frozen', async () => {
    const { rig } = await saving();
    rig.agents.a.goSilent();
    await rig.submit('train');
    await rig.pass(8000);
    expect(rig.job('train').phase).toBe('Pending');
    await rig.pass(3000);
    expect(rig.job('train').phase).toBe('Running');
  });

  it('waits for a pod that was already stopping at the deletion, though its host is then lost', async () => {
    const rig = await Rig.start(['a', 'b', 'c', 'd']);
    rig.agents.b.diesOn = ['SIGKILL'];
    await rig.submit('train', { replicas: 2, recovery: { ...SLOW.recovery, restart: 'never', onDisconnect: 'keep' } });
    await rig.exit('train', 0, 1);
    await rig.delete('Job', 'train');
    await rig.submit('train');
    rig.agents.b.goSilent();
    await rig.pass(60_000);
    expect(rig.job('train')).toMatchObject({ attempt: 0, reason: expect.stringContaining('b is lost') });
    expect(rig.list('Pod')).toMatchObject([{ status: { phase: 'Abandoned', holdsName: true } }]);
  });

  it('does not wait for a pod that the old job had already replaced', async () => {
    const rig = await Rig.start(['a', 'b']);
    await rig.submit('train');
    rig.agents.a.goSilent();
    await rig.pass(60_000);
    expect(rig.hostsOf('train')).toEqual(['b']);
    await rig.delete('Job', 'train');
    await rig.submit('train');
    expect(rig.job('train').phase).toBe('Running');
  });
});

it("an instance waits for its forerunner's pods, but not for a lost host", async () => {
  const rig = await Rig.start(['a', 'b']);
  rig.agents.a.diesOn = ['SIGKILL'];
  const set = (word) =>
    manifest('InstanceSet', 'chat', {
      instances: 1,
      leaveSeconds: 0,
      ...SLOW,
      template: { command: [word], chips: 8 },
    });
  await rig.apply(set('old'));
  await rig.apply(set('new'));
  await rig.pass(3000);
  const status = () => rig.get('InstanceSet', 'chat').status;
  expect(status().reason).toContain('waiting for 1 pod of an earlier job of this name');
  rig.agents.a.goSilent();
  await rig.pass(60_000);
  expect(status().ready).toBe(1);
});
