import type { ApiClient } from '@muster/kubernetes';
import { expect, test } from 'vitest';
import { checkChips } from '../checkers/chips.ts';
import { ROUGH } from '../fault-phase.ts';
import { simulate } from '../simulate.ts';
import { failureLike, neverSeen } from '../test-stage.mjs';
import { checkPodWrites } from './checker.ts';
import type { ClusterTampering } from './cluster.ts';
import { CLUSTER_FAULTS } from './faults.ts';
import { KUBERNETES as realm } from './realm.ts';

test('every promise holds on Kubernetes, through each of its faults', { timeout: 300_000 }, async () => {
  const expected = [...CLUSTER_FAULTS.map(({ name }) => name), 'incident Recovered', 'fault PodDeleted', 'pod granted'];
  expect(
    await neverSeen(expected, {
      realm,
      faults: CLUSTER_FAULTS,
      intensity: { ...ROUGH, briefShare: 0.7 },
      faultPhaseMs: 20_000,
    }),
  ).toEqual([]);
});

test('a seed replays event for event', { timeout: 60_000 }, async () => {
  const traces: string[][] = [[], []];
  for (const lines of traces)
    await simulate({ seed: 3, realm, intensity: ROUGH, faultPhaseMs: 10_000, trace: (line) => lines.push(line) });
  expect(traces[0]!.join()).toContain('ADDED pods');
  expect(traces[1]).toEqual(traces[0]);
});

type Call = Parameters<ApiClient['call']>;

/** Lets a bug make each such call, or others in its place. */
function calling(pattern: RegExp, bug: (api: ApiClient, ...call: Call) => Promise<unknown>): ClusterTampering {
  return {
    api: (api) => ({
      ...api,
      call: (...call) => (pattern.test(`${call[0]} ${call[1]}`) ? bug(api, ...call) : api.call(...call)) as never,
    }),
  };
}

const PLANTED_BUGS: [string, ClusterTampering, RegExp][] = [
  [
    'an agent that calls every unlisted pod ended',
    { traces: (real) => ({ ...real, hasProcess: () => false }) },
    /its chips are not held/,
  ],
  [
    'a deletion without grace',
    calling(/^DELETE .*pods/, (api, method, path) => api.call(method, path, { body: { gracePeriodSeconds: 0 } })),
    /was forced/,
  ],
  [
    'a pod deleted as soon as it is made',
    calling(/^POST .*pods/, async (api, method, path, call) => {
      const pod = await api.call<{ metadata: { name: string } }>(method, path, call);
      return api.call('DELETE', `${path}/${pod.metadata.name}`, { body: {} });
    }),
    /deleted without an order/,
  ],
  [
    'a create repeated under another name',
    calling(/^POST .*pods/, async (api, method, path, call) => {
      const pod = call?.body as { metadata: { name: string }; spec: object };
      const metadata = { ...pod.metadata, name: `${pod.metadata.name}-again` };
      await api.call(method, path, { body: { ...pod, metadata } });
      return api.call(method, path, call);
    }),
    /started twice/,
  ],
  ['a ConfigMap that is never deleted', calling(/^DELETE .*configmaps/, async () => ({})), /has outlived its job/],
];

test.each(PLANTED_BUGS)('it notices %s', { timeout: 120_000 }, async (_title, tampering, expected) => {
  const faults = CLUSTER_FAULTS.filter(({ name }) => name === 'forced deletion' && tampering.traces);
  const checkers = [tampering.traces ? checkChips : checkPodWrites];
  const options = {
    realm,
    tampering,
    faults,
    checkers,
    intensity: ROUGH,
    faultPhaseMs: 20_000,
    convergeWithinMs: 60_000,
  };
  expect(await failureLike(expected, options)).toMatch(expected);
});
