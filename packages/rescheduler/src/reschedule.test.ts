import { Fleet, newChip, newPod, put, resolveSettings, UNTRIED_HOST } from '@muster/fleet';
import { jobManifestSchema } from '@muster/model';
import { describe, expect, it, vi } from 'vitest';
import { RESCHEDULE_STEPS, runSteps } from './index.ts';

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
    const chips = [{ ...newChip({ model: '910B3', reportedHealth: 'Critical' }, 0), health: 'Healthy' }];
    const identity = { id, name: id, owner: { uid: id }, rank: 0, attempt: 1, chips: [0], demand: {} };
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
    fleet.apply(put('jobs', { id, name: id, spec, phase: 'Running', attempt: 1, retriesLeft: 3, incidentCount: 0 }));
    fleet.apply(put('pods', newPod(identity, { host: `host-${id}`, state: 'running' })));
  }
  const pass = {
    world: { fleet, now: 5000, settings: resolveSettings(), random: Math.random, contact: { connectedAt: () => 0 } },
    ids: ['x', 'y'],
    log: { info: vi.fn(), warn: vi.fn(), error: vi.fn() },
    lookAgain: [],
    apply(plan) {
      for (const action of plan) {
        if (action.type === 'write') fleet.apply(action);
        else if (action.type === 'lookAgain') pass.lookAgain.push(action);
      }
    },
  };
  const stopped = () => [...fleet.pods.values()].filter(({ stop }) => stop).map(({ id }) => id);
  return { fleet, pass, stopped };
}

/** The real steps, with one of them throwing for job `x` or its host. */
function breaking(name) {
  return RESCHEDULE_STEPS.map((step) => ({
    ...step,
    plan(world, subject) {
      if (step.name === name && subject.endsWith('x')) throw new Error('broken');
      return step.plan(world, subject);
    },
  }));
}

describe('a rescheduling pass', () => {
  it('runs each step over all its subjects before the next, in a fixed order', () => {
    const { pass } = faultyFleet();
    const calls = [];
    const recording = RESCHEDULE_STEPS.map((step) => ({
      ...step,
      plan: (world, subject) => (calls.push(step.name), step.plan(world, subject)),
    }));
    runSteps(pass, recording);
    const order = [
      'classify hosts',
      'sync incidents',
      'sync budgets',
      'sync history',
      'escalate',
      'detect',
      'restart',
      'record removals',
    ];
    expect(calls).toEqual(order.flatMap((name) => [name, name]));
  });

  it('goes from a fresh reading to stopped pods in one pass, and does nothing more when repeated', () => {
    const { fleet, pass, stopped } = faultyFleet();
    expect(runSteps(pass, RESCHEDULE_STEPS)).toEqual([]);
    expect(stopped()).toEqual(['x', 'y']);
    fleet.settle();
    runSteps(pass, RESCHEDULE_STEPS);
    expect(fleet.pendingChanges()).toEqual([]);
  });

  it('judges only jobs that are placed and have not ended', () => {
    const { fleet, pass, stopped } = faultyFleet();
    fleet.apply(put('jobs', { ...fleet.jobs.get('x'), phase: 'Succeeded' }));
    runSteps(pass, RESCHEDULE_STEPS);
    expect(stopped()).toEqual(['y']);
  });

  it.each(['fleet', 'settings'])('aborts with nothing changed when it has no %s', (input) => {
    const { fleet, pass } = faultyFleet();
    fleet.settle();
    const errors = runSteps({ ...pass, world: { ...pass.world, [input]: undefined } }, RESCHEDULE_STEPS);
    expect(errors).toMatchObject([{ message: expect.stringMatching(/^invalid argument/) }]);
    expect(fleet.pendingChanges()).toEqual([]);
  });

  it.each([
    ['classify hosts', 'error', ['y']],
    ['sync incidents', 'error', ['x', 'y']],
    ['sync budgets', 'error', ['x', 'y']],
    ['sync history', 'error', ['x', 'y']],
    ['escalate', 'warn', ['x', 'y']],
    ['detect', 'warn', ['y']],
  ])('logs trouble in "%s" as %s and goes on without failing', (name, level, expected) => {
    const { pass, stopped } = faultyFleet();
    expect(runSteps(pass, breaking(name))).toEqual([]);
    expect(pass.log[level]).toHaveBeenCalledExactlyOnceWith(
      expect.anything(),
      expect.stringContaining(`${name} failed`),
    );
    expect(stopped()).toEqual(expected);
  });

  it('fails when a restart does, spares the other jobs, and tries that one again', () => {
    const { fleet, pass, stopped } = faultyFleet();
    expect(runSteps(pass, breaking('restart'))).toMatchObject([{ message: 'restart failed for x: broken' }]);
    expect([stopped(), pass.log.error.mock.calls.length]).toEqual([['y'], 1]);
    expect(pass.lookAgain).toEqual([{ type: 'lookAgain', id: 'x', at: 6000 }]);

    expect(runSteps(pass, RESCHEDULE_STEPS)).toEqual([]);
    expect([stopped(), fleet.incidentsByJob.get('x').length]).toEqual([['x', 'y'], 1]);
  });

  it('is silent when there is nothing to do', () => {
    const { pass } = faultyFleet();
    expect(runSteps({ ...pass, world: { ...pass.world, fleet: new Fleet() } }, RESCHEDULE_STEPS)).toEqual([]);
    expect(Object.values(pass.log).flatMap(({ mock }) => mock.calls)).toEqual([]);
  });
});

it('looks at the ids as they are now when a pass is run again', () => {
  const { pass, stopped } = faultyFleet();
  pass.ids = ['x'];
  runSteps(pass, RESCHEDULE_STEPS);
  pass.ids.push('y');
  runSteps(pass, RESCHEDULE_STEPS);
  expect(stopped()).toEqual(['x', 'y']);
});
