import { put } from '@muster/fleet';
import type { AgentHome } from '@muster/model';
import { expect, it, vi } from 'vitest';
import { Rig } from '../../../test/support/rigs/rig.mjs';

const HOME: AgentHome = {
  hardware: ['aa', 'ab'],
  firmwareUuid: 'u',
  bootId: '1',
  pidNamespace: 'p',
  folderId: 'f',
  path: '/data',
};
const OTHER_MACHINE = { hardware: ['bb'], firmwareUuid: 'v', bootId: '2' };

/** Says hello from a home that differs so, and returns why that was refused, if it was. */
function greet(rig: Rig, changes: Partial<AgentHome>, pods: unknown[] = []): string | undefined {
  const { facts, chips } = rig.agents.a;
  const close = vi.fn<(reason: string) => void>();
  const hello = { host: facts, home: { ...HOME, ...changes }, chips: { chips, error: null, askedAt: null }, pods };
  rig.plane.agents.connect('a', { send() {}, close }).receive({ v: 1, type: 'hello', ...hello });
  return close.mock.calls[0]?.[0];
}

async function start({ withJob = true } = {}): Promise<Rig> {
  const rig = await Rig.start(['a']);
  const agent = rig.agents.a;
  const send = agent.send.bind(agent);
  agent.send = (message: { type: string }) => send(message.type === 'hello' ? { ...message, home: HOME } : message);
  agent.connect();
  await (withJob ? rig.submit('train') : rig.pass());
  return rig;
}

const hostOf = (rig: Rig) => rig.plane.engine.fleet.hosts.get('a');

// Whether it is let in while the first agent is heard, is briefly silent, and is lost with a pod.
it.for<[string, Partial<AgentHome>, boolean[]]>([
  ['a restart', {}, [true, true, true]],
  ['a renamed folder', { path: '/moved' }, [true, true, true]],
  ['a reboot', { bootId: '2' }, [false, true, true]],
  [
    'a reboot with a card added',
    { bootId: '2', hardware: ['bb', 'aa', 'ab'], firmwareUuid: undefined },
    [false, true, true],
  ],
  ['a reboot with a card replaced', { bootId: '2', hardware: ['bb', 'aa'] }, [false, true, true]],
  ['an image with the same cards and another UUID', { bootId: '2', firmwareUuid: 'v' }, [false, false, false]],
  [
    'an image that shares one address',
    { bootId: '2', hardware: ['bb', 'aa'], firmwareUuid: undefined },
    [false, false, false],
  ],
  [
    'a reboot at the same address, on unknown hardware',
    { bootId: '2', hardware: [], firmwareUuid: undefined },
    [false, true, true],
  ],
  ['a folder moved to another disk', { folderId: 'g' }, [false, false, true]],
  ['a copy beside its original', { folderId: 'g', copyOf: '/data' }, [false, false, false]],
  ['a copy in a container', { folderId: 'g', pidNamespace: 'q' }, [false, false, false]],
  ['a disk image', OTHER_MACHINE, [false, false, false]],
  ["an image of the machine's memory", { hardware: ['bb'] }, [false, false, false]],
])('judges %s', async ([, changes, expected]) => {
  const admitted = [];
  for (const silentMs of [0, 4000, 20_000]) {
    const rig = await start();
    rig.agents.a.goSilent();
    await rig.pass(silentMs);
    admitted.push(greet(rig, changes) === undefined);
  }
  expect(admitted).toEqual(expected);
});

it('leaves the first agent alone, and remembers it through a restart of the coordinator', async () => {
  const rig = await start();
  greet(rig, OTHER_MACHINE);
  await rig.pass();
  expect(hostOf(rig)).toMatchObject({ connected: true, refusedCopy: { from: 'a.test:/data' } });
  rig.restart();
  expect(greet(rig, OTHER_MACHINE)).toContain('may yet return');
  await rig.pass();
  expect(rig.job('train')).toMatchObject({ phase: 'Running', attempt: 1 });
});

it('lets another machine have a lost host that has no pods', async () => {
  const rig = await start({ withJob: false });
  rig.agents.a.disconnect();
  expect(greet(rig, OTHER_MACHINE)).toContain('may yet return');
  await rig.pass(20_000);
  expect(greet(rig, OTHER_MACHINE)).toBeUndefined();
  await rig.pass();
  expect(hostOf(rig)?.refusedCopy).toBeUndefined();
  expect(greet(rig, {})).toContain('is connected');
});

it.for<[string[] | null, boolean]>([
  [null, false],
  [[], false],
  [['a'], true],
])('lets another machine have a lost witness of a term released by %j: %s', async ([releasedBy, isAdmitted]) => {
  const rig = await start({ withJob: false });
  await rig.addHost('b');
  for (const name of ['a', 'b']) rig.agents[name].disconnect();
  await rig.pass(20_000);
  const { fleet } = rig.plane.engine;
  const terms = [{ id: 't', witnesses: ['a'], unreachable: [], releasedBy }];
  fleet.apply(put('hosts', { ...fleet.hosts.get('b'), terms }));
  expect(greet(rig, OTHER_MACHINE) ?? 'admitted').toContain(isAdmitted ? 'admitted' : 'may still vouch');
});

it('starts no replacement beside a pod whose deleted host has joined again', async () => {
  const rig = await start();
  await rig.addHost('b');
  rig.agents.a.diesOn = [];
  await rig.delete('Host', 'a');
  await rig.addHost('a');
  expect(rig.agents.b.orders('start')).toEqual([]);
  for (const id of rig.agents.a.pods.keys()) rig.agents.a.end(id, 137);
  await rig.pass();
  expect(rig.job('train')).toMatchObject({ phase: 'Running', attempt: 2 });
});

it('does not order again a pod that an agent which lost its records may have run', async () => {
  const rig = await start({ withJob: false });
  rig.agents.a.goSilent();
  await rig.submit('train', { recovery: { retries: 0 } });
  greet(rig, { lossId: 'x' });
  await rig.pass();
  expect(rig.job('train')).toMatchObject({ phase: 'Recovering', attempt: 2 });
  expect(hostOf(rig)?.podsLostAt).toBeDefined();
});
