import { execFileSync } from 'node:child_process';
import { describe, expect, it } from 'vitest';
import { Rig } from '../../../test/support/rigs/rig.mjs';

it.each([
  ['an incident', String.raw`(put|remove)\('incidents'`],
  ["a job's phase", String.raw`phase: '(Running|Recovering|Succeeded|Failed)'`],
  ["a job's budget", String.raw`(retriesLeft|refilledAfter|incidentCount): (job|given|incident|Math|0)`],
  ["a job's place in the queue", String.raw`\.\.\.job, [^}]*queued`],
])('only the state machine writes %s', (_, pattern) => {
  const folders = [
    'fleet',
    'health',
    'pools',
    'allocator',
    'rescheduler',
    'autoscaler',
    'engine',
    'agents',
    'kubernetes',
  ];
  const paths = [...folders.map((name) => `packages/${name}/src`), 'packages/api/src/commands', 'apps/coordinator/src'];
  const files = execFileSync('grep', ['-rlE', '--exclude=*.test.ts', '--exclude=*.mjs', pattern, ...paths]);
  expect(String(files)).toBe('packages/rescheduler/src/job-machine.ts\n');
});

describe("one pod's report reads as many pods in a gang of 400 as in a gang of 4", () => {
  /** How many pods the fleet's tables and indexes hand out while `act` is taken in. */
  async function podsRead(rig, act) {
    const { fleet } = rig.plane.engine;
    let read = 0;
    const sources = [fleet.pods, ...Object.values(fleet.gangs), ...Object.values(fleet).filter((each) => each.first)];
    for (const source of sources) {
      const get = source.get.bind(source);
      source.get = (key) => {
        const found = get(key);
        read += [found].flat().filter((row) => row?.owner).length;
        return found;
      };
    }
    act();
    await rig.pass(5);
    return read;
  }

  const running = async () => {};
  const crashed = async (rig, replicas) => {
    await rig.exit('train', replicas - 1, 1);
    await rig.pass(500);
  };
  const stopping = async (rig) => {
    for (const agent of Object.values(rig.agents)) agent.diesOn = [];
    await rig.drill(rig.hostsOf('train')[0], 0);
  };
  const finishing = (rig) => rig.exit('train', 1, 0);
  const ended = (code) => ({ state: 'ended', ready: false, exit: { cause: 'exited', code, logTail: '' } });

  it.each([
    ['that it is no longer ready', running, { ready: false }],
    ['after a crash that is yet to be judged', crashed, { ready: false }],
    ['that it has stopped, while the others stop', stopping, ended(143)],
    ['that it has finished, as another has', finishing, ended(0)],
  ])('%s', async (_, prepare, report) => {
    const counts = [];
    for (const replicas of [4, 400]) {
      const rig = await Rig.start(Array.from({ length: replicas / 4 + 1 }, (_, index) => `h${index}`));
      await rig.submit('train', { replicas, chips: 2, spares: 1, preload: true, recovery: { failOn: [42] } });
      await rig.pass(1500);
      await prepare(rig, replicas);
      const pod = rig.plane.engine.fleet.gangs.all
        .get(rig.get('Job', 'train').metadata.uid)
        .findLast(({ rank }) => rank === 2);
      counts.push(await podsRead(rig, () => rig.agents[pod.host].update(pod.id, report)));
      rig.plane.stop();
    }
    expect(counts[0]).toBeGreaterThan(0);
    expect(counts[1]).toBe(counts[0]);
  });
});
