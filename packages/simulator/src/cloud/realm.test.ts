import { sliceStatus } from '@muster/model';
import { expect, test } from 'vitest';
import { checkBreaker } from '../checkers/breaker.ts';
import { CALM, ROUGH } from '../fault-phase.ts';
import { FAULTS } from '../realm.ts';
import { simulate } from '../simulate.ts';
import { failureLike, neverSeen, storing } from '../test-stage.mjs';
import { WORKLOAD } from '../workload.ts';
import { checkSlices } from './checker.ts';
import type { CloudTampering } from './cloud.ts';
import { CLOUD_FAULTS } from './faults.ts';
import type { SliceProvider } from './provider.ts';
import { CLOUD as realm } from './realm.ts';
import { GROUP_WORKLOAD } from './workload.ts';

test('every promise holds in a cloud, through each of its faults', { timeout: 300_000 }, async () => {
  const expected = [...[...CLOUD_FAULTS, ...GROUP_WORKLOAD].map(({ name }) => name), 'slice READY', 'slice FAILED'];
  expect(
    await neverSeen(expected, {
      realm,
      // Evenly, or the rarest would take many seeds.
      faults: CLOUD_FAULTS.map((fault) => ({ ...fault, weight: 1 })),
      workload: [
        ...WORKLOAD.filter(({ name }) => name === 'submit job'),
        ...GROUP_WORKLOAD.map((each) => ({ ...each, weight: Math.max(each.weight, 3) })),
      ],
      intensity: { ...ROUGH, briefShare: 0.3 },
      faultPhaseMs: 60_000,
    }),
  ).toEqual([]);
});

test('a seed replays event for event', { timeout: 60_000 }, async () => {
  const traces: string[][] = [[], []];
  for (const lines of traces)
    await simulate({ seed: 1, realm, intensity: ROUGH, faultPhaseMs: 20_000, trace: (line) => lines.push(line) });
  expect(traces[0]!.join()).toContain('sliceCreated');
  expect(traces[1]).toEqual(traces[0]);
});

function providing(overrides: (real: SliceProvider) => Partial<SliceProvider>): CloudTampering {
  return {
    provider: (real) => ({
      createSlice: (config) => real.createSlice(config),
      slice: (ref) => real.slice(ref),
      inventory: (zones) => real.inventory(zones),
      ...overrides(real),
    }),
  };
}

const PLANTED_BUGS: [string, CloudTampering, RegExp][] = [
  [
    'a slice that is taken for gone while it is being deleted',
    providing((real) => ({
      async createSlice(config) {
        const handle = await real.createSlice(config);
        const gone = sliceStatus({ state: 'DELETING', detail: 'it no longer exists', gone: true });
        return {
          ...handle,
          describe: () => handle.describe().then((each) => (each.state === 'DELETING' ? gone : each)),
        };
      },
    })),
    /was forgotten, though it is still paid for/,
  ],
  [
    'a create under a name that was not stored',
    providing((real) => ({ createSlice: (config) => real.createSlice({ ...config, id: `${config.id}-2` }) })),
    /is paid for, though it is not stored/,
  ],
  [
    'a create that is repeated after a deletion',
    providing((real) => ({
      async createSlice(config) {
        const handle = await real.createSlice(config);
        const describe = () =>
          handle.describe().then((each) => (each.gone ? real.createSlice(config).then(() => each) : each));
        return { ...handle, describe };
      },
    })),
    /was created twice/,
  ],
  [
    'a deletion that was not stored first',
    storing('slices', (slice) => ({ ...slice, deleteOrdered: false })),
    /without an order/,
  ],
  [
    'a slice that is given up for nothing',
    storing('slices', (slice) =>
      slice.state === 'READY' && slice.idleSince === null ? { ...slice, state: 'FAILED' } : slice,
    ),
    /given up with nothing wrong/,
  ],
  [
    'a group that grows past its limit',
    storing('scaleGroups', (group) => ({ ...group, spec: { ...group.spec, maxSlices: 1 } })),
    /past maxSlices/,
  ],
  [
    'a group that grows too fast',
    storing('scaleGroups', (group) => ({ ...group, spec: { ...group.spec, createsPerMinute: 1 } })),
    /past createsPerMinute/,
  ],
];

test.each(PLANTED_BUGS)('it notices %s', { timeout: 120_000 }, async (_title, tampering, expected) => {
  const options = { realm, tampering, faults: [], checkers: [checkSlices], intensity: CALM, faultPhaseMs: 40_000 };
  expect(await failureLike(expected, { ...options, convergeWithinMs: 60_000 })).toMatch(expected);
});

test("it notices a breaker that counts one slice's workers apart", { timeout: 120_000 }, async () => {
  const tampering = storing('hosts', (host) => ({ ...host, slice: host.slice && { ...host.slice, id: 'the same' } }));
  const faults = FAULTS.filter(({ name }) => name === 'mass partition');
  const options = { realm, tampering, faults, checkers: [checkBreaker], intensity: CALM, convergeWithinMs: 1000 };
  expect(await failureLike(/breaker opened/, options)).toMatch(/breaker opened with only/);
});
