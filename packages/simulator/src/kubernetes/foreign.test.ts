import type { ApiClient } from '@muster/kubernetes';
import { expect, test } from 'vitest';
import { checkRetries } from '../checkers/retries.ts';
import { ROUGH } from '../fault-phase.ts';
import type { Realm } from '../realm.ts';
import { failureLike, neverSeen, storing } from '../test-stage.mjs';
import { Cluster, type ClusterTampering } from './cluster.ts';
import { checkForeignJobs } from './foreign-checker.ts';
import { FOREIGN_WORKLOAD } from './foreign-owner.ts';
import type { Pod } from './objects.ts';
import { KUBERNETES } from './realm.ts';

const realm: Realm = {
  ...KUBERNETES,
  build(dice, tampering) {
    const cluster = new Cluster(dice, tampering);
    return cluster.server.routes.has('podgroups') ? cluster : realm.build(dice, tampering);
  },
  workload: [...FOREIGN_WORKLOAD, ...KUBERNETES.workload.filter(({ name }) => name === 'submit job')],
};

test("every promise holds for other people's jobs", { timeout: 300_000 }, async () => {
  const expected = [
    ...FOREIGN_WORKLOAD.map(({ name }) => name),
    ...['Running', 'Recovering', 'Succeeded'].map((phase) => `foreign job ${phase}`),
    'fault SubHealthFault',
    'fault RelationFaultSeparate',
    'lasting fault under a foreign pod',
  ];
  expect(await neverSeen(expected, { realm, intensity: ROUGH, faultPhaseMs: 20_000 })).toEqual([]);
});

type Call = Parameters<ApiClient['call']>;

function calling(pattern: RegExp, bug: (api: ApiClient, ...call: Call) => Promise<unknown>): ClusterTampering {
  return {
    api: (api) => ({
      ...api,
      call: (...call) => (pattern.test(`${call[0]} ${call[1]}`) ? bug(api, ...call) : api.call(...call)) as never,
    }),
  };
}

const PLANTED_BUGS: [string, ClusterTampering, string[], RegExp][] = [
  [
    'pods that are never removed',
    calling(/^(DELETE|PATCH) .*pods\/theirs/, async () => undefined),
    [],
    /stays on a failed chip or a dead node/,
  ],
  [
    'the deletion of a pod beside the faulty one',
    calling(/^DELETE .*pods\/theirs/, async (api, method, path, call) => {
      const { items } = await api.call<{ items: Pod[] }>('GET', '/api/v1/namespaces/guest/pods');
      const other = items.find(({ metadata }) => metadata?.name?.startsWith('theirs') && !path.endsWith(metadata.name));
      if (other) await api.call(method, `/api/v1/namespaces/guest/pods/${other.metadata?.name}`, { body: {} });
      return api.call(method, path, call);
    }),
    ['chip failure'],
    /removed without a stored fault/,
  ],
  [
    'a deletion without grace',
    calling(/^DELETE .*pods\/theirs/, (api, method, path) =>
      api.call(method, path, { body: { gracePeriodSeconds: 0 } }),
    ),
    ['chip failure'],
    /forced out within its grace/,
  ],
  [
    'a deletion in place of an annotation',
    calling(/^PATCH .*pods\/theirs/, (api, _, path) => api.call('DELETE', path, { body: {} })),
    ['chip failure'],
    /got a DELETE under fault-scheduling: external/,
  ],
  [
    'an agent that calls every unlisted pod ended',
    { traces: (real) => ({ ...real, hasProcess: () => false }) },
    ['forced deletion'],
    /given a chip that theirs/,
  ],
  [
    'an incident that is never closed',
    storing('incidents', (row: { jobName: string; stage: string }) =>
      row.jobName.startsWith('theirs') && row.stage === 'Recovered' ? { ...row, stage: 'Starting' } : row,
    ),
    ['chip failure'],
    /theirs.* but its pods are Running/,
  ],
  [
    'a retry spent on a failed chip',
    storing('incidents', (row: { jobName: string; charge: string }) =>
      row.jobName.startsWith('theirs') && row.charge === 'Free' ? { ...row, charge: 'Spent' } : row,
    ),
    ['chip failure'],
    /theirs-\d spent a retry .* without a bug/,
  ],
];

test.each(PLANTED_BUGS)('it notices %s', { timeout: 120_000 }, async (title, tampering, faultNames, expected) => {
  const faults = realm.faults.filter(({ name }) => faultNames.includes(name));
  const checkers = [title.includes('retry') ? checkRetries : checkForeignJobs];
  const faultPhaseMs = faults.length > 0 ? 20_000 : 3000;
  const options = { realm, tampering, faults, checkers, intensity: ROUGH, faultPhaseMs, convergeWithinMs: 60_000 };
  expect(await failureLike(expected, options)).toMatch(expected);
});
