import { expect, it } from 'vitest';
import { Rig } from '../../../test/support/rigs/rig.mjs';

/** Returns when each start failed. */
function failStarts(rig: Rig, host: string, hostFault: string | undefined): number[] {
  const agent = rig.agents[host];
  const send = agent.send.bind(agent);
  const times: number[] = [];
  agent.send = (message: { type: string; state?: string }) => {
    if (message.type !== 'pod' || message.state !== 'running') return send(message);
    times.push(Date.now());
    send({ ...message, state: 'ended', ready: false, exit: { cause: 'exited', code: 125, logTail: '', hostFault } });
  };
  return times;
}

it('spends no retry on a host that cannot start the pod, and goes to another', async () => {
  const rig = await Rig.start(['a', 'b']);
  const failures = failStarts(rig, 'a', 'the disk is full');
  await rig.submit('train', { recovery: { retries: 0, failOn: [125] } });
  await rig.pass(1000);
  expect(rig.job('train')).toMatchObject({ phase: 'Running', pods: [{ host: 'b' }] });
  expect(failures).toHaveLength(1);
});

it('returns to the only host ever less often', async () => {
  const rig = await Rig.start(['a']);
  const failures = failStarts(rig, 'a', 'the disk is full');
  await rig.submit('train', { recovery: { retries: 0 } });
  await rig.pass(120_000);
  expect(rig.job('train').phase).toBe('Recovering');
  expect(failures.length).toBeGreaterThan(2);
  failures.slice(1).forEach((at, index) => expect(at - failures[index]!).toBeGreaterThanOrEqual(5000 * 2 ** index));
});

it("charges a start that fails for the pod's own fault", async () => {
  const rig = await Rig.start(['a']);
  failStarts(rig, 'a', undefined);
  await rig.submit('train', { recovery: { retries: 0 } });
  await rig.pass(10_000);
  expect(rig.job('train').phase).toBe('Failed');
});
