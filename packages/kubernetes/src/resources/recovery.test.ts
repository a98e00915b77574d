import { expect, test } from 'vitest';
import { MUSTER_DIALECTS } from './muster-dialects.ts';
import { planClaimRecovery } from './recovery.ts';

/** The pods that a new claim gets by listing an idle pod in its own annotation. */
function podsTakenFrom(template: object, runtime = 'kubernetes') {
  const table = (rows: object[]) => ({ get: () => rows });
  const fleet = {
    poolsByName: table([{ id: 'pool', spec: { template } }]),
    podsByOwner: table([{ kind: 'pool', id: 'p1', name: 'warm-1', runtime }]),
    claimsByName: table([]),
    podsByClaim: table([]),
  };
  const annotations = { 'muster.dev/allocated': '{"pods":["warm-1"]}' };
  const object = { metadata: { namespace: 'default', name: 'mine', uid: 'u1', annotations }, spec: { pool: 'warm' } };
  const format = MUSTER_DIALECTS.find(({ kind }) => kind === 'Claim').claim;
  const plan = planClaimRecovery({ fleet, now: 0, random: Math.random }, { object, format, source: { uid: 'u1' } }, []);
  return plan.filter(({ table }) => table === 'pods').map(({ row }) => row.name);
}

test('annotations give a claim no pod of a pool that a custom resource may not use', () => {
  expect(podsTakenFrom({})).toEqual(['warm-1']);
  expect(podsTakenFrom({ secretEnv: { TOKEN: 'hub' } })).toEqual([]);
  expect(podsTakenFrom({}, 'process')).toEqual([]);
});
