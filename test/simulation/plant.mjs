// `npm run simulate:planted`: shows that the simulation catches each of the planted bugs.
import { loadSimulator } from '../support/load-source.mjs';
import { pathOf, PLANTED_BUGS, sourceWith } from './planted-bugs.mjs';

const SEEDS_TRIED = 300;
const BROKEN_PROMISE = /\[(promise \d|slices)\]/;

function planting(bug) {
  const [target, contents] = [pathOf(bug), sourceWith(bug)];
  return {
    name: 'plant-a-bug',
    setup: (build) =>
      build.onLoad({ filter: /\.ts$/ }, ({ path }) => (path === target ? { contents, loader: 'ts' } : null)),
  };
}

const failureOf = ({ simulate, REALMS }, { realm = 'hosts' }, seed) =>
  simulate({ seed, realm: REALMS.find(({ name }) => name === realm) }).then(
    () => null,
    ({ message }) => message.split('\n')[0],
  );

/** A seed counts only if it breaks a promise with the bug, and passes without it. */
async function catchOf(bug, sound) {
  const buggy = await loadSimulator([planting(bug)]);
  for (let seed = 1; seed <= SEEDS_TRIED; seed++) {
    const failure = await failureOf(buggy, bug, seed);
    if (BROKEN_PROMISE.test(failure) && (await failureOf(sound, bug, seed)) === null) return failure;
  }
  return null;
}

const words = process.argv.slice(2);
const bugs = PLANTED_BUGS.filter(({ name }) => words.length === 0 || words.some((word) => name.includes(word)));
if (bugs.length === 0) throw new Error(`no planted bug has ${words.join(' or ')} in its name`);
const sound = await loadSimulator();
for (const bug of bugs) {
  const failure = await catchOf(bug, sound);
  console.log(`${failure ? 'caught' : 'MISSED'}: ${bug.name}\n    ${failure ?? `not in ${SEEDS_TRIED} seeds`}`);
  if (!failure) process.exitCode = 1;
}
