// MUSTER_FAULT_SEED repeats a run's choices, though not its timing, and MUSTER_FAULT_SECONDS makes it longer.
import { randomInt } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, it } from 'vitest';
import { Dice, seededRandom } from '../../packages/simulator/src/random.ts';
import { COORDINATOR, CUTS, type Network } from '../beds/network.mjs';
import { converged, LOST_AFTER_MS, startNetwork, startWriters, STOP } from '../support/network-fixture.ts';

const SEED = Number(process.env.MUSTER_FAULT_SEED ?? randomInt(2 ** 31));
const SECONDS = Number(process.env.MUSTER_FAULT_SECONDS ?? 20);
const HOSTS = ['a', 'b', 'c', 'd'];

const JOBS = {
  grace: { replicas: 3, chips: 2, onTerm: '', recovery: { graceSeconds: 1 } },
  force: { replicas: 2, chips: 2, spares: 1, recovery: { mode: 'force' } },
  single: { replicas: 3, chips: 1, recovery: { restart: 'pod' } },
  stop: { replicas: 2, chips: 2, onTerm: '', recovery: { ...STOP, graceSeconds: 1 } },
  share: { replicas: 4, chips: 0.5, recovery: { ...STOP, mode: 'force', restart: 'pod' } },
};

/** What can go wrong with the coordinator or a host. */
function faultsOf(network: Network, name: string) {
  const fault = (what: string, begin: () => unknown, end: () => unknown) => ({ what, begin, end });
  const freeze = fault(
    'freeze',
    () => network.freeze(name),
    () => network.thaw(name),
  );
  if (name === COORDINATOR) {
    return [
      freeze,
      fault(
        'kill',
        () => network.crash(name),
        () => network.startCoordinator(),
      ),
      fault(
        'fill the disk',
        () => network.fillDisk(name),
        () => network.freeDisk(name),
      ),
    ];
  }
  const failChips = (...chips: number[]) =>
    fault(
      `fail chips ${chips.join()}`,
      () => network.setChips(name, Object.fromEntries(chips.map((chip) => [chip, 'Critical']))),
      () => network.setChips(name, {}),
    );
  return [
    freeze,
    fault(
      'kill',
      () => network.crash(name),
      () => network.startAgent(name),
    ),
    fault(
      'cut the power',
      () => network.killHost(name),
      () => network.startAgent(name),
    ),
    ...[failChips(0, 1), failChips(2, 4, 6), failChips(3, 7)],
    ...Object.entries(CUTS).map(([how, rules]) =>
      fault(
        `cut ${how}`,
        () => network.cut([name], rules),
        () => network.heal([name]),
      ),
    ),
  ];
}

it(
  `keeps its promises under a mix of faults, with MUSTER_FAULT_SEED=${SEED}`,
  { timeout: (SECONDS + 150) * 1000 },
  async (context) => {
    console.log(`MUSTER_FAULT_SEED=${SEED}`);
    const { network, ledger } = await startNetwork(context, HOSTS);
    const spec = { quarantine: { faults: 0 }, suspectJobs: false };
    await network.apply({ apiVersion: 'muster.dev/v1', kind: 'HealthPolicy', metadata: { name: 'default' }, spec });
    await network.apply(...Object.entries(JOBS).map(([name, options]) => ledger.job(name, options)));
    await converged(network, ledger);

    const history: string[] = [];
    context.onTestFailed(() => console.error(history.join('\n')));
    const writers = startWriters(network);
    const endsAt = performance.now() + SECONDS * 1000;
    const linger = (ms: number) => sleep(Math.max(0, Math.min(ms, endsAt - performance.now())));
    const torment = async (name: string, at: number) => {
      const dice = new Dice(seededRandom(SEED + at));
      const faults = faultsOf(network, name);
      for (await linger(dice.between(0, 3000)); performance.now() < endsAt; await linger(dice.between(500, 6000))) {
        const { what, begin, end } = dice.pick(faults);
        const lastsMs = dice.chance(0.3)
          ? dice.between(LOST_AFTER_MS, 2 * LOST_AFTER_MS)
          : dice.spread(50, LOST_AFTER_MS);
        history.push(`${Date.now()} ${name}: ${what} for ${lastsMs} ms`);
        await begin();
        await linger(lastsMs);
        await end();
      }
    };
    await Promise.all([COORDINATOR, ...HOSTS].map(torment));

    await writers.progress();
    await writers.stopAndCheck();
    await converged(network, ledger);
    expect([...ledger.overlaps('stop'), ...ledger.overlaps('share')]).toEqual([]);
  },
);
