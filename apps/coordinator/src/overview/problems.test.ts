import { hostUpdated } from '@muster/health';
import { UNSEEN_CHIPS } from '@muster/model';
import { expect, it } from 'vitest';
import { Rig } from '../../../../test/support/rigs/rig.mjs';
import { problemsOf } from './problems.ts';

async function jobProblemsOnceExpired(rig) {
  await rig.pass(400_000);
  expect(rig.incidents('train')).toMatchObject([{ stage: 'Expired' }]);
  return problemsOf(rig.plane.engine.fleet, Date.now()).filter(({ kind }) => kind === 'Job');
}

it('calls a person to a job that a fault has kept down', async () => {
  const rig = await Rig.start(['a']);
  await rig.submit('train');
  await rig.drill('a', 0);
  expect(await jobProblemsOnceExpired(rig)).toMatchObject([{ name: 'train', needsPerson: true }]);
});

it('calls nobody to a preempted job that waits its turn', async () => {
  const rig = await Rig.start(['a']);
  await rig.submit('train');
  await rig.submit('urgent', { priority: 1 });
  expect(await jobProblemsOnceExpired(rig)).toMatchObject([{ name: 'train', needsPerson: false }]);
});

it('calls a person to ranks that have long outlasted another, until the job has moved on', async () => {
  const rig = await Rig.start(['a']);
  const problems = () => problemsOf(rig.plane.engine.fleet, Date.now());
  await rig.submit('train', { replicas: 2, chips: 1 });
  await rig.exit('train', 0, 0);
  expect(problems()).toEqual([]);
  await rig.pass(180_000);
  expect(problems()).toMatchObject([
    { name: 'train', needsPerson: true, message: expect.stringContaining('rank 0 has finished') },
  ]);
  await rig.exit('train', 1, 1);
  expect(problems()).toEqual([]);
});

it('calls a person to a node that offers chips which its agent does not see', async () => {
  const rig = await Rig.start({ a: { chips: 0, facts: { kubernetesNode: 'a' } } });
  const notes = [UNSEEN_CHIPS, 'kubelet'].map((name) => ({ name, severity: 'Note', message: `about ${name}` }));
  const node = { problem: null, taken: { chips: [], milliCpu: 0, memoryMiB: 0 }, notes };
  rig.plane.engine.report('node', hostUpdated('a', { node }));
  await rig.pass();
  expect(problemsOf(rig.plane.engine.fleet, Date.now())).toMatchObject([
    { name: 'a', needsPerson: true, message: expect.stringContaining(`about ${UNSEEN_CHIPS}`) },
  ]);
});
