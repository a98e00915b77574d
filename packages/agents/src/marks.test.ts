import { adopt, confirm, unconfirmedOf } from '@muster/api';
import { expect, it } from 'vitest';
import { Rig } from '../../../test/support/rigs/rig.mjs';

/** Has the agent keep its marks, and show the latest. */
function keepMarks(rig, name) {
  const agent = rig.agents[name];
  const send = agent.send.bind(agent);
  const latest = () => agent.forged ?? agent.received.findLast(({ type }) => type === 'mark')?.mark ?? null;
  agent.send = (message) => send(message.type === 'hello' ? { ...message, mark: latest() } : message);
  return latest;
}

async function start() {
  const rig = await Rig.start(['a', 'b']);
  const [markOfA] = ['a', 'b'].map((name) => keepMarks(rig, name));
  await rig.restartAndReconnect();
  await rig.submit('waits', { hostSelector: { rack: 'none' } });
  const isHeld = () => rig.job('waits').reason.includes('held');
  /** Returns how to put the store back. */
  const snapshot = () => {
    const { length } = rig.store.commits;
    const { revision, committedAt } = rig.store.load();
    return () => {
      const commits = rig.store.commits.slice(0, length);
      rig.store = new rig.store.constructor();
      for (const changes of commits) rig.store.commit(revision, changes, [], committedAt);
    };
  };
  return { rig, markOfA, isHeld, snapshot };
}

it('raises no alarm over restarts, however old the mark', async () => {
  const { rig, markOfA, isHeld } = await start();
  rig.agents.a.forged = markOfA();
  for (let restarts = 0; restarts < 210; restarts++) await rig.restartAndReconnect();
  expect(isHeld()).toBe(false);
});

it.each([false, true])('holds work once for a lost mark, be it of a later run (%s) or replayed', async (restarts) => {
  const { rig, markOfA, isHeld, snapshot } = await start();
  const putBack = snapshot();
  if (restarts) await rig.restartAndReconnect();
  await rig.submit('lost', { chips: 1 });
  await rig.pass(10_000);
  rig.agents.a.forged = markOfA();
  putBack();
  rig.restart();
  for (let at = 0; at < 30; at++) await rig.submit(`filler-${at}`, { chips: 1 });
  expect(rig.plane.engine.revision).toBeGreaterThan(Number.parseInt(markOfA()));

  await rig.restartAndReconnect();
  expect([isHeld(), rig.job('filler-0').pods]).toEqual([true, []]);
  await rig.request(adopt({ all: true }));
  await rig.request(confirm(unconfirmedOf(rig.plane.engine.fleet)));
  await rig.restartAndReconnect();
  expect([isHeld(), rig.host('a').schedulable]).toEqual([false, true]);
});

it('holds nothing for a mark that was made up', async () => {
  const { rig, markOfA, isHeld } = await start();
  for (const forged of [`9${markOfA()}`, '', '1 2 3 4 5']) {
    rig.agents.a.forged = forged;
    await rig.restartAndReconnect();
    expect([isHeld(), rig.host('a').schedulable]).toEqual([false, true]);
  }
});

it('leaves an agent its evidence until the hold is stored', async () => {
  const { rig, isHeld, snapshot } = await start();
  const putBack = snapshot();
  await rig.submit('lost', { chips: 1 });
  await rig.pass(10_000);
  putBack();
  rig.store.failing = true;
  await rig.restartAndReconnect();
  await rig.pass(10_000);
  rig.store.failing = false;
  await rig.restartAndReconnect();
  expect(isHeld()).toBe(true);
});
