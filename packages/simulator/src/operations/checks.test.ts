// Each test plants one bug, and gives the run only the checker for it.
import type { Records, TableName } from '@muster/fleet';
import { expect, test } from 'vitest';
import type { Checker } from '../checkers/checker.ts';
import { checkDrains } from '../checkers/drains.ts';
import { checkInstanceSets } from '../checkers/instance-sets.ts';
import { checkRepairs } from '../checkers/repairs.ts';
import { checkRestores } from '../checkers/restores.ts';
import { CALM } from '../fault-phase.ts';
import { CHIP_FAULTS } from '../faults/chips.ts';
import { HOSTS } from '../realm.ts';
import type { SimulationOptions } from '../simulate.ts';
import { failureLike, storing } from '../test-stage.mjs';
import type { Tampering } from '../world/world.ts';
import { RESTORE } from './restores.ts';

const only = (activities: RegExp) => ({
  workload: HOSTS.workload.filter(({ name }) => activities.test(name)),
  faults: [],
});
const BUSY = { ...CALM, faultPausesMs: [4000] } as const;
const DRAINS = only(/submit job|delete job|drain|cordon/);
const REPAIRS = { ...only(/submit job|set health policy/), faults: CHIP_FAULTS.slice(0, 1), intensity: BUSY };
const SETS = only(/instance set/);
const RESTORES = { ...only(/submit job|delete job|adopt/), faults: [RESTORE], intensity: BUSY };

function editing<T extends TableName>(table: T, edit: (row: Records[T]) => Records[T] | undefined): Tampering {
  return storing(table, edit);
}

/** After a restore nothing is held, and agents keep quiet about their pods. */
const forgetful: Tampering = {
  store: (store) => ({
    commit: store.commit.bind(store),
    load: () => ({ ...store.load(), restoreHolds: [] }),
  }),
  transport: (transport) => ({
    dial(events) {
      const link = transport.dial(events);
      return {
        send: (each) => link.send(each.type === 'hello' ? { ...each, pods: [] } : each),
        close: () => link.close(),
      };
    },
  }),
};

const CORDON = { reason: '', since: 0, ttlMs: null, drain: true, rollout: null, queued: false };

const CASES: [RegExp, Checker | null, Partial<SimulationOptions>, Tampering][] = [
  [/given cordoned hardware/, checkDrains, DRAINS, editing('hosts', (host) => ({ ...host, cordon: CORDON }))],
  [
    /rolling drain past maxUnavailable/,
    checkDrains,
    only(/rolling drain|uncordon/),
    editing('hosts', ({ cordon, ...host }) => ({
      ...host,
      cordon: cordon?.rollout ? { ...cordon, rollout: { ...cordon.rollout, maxUnavailable: 0 } } : cordon,
    })),
  ],
  [/charged for a drain/, checkDrains, DRAINS, editing('incidents', (incident) => ({ ...incident, charge: 'Spent' }))],
  [/still runs on \S+, which is drained/, null, DRAINS, editing('hosts', (host) => ({ ...host, cordon: CORDON }))],
  [
    /shares chips of \S+ with/,
    checkRepairs,
    REPAIRS,
    {
      runner: (runner) => ({
        ...runner,
        start: (order, peers) => runner.start({ ...order, env: { ...order.env, MUSTER_CHIPS: '0,1,2,3' } }, peers),
      }),
    },
  ],
  [
    /repaired too often/,
    checkRepairs,
    REPAIRS,
    editing('hosts', (host) => ({ ...host, repairs: [...host.repairs, ...host.repairs] })),
  ],
  [
    /trusted without passing its burn-in/,
    checkRepairs,
    REPAIRS,
    editing('hosts', (host) => ({
      ...host,
      chips: host.chips.map((chip) => ({ ...chip, unproven: host.task !== null && chip.unproven })),
    })),
  ],
  [
    /takes \S+ past maxUnavailable/,
    checkInstanceSets,
    SETS,
    editing('instanceSets', (set) => ({ ...set, spec: { ...set.spec, maxUnavailable: 1 } })),
  ],
  [
    /stopped while it was in the endpoints/,
    checkInstanceSets,
    SETS,
    editing('jobs', (job) => ({ ...job, ...(job.instance && { instance: { ...job.instance, leavingSince: null } }) })),
  ],
  [/has \d of \d instances/, null, SETS, editing('jobs', (job) => (job.instance?.index === 1 ? undefined : job))],
  [
    /still runs an old template/,
    null,
    SETS,
    {
      runner: (runner) => ({
        ...runner,
        start: (order, peers) => runner.start({ ...order, command: [...order.command, 'old'] }, peers),
      }),
    },
  ],
  [/was started while \S+ still runs its rank/, checkRestores, RESTORES, forgetful],
  [
    /stopped while it was held/,
    checkRestores,
    RESTORES,
    editing('pods', (pod) =>
      pod.kind === 'unknown'
        ? { ...pod, stop: { reason: 'unknown', since: 0, interrupted: true, graceMs: 0, killedAt: null } }
        : pod,
    ),
  ],
  [
    /is still held/,
    null,
    RESTORES,
    {
      store: (store) => ({
        load: () => store.load(),
        commit: (revision, changes, events) =>
          store.commit(
            revision,
            changes.filter(({ table, after }) => table !== 'restoreHolds' || after),
            events,
          ),
      }),
    },
  ],
];

test.each(CASES)('a run fails with %s', { timeout: 120_000 }, async (expected, checker, options, tampering) => {
  const checkers = checker ? [checker] : [];
  expect(await failureLike(expected, { convergeWithinMs: 60_000, ...options, checkers, tampering })).toMatch(expected);
});
