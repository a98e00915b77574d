// For tests that script a world step by step, or plant a bug in it.
import { applyManifests } from '@muster/api';
import { CALM } from './fault-phase.ts';
import { manifestOf } from './requests.ts';
import { simulate } from './simulate.ts';
import { commandOf, SERVER } from './world/program.ts';

const SEEDS_TRIED = 40;
const MOST_STEPS = 100_000;

export async function stage(world) {
  let steps = 0;
  async function pass(ms) {
    for (const deadline = world.clock.now() + ms; world.clock.step(deadline);) {
      // A loop that never waits would also keep the test's own timeout from firing.
      if (++steps > MOST_STEPS) throw new Error('something loops without waiting');
      await new Promise((resolve) => process.nextTick(resolve));
    }
  }
  async function until(condition) {
    for (let waitedMs = 0; !condition(); waitedMs += 5) {
      if (waitedMs > 600_000) throw new Error(`it never came to ${condition}`);
      await pass(5);
    }
    return condition();
  }
  const ask = (command) => world.coordinator.request(command, { summary: '', subject: '' });
  const apply = (kind, name, spec) => ask(applyManifests([manifestOf(kind, { name }, spec)]));
  const submit = (template = {}, spec = {}) =>
    apply('Job', 'train', { ...spec, template: { command: commandOf(SERVER), chips: 1, ...template } });

  world.coordinator.start();
  for (const machine of world.machines) machine.startAgent();
  await pass(3000);
  return { pass, until, ask, apply, submit, job: () => [...world.stored.jobs.values()][0] };
}

/** A planted bug may break other things first, so seeds are tried until one fails as expected. */
export async function failureLike(expected, options) {
  let failure = 'no seed failed';
  for (let seed = 1; seed <= SEEDS_TRIED && !expected.test(failure); seed++)
    await simulate({ intensity: CALM, ...options, seed }).catch((error) => (failure = String(error)));
  return failure;
}

/** Stores each row as edited; one that is edited to nothing is lost. */
export function storing(table, edit) {
  const doctor = (change) =>
    change.table === table && change.after ? { ...change, after: edit(change.after) } : change;
  const commit =
    (store) =>
    (revision, changes, ...rest) =>
      store.commit(revision, changes.map(doctor), ...rest);
  return { store: (store) => ({ load: () => store.load(), commit: commit(store) }) };
}

/** Runs seeds until all these things have happened, and returns those that never did. Rejects if a seed fails. */
export async function neverSeen(names, options) {
  let unseen = names;
  for (let seed = 1; seed <= SEEDS_TRIED && unseen.length > 0; seed++) {
    const { counts } = await simulate({ ...options, seed });
    unseen = unseen.filter((name) => !counts.has(name));
  }
  return unseen;
}
