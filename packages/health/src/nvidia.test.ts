import { UNKNOWN_MODEL } from '@muster/model';
import { expect, it } from 'vitest';
import { MINUTE, startRig } from '../../../test/support/rigs/health-rig.mjs';
import { whyNodeRefuses } from '../../fleet/src/node-rules.ts';
import { externalCause } from './causes.ts';

let events = 0;
async function logged(rig, code: string, severity: number | null) {
  const event = { id: `event ${++events}`, code, severity, vendor: 'ascend', card: 0, chip: 0 };
  rig.agents.a.reportChips({ events: [event] });
  await rig.pass();
}

it.each<[string, number | null, string]>([
  ...[46, 62, 109, 110, 136, 143, 151, 155, 156, 158].map((xid): [string, null, string] => [
    `XID${xid}`,
    null,
    'RestartNPU',
  ]),
  ['XID149', 0, 'NotHandleFault'],
  ['XID149', 2, 'RestartNPU'],
  ['XID154', 1, 'NotHandleFault'],
  ['XID154', 3, 'SeparateNPU'],
])('a minute after %s of severity %s, the GPU is at %s', async (code, severity, level) => {
  const rig = await startRig(['a']);
  await logged(rig, code, severity);
  await rig.pass(MINUTE);
  expect(rig.chip('a').level).toBe(level);
});

it('keeps a fatal Xid through any number of harmless ones of its number', async () => {
  const rig = await startRig(['a']);
  await logged(rig, 'XID145', 2);
  for (let count = 0; count < 15; count++) await logged(rig, 'XID145', 0);
  await rig.pass(MINUTE);
  expect(rig.chip('a').level).toBe('RestartNPU');
});

it("lets an operator's rule win over an Xid's text", async () => {
  const rig = await startRig(['a'], { codes: { XID149: 'NotHandleFault' } });
  await logged(rig, 'XID149', 2);
  expect(rig.chip('a').health).toBe('Healthy');
});

it.each([
  ['HW_SLOWDOWN', 'SubHealthFault'],
  ['MIG_ENABLED', 'PreSeparateNPU'],
  ['FABRIC_MANAGER_DOWN', 'PreSeparateNPU'],
  ['GPU_UNREADABLE', 'PreSeparateNPU'],
  ['GPU_NEEDS_RESET', 'RestartNPU'],
])('holds a GPU with %s at %s until it reads well', async (code, level) => {
  const rig = await startRig(['a']);
  await rig.raise('a', 0, code);
  expect(rig.chip('a')).toMatchObject({ level, reason: expect.stringMatching(/\(.+\)/) });
  await rig.setChip('a', 0, { reportedHealth: 'OK', codes: undefined });
  expect(rig.chip('a').level).toBe('NotHandleFault');
});

it('knows a GPU by its number while its agent cannot tell its UUID or its model', async () => {
  const rig = await startRig(['a']);
  const before = rig.host('a').chips.length;
  await rig.setChip('a', 0, { uuid: 'GPU-0', model: 'L4' });
  await rig.setChip('a', 0, { uuid: undefined, model: UNKNOWN_MODEL, reportedHealth: 'UNKNOWN' });
  expect(rig.host('a').chips).toHaveLength(before);
  expect(rig.chip('a')).toMatchObject({ uuid: 'GPU-0', model: 'L4', reason: 'reports UNKNOWN' });
});

it('does not count an old fault again, however many others are reported beside it', async () => {
  const rig = await startRig(['a']);
  const fatal = { id: 'old', code: 'XID119', severity: null, vendor: 'ascend', card: 0, chip: 0 };
  for (let count = 0; count < 140; count++) {
    rig.agents.a.reportChips({ events: [fatal, { ...fatal, id: `new ${count}`, code: 'XID31', card: 1 }] });
    await rig.pass();
  }
  expect(rig.chip('a').faults.filter(({ code }) => code === 'XID119')).toHaveLength(1);
});

it.each([
  ['MIG_ENABLED', 'mixed', false, false],
  ['MIG_ENABLED', 'none', true, false],
  ['GPU_UNREADABLE', 'mixed', true, true],
])(
  'on a node with %s and the MIG strategy %s, pods are kept away: %s; a crash is excused: %s',
  async (code, strategy, refuses, excuses) => {
    const rig = await startRig(['a']);
    await rig.raise('a', 0, code);
    const node = { picksChips: true, taints: [], labels: { 'nvidia.com/mig.strategy': strategy } };
    const host = { ...rig.plane.engine.fleet.hosts.get('a'), node };
    expect(whyNodeRefuses(host, node, { chips: 1 }) !== null).toBe(refuses);
    const fleet = { hosts: new Map([['a', host]]), pods: new Map() };
    expect(externalCause(fleet, { podId: 'p', host: 'a', chips: [1], crashed: true }) !== undefined).toBe(excuses);
  },
);
