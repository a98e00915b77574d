import { Fleet, newChip, newPod, put, resolveSettings, rolesOf, UNTRIED_HOST } from '@muster/fleet';
import { jobManifestSchema } from '@muster/model';
import { describe, expect, it, vi } from 'vitest';
import { Agenda } from './agenda.ts';
import { Batch } from './batch.ts';
import { ContactLog } from './contact-log.ts';
import { runPass } from './pass.ts';
import { runSteps } from './steps.ts';

/** Jobs `x` and `y` each run on their own host, whose one chip has just been reported critical. */
function faultyFleet() {
  const fleet = new Fleet();
  for (const id of ['x', 'y']) {
    const manifest = {
      apiVersion: 'muster.dev/v1',
      kind: 'Job',
      metadata: { name: id },
      spec: { template: { command: ['train'] } },
    };
    const { spec } = jobManifestSchema.parse(manifest);
    const chips = [
      { ...newChip({ model: '910B3', reportedHealth: id === 'x' ? 'Critical' : 'UNKNOWN' }, 0), health: 'Healthy' },
    ];
    const identity = { id, name: id, owner: { kind: 'Job', uid: id }, rank: 0, attempt: 1, chips: [0], demand: {} };
    fleet.apply(
      put('hosts', {
        ...UNTRIED_HOST,
        id: `host-${id}`,
        facts: {},
        conditions: [],
        state: 'Ready',
        judged: false,
        chips,
      }),
    );
    fleet.apply(
      put('jobs', {
        id,
        name: id,
        spec,
        roles: rolesOf(spec),
        phase: 'Running',
        attempt: 1,
        retriesLeft: 3,
        incidentCount: 0,
      }),
    );
    fleet.apply(
      put(
        'pods',
        newPod(identity, { kind: 'rank', role: 'main', runtime: 'process', host: `host-${id}`, state: 'running' }),
      ),
    );
  }
  const world = { fleet, now: 5000, settings: resolveSettings(), random: Math.random, contact: new ContactLog(0) };
  const log = { info: vi.fn(), warn: vi.fn(), error: vi.fn() };
  const run = () => {
    const agenda = new Agenda();
    agenda.add(['x', 'y']);
    const batch = new Batch(fleet, agenda);
    runPass(world, agenda.take(), batch, log, 'Running');
    return batch;
  };
  const stopped = () => [...fleet.pods.values()].filter(({ stop }) => stop).map(({ id }) => id);
  return { fleet, world, log, run, stopped };
}

describe('a pass', () => {
  it('goes from a fresh reading to stopped pods, and does nothing more when repeated', () => {
    const { fleet, log, run, stopped } = faultyFleet();
    run();
    expect([stopped(), log.error.mock.calls]).toEqual([['x', 'y'], []]);
    fleet.settle();
    run();
    expect(fleet.pendingChanges()).toEqual([]);
  });

  it('judges only jobs that are placed and have not ended', () => {
    const { fleet, run, stopped } = faultyFleet();
    fleet.apply(put('jobs', { ...fleet.jobs.get('x'), phase: 'Succeeded' }));
    run();
    expect(stopped()).toEqual(['y']);
  });

  it.each([
    ['judge hosts', 'host-x', (plan) => plan.table === 'hosts' && plan.id === 'host-x'],
    ['detect', 'x', (plan) => plan.table === 'incidents' && plan.row.jobId === 'x'],
    ['stop', 'x', (plan) => plan.table === 'pods' && plan.id === 'x'],
  ])('logs trouble in "%s", spares the other job, and tries that one again', (name, subject, breaks) => {
    const { fleet, log, run, stopped } = faultyFleet();
    const apply = Reflect.get(Batch.prototype, 'apply');
    const broken = vi.spyOn(Batch.prototype, 'apply').mockImplementation(function (plan) {
      if (plan.some(breaks)) throw new Error('broken');
      apply.call(this, plan);
    });
    expect(run().followUps).toContainEqual({ type: 'lookAgain', id: subject, at: 6000 });
    expect(log.error).toHaveBeenCalledExactlyOnceWith(expect.anything(), `${name} failed for ${subject}: broken`);
    expect(stopped()).toEqual(['y']);

    broken.mockRestore();
    run();
    expect([stopped(), fleet.incidentsByJob.count('x')]).toEqual([['x', 'y'], 1]);
  });

  it('is silent when there is nothing to do', () => {
    const { world, log } = faultyFleet();
    const [fleet, agenda] = [new Fleet(), new Agenda()];
    runPass({ ...world, fleet }, agenda.take(), new Batch(fleet, agenda), log, 'Running');
    expect(Object.values(log).flatMap(({ mock }) => mock.calls)).toEqual([]);
  });
});

it('runs each step over all its subjects before the next', () => {
  const calls = [];
  const step = (name) => ({ name, subjects: () => ['x', 'y'], plan: (_, id) => (calls.push(`${name} ${id}`), []) });
  runSteps({ apply() {} }, [step('first'), step('second')]);
  expect(calls).toEqual(['first x', 'first y', 'second x', 'second y']);
});
