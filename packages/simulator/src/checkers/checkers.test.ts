// A checker that cannot fail proves nothing. Each test plants one bug and gives the run only the checker for it.
import type { Store } from '@muster/engine';
import { type Records, stopped, type TableName } from '@muster/fleet';
import type { AgentMessage, CoordinatorMessage, CoordinatorMessageOf } from '@muster/model';
import type { PodRunner } from '@muster/supervisor';
import { expect, test } from 'vitest';
import { FAULTS } from '../realm.ts';
import type { SimulationOptions } from '../simulate.ts';
import { failureLike, storing } from '../test-stage.mjs';
import { WORKLOAD } from '../workload.ts';
import type { Tampering } from '../world/world.ts';
import { checkBreaker } from './breaker.ts';
import type { Checker } from './checker.ts';
import { checkChips } from './chips.ts';
import { checkClaims } from './claims.ts';
import { checkCommitFirst } from './commit-first.ts';
import { checkCopies } from './copies.ts';
import { checkDurability } from './durability.ts';
import { checkErrors } from './errors.ts';
import { checkGangs } from './gangs.ts';
import { checkHolders } from './holders.ts';
import { checkLeases } from './leases.ts';
import { checkLiveness } from './liveness.ts';
import { checkOrders } from './orders.ts';
import { checkPlacement } from './placement.ts';
import { checkPools } from './pools.ts';
import { checkPreemption } from './preemption.ts';
import { checkReasons } from './reasons.ts';
import { checkRetries } from './retries.ts';

function committing(commit: (store: Store) => Store['commit']): Tampering {
  return { store: (store) => ({ load: () => store.load(), commit: commit(store) }) };
}

/** A restarted engine reads each row as edited, and so really acts on it. */
function loading<T extends TableName>(table: T, edit: (row: Records[T]) => Records[T]): Tampering {
  return {
    store: (store) => ({
      commit: store.commit.bind(store),
      load() {
        const snapshot = store.load();
        return { ...snapshot, [table]: (snapshot[table] as Records[T][]).map(edit) };
      },
    }),
  };
}

function running(overrides: (runner: PodRunner) => Partial<PodRunner>): Tampering {
  return { runner: (runner) => ({ ...runner, ...overrides(runner) }) };
}

function relaying({
  up = (message: AgentMessage) => message,
  down = (message: CoordinatorMessage) => message,
}): Tampering {
  return {
    transport: (transport) => ({
      dial(events) {
        const link = transport.dial({ ...events, received: (message) => events.received(down(message)) });
        return { send: (message) => link.send(up(message)), close: () => link.close() };
      },
    }),
  };
}

type Orders = CoordinatorMessageOf<'orders'>;

function ordering(edit: (orders: Orders) => Partial<Orders>): Tampering {
  return relaying({ down: (message) => (message.type === 'orders' ? { ...message, ...edit(message) } : message) });
}

type Focus = Pick<SimulationOptions, 'workload' | 'faults'>;

/** Leaves out all other work and faults, so that a rare coincidence comes up within a few seeds. */
function only(...names: string[]): Focus {
  const isNamed = ({ name }: { name: string }) => names.includes(name);
  return { workload: WORKLOAD.filter(isNamed), faults: FAULTS.filter(isNamed) };
}

const JOBS = only('submit job', 'delete job');
const CLAIMS = ['create pool', 'create claim', 'delete claim'];

const PLANTED_BUGS: [string, Checker, Tampering, RegExp, Focus?][] = [
  [
    'a pod that does not wait for the chips it inherits',
    checkChips,
    ordering(({ start }) => ({ start: start.map((order) => ({ ...order, after: [] })) })),
    /over-commit/,
    only('submit job', 'delete pod'),
  ],
  [
    'an abandoned pod whose chips are let go',
    checkChips,
    storing('pods', (pod) => ({ ...pod, holding: pod.holding && !pod.abandoned })),
    /its chips are not held/,
    only('submit job', 'delete job', 'unkillable process', 'partition'),
  ],
  [
    'a gang placed without a rank',
    checkGangs,
    storing('pods', (pod) => (pod.rank === 1 ? undefined : pod)),
    /not whole/,
  ],
  [
    'a gang of two chip models',
    checkGangs,
    storing('hosts', (host) => ({
      ...host,
      chips: host.chips.map((chip) => ({ ...chip, model: `${host.id}/${chip.id}` })),
    })),
    /several chip models/,
    JOBS,
  ],
  [
    'a job preempted by its equal',
    checkPreemption,
    storing('jobs', (job) => ({ ...job, spec: { ...job.spec, priority: 0 } })),
    /no job of higher priority took its place/,
    JOBS,
  ],
  [
    'a quota that is ignored',
    checkPlacement,
    storing('quotas', (quota) => ({ ...quota, spec: { chips: 0, borrow: 0 } })),
    /past its quota/,
  ],
  [
    'a gang that leaves its rack',
    checkPlacement,
    storing('jobs', (job) => ({
      ...job,
      spec: { ...job.spec, topology: { domain: 'rack', required: true, prefer: 'tightest' } },
    })),
    /spreads .* over 2 of rack/,
  ],
  [
    'a victim that is charged',
    checkPreemption,
    storing('incidents', (incident) => ({ ...incident, charge: 'Spent' })),
    /was charged for being preempted/,
    JOBS,
  ],
  [
    'a crash reported as success',
    checkGangs,
    relaying({
      up: (message) =>
        message.type === 'pod' && message.exit ? { ...message, exit: { ...message.exit, code: 0 } } : message,
    }),
    /is Succeeded, which is true of only/,
  ],
  [
    'a restart that forgets jobs',
    checkDurability,
    { store: (store) => ({ load: () => ({ ...store.load(), jobs: [] }), commit: store.commit.bind(store) }) },
    /acknowledged but lost: apply job/,
  ],
  [
    'a failed commit taken for a good one',
    checkCommitFirst,
    committing((store) => (revision, changes) => {
      try {
        store.commit(revision, changes);
      } catch {
        // The planted bug.
      }
    }),
    /shown but not stored|before .* stored/,
  ],
  [
    'a start sent before it is stored',
    checkCommitFirst,
    storing('pods', (pod) => (pod.state === 'pending' ? undefined : pod)),
    /told to start .* before that was stored/,
  ],
  [
    'a restarted agent that starts its pods again',
    checkOrders,
    running((runner) => ({
      adopt(onChange) {
        const pods = runner.adopt(onChange);
        for (const { order } of pods) runner.start(order, []);
        return pods;
      },
    })),
    /started twice/,
  ],
  [
    'an agent that gives no grace',
    checkOrders,
    running((runner) => ({ stop: (id) => runner.stop(id, 'SIGKILL') })),
    /SIGKILL without an order/,
  ],
  [
    'a lease that is too long',
    checkLeases,
    running((runner) => ({ renewLease: (ms) => runner.renewLease(ms + 5000) })),
    /outlived its lease/,
  ],
  [
    'a lease that is too short',
    checkLeases,
    running((runner) => ({ renewLease: (ms) => runner.renewLease(ms / 2) })),
    /killed before its lease ended/,
  ],
  [
    'a rank replaced while it still runs',
    checkCopies,
    relaying({
      up: (message) =>
        message.type === 'pod' && message.ready
          ? { ...message, state: 'ended', exit: { cause: 'exited', code: 1, logTail: '' } }
          : message,
    }),
    /overlaps/,
  ],
  [
    'a host lost as soon as it is suspect',
    checkLiveness,
    storing('hosts', (host) => (host.reason.startsWith('silent for') ? { ...host, state: 'Lost' } : host)),
    /is Lost after only/,
  ],
  [
    'a host that is never lost',
    checkLiveness,
    storing('hosts', (host) => (host.state === 'Lost' ? { ...host, state: 'Suspect' } : host)),
    /is still Suspect/,
  ],
  [
    'a breaker that withholds nothing',
    checkBreaker,
    storing('hosts', (host) => (host.reason.includes('breaker') ? { ...host, state: 'Lost' } : host)),
    /the breaker should withhold/,
    only('mass partition'),
  ],
  [
    'a chip fault charged to the program',
    checkRetries,
    relaying({
      up: (message) =>
        message.type === 'chips' && message.chips
          ? { ...message, chips: message.chips.map((chip) => ({ ...chip, reportedHealth: 'OK' })) }
          : message,
    }),
    /spent a retry .* without a bug/,
    only('submit job', 'chip failure'),
  ],
  [
    'a bug that is forgiven',
    checkRetries,
    storing('incidents', (incident) => (incident.charge === 'Spent' ? { ...incident, charge: 'Returned' } : incident)),
    /spent no retry on the bug/,
  ],
  [
    'a budget that never shrinks',
    checkRetries,
    storing('jobs', (job) => ({ ...job, retriesLeft: job.spec.recovery.retries })),
    /retries left after/,
  ],
  ['a job with no reason', checkReasons, storing('jobs', (job) => ({ ...job, reason: '' })), /no readable reason/],
  [
    'a crash blamed on a healthy host',
    checkReasons,
    relaying({
      up: (message) =>
        message.type === 'pod' && message.exit ? { ...message, exit: { ...message.exit, cause: 'vanished' } } : message,
    }),
    /blames something that did not happen/,
  ],
  [
    'a claim that lists a pod twice over',
    checkHolders,
    storing('claims', (claim) => ({ ...claim, allocated: [...claim.allocated, ...claim.allocated] })),
    /has two holders/,
  ],
  [
    'a claim that goes on listing a pod it gave back',
    checkHolders,
    storing('claims', (claim) => ({ ...claim, released: [] })),
    /not its to use|has two holders/,
  ],
  [
    'a used pod passed on without recycling',
    checkHolders,
    storing('pools', (pool) => ({ ...pool, spec: { ...pool.spec, recycle: 'Delete' } })),
    /had left it/,
    only(...CLAIMS),
  ],
  [
    "a process that is told of another's claim",
    checkHolders,
    ordering(({ assign }) => ({ assign: assign.map((each) => ({ ...each, env: { ...each.env, CLAIMED_AT: '0' } })) })),
    /was assigned to .* but given to/,
  ],
  [
    'a grant on a sick chip',
    checkClaims,
    storing('hosts', (host) => ({ ...host, chips: host.chips.map((chip) => ({ ...chip, reportedHealth: 'Alarm' })) })),
    /handed over on sick chip/,
  ],
  [
    'a claimed pod taken for no cause',
    checkClaims,
    storing('pods', (pod) => ({ ...pod, mustReplace: null })),
    /taken from .* without a cause/,
    only(...CLAIMS, 'start drill'),
  ],
  [
    'a restart that expires claims',
    checkClaims,
    loading('claims', (claim) => ({ ...claim, spec: { ...claim.spec, expireTime: new Date(0).toISOString() } })),
    /ended before its time/,
    only(...CLAIMS, 'coordinator crash'),
  ],
  [
    'a pool that ignores poolMax',
    checkPools,
    storing('pools', (pool) => ({ ...pool, spec: { ...pool.spec, capacity: { ...pool.spec.capacity, poolMax: 1 } } })),
    /past poolMax/,
  ],
  [
    'a pool that stops its pods as they get ready',
    checkPools,
    storing('pods', (pod) =>
      pod.owner.kind === 'Pool' && pod.ready ? stopped(pod, { reason: 'planted', graceMs: 0, now: 0 }) : pod,
    ),
    /created and stopped with nothing changed/,
  ],
  [
    'crashes put down to the host, and so not backed off from',
    checkPools,
    relaying({
      up: (message) =>
        message.type === 'pod' && message.exit ? { ...message, exit: { ...message.exit, cause: 'vanished' } } : message,
    }),
    /does not back off/,
  ],
  [
    'a spare on the host of a rank',
    checkPools,
    storing('pods', (pod) => ({ ...pod, host: 'host-0' })),
    /put beside a rank/,
  ],
  [
    'a store that refuses a write with nothing wrong',
    checkErrors,
    committing(() => () => {
      throw new Error('constraint failed');
    }),
    /an error was logged/,
  ],
];

test.each(PLANTED_BUGS)('%s is caught', async (_, checker, tampering, violation, focus) => {
  const options = { ...focus, checkers: [checker], tampering, convergeWithinMs: 0 };
  expect(await failureLike(violation, options)).toMatch(violation);
});

const PLANTED_STALLS: [string, Tampering, RegExp, Focus?][] = [
  ['agents that never forget an exit', ordering(() => ({ forget: [] })), /the agent still keeps the exit/],
  [
    'claims that never reach their pods',
    ordering(({ assign }) => ({ assign: assign.filter(({ identity }) => identity.owner.kind === 'Job') })),
    /has not been told of/,
    only(...CLAIMS),
  ],
  [
    'pods that are never taken back',
    storing('pods', (pod) => ({ ...pod, grant: pod.grant && { ...pod.grant, claimId: 'gone' } })),
    /is in no claim/,
    only(...CLAIMS),
  ],
  [
    'claims that get less than they ask for',
    storing('claims', (claim) => ({ ...claim, spec: { ...claim.spec, replicas: claim.spec.replicas + 1 } })),
    /waits while .* is idle|lacks pods that would fit/,
    only(...CLAIMS),
  ],
  [
    'spares that do not yield',
    // A pool's pods do not yield, so they are passed off as spares.
    ordering(({ start }) => ({
      start: start.map(({ identity, ...order }) => ({
        ...order,
        identity: { ...identity, owner: { ...identity.owner, kind: identity.owner.kind === 'Job' ? 'Job' : 'Spares' } },
      })),
    })),
    /but would fit/,
    only('submit job', 'create pool'),
  ],
];

test.each(PLANTED_STALLS)('a world with %s does not converge', async (_, tampering, problem, focus) => {
  const expected = new RegExp(`does not converge: .*(${problem.source})`);
  const options = { ...focus, checkers: [], tampering, faultPhaseMs: 45_000, convergeWithinMs: 180_000 };
  expect(await failureLike(expected, options)).toMatch(expected);
});
