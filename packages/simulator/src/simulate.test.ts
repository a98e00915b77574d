import { describe, expect, test } from 'vitest';
import { Batch, realmOf } from './batch.ts';
import { CALM } from './fault-phase.ts';
import { HOSTS } from './realm.ts';
import { simulate } from './simulate.ts';

const SEEDS = 6;
const MOST_SEEDS = 200;

/** A batch that never reached these has shown little. */
const OUTCOMES = [
  'job Succeeded',
  'job Failed',
  'incident Recovered',
  'incident Interrupted',
  'incident AwaitingVerdict',
  'incident BackingOff',
  'retries refilled',
  'job ended with its leader',
  'job failed on a final exit',
  'fault LeftEarly',
  'fault withheld',
  'blame Job',
  'charge Free',
  'charge Spent',
  'charge Returned',
  'fault CardUnhealthy',
  'fault NodeUnhealthy',
  'fault Disconnected',
  'fault PodDeleted',
  'fault Preempted',
  'fault Drained',
  'repair started',
  'burn-in started',
  'burn-in failed',
  'task timed out',
  'instance left its endpoints',
  'pod found after a restore',
  'pod adopted',
  'job reserves hosts',
  'host Lost',
  'pod abandoned',
  'pod inherits chips',
  'pod granted',
  'pod orphaned',
  'pod restarted for its next claim',
  'claim terminating',
  'claim lost a pod',
  'pool backs off',
  'spare yielded',
  'spare took a rank',
  'successor took a rank',
  'commit failed',
  'process stopped: chip',
  'process stopped: peer',
  'process stopped: lease',
  'process stopped: power',
];

async function traceOf(seed: number): Promise<string[]> {
  const lines: string[] = [];
  await simulate({ seed, faultPhaseMs: 10_000, trace: (line) => lines.push(line) });
  return lines;
}

describe('the simulation', () => {
  test(`every promise holds, and the healed world converges, for ${SEEDS} seeds`, { timeout: 300_000 }, async () => {
    const batch = new Batch();
    for (let seed = 1; seed <= SEEDS; seed++) expect(await batch.run(seed, HOSTS)).toBeNull();
    const unseen = new Set([...[...HOSTS.workload, ...HOSTS.faults].map(({ name }) => name), ...OUTCOMES]);
    for (const name of batch.counts.keys()) unseen.delete(name);
    // What is rare takes longer to come up, and does so soonest in the cheap calm runs.
    for (let seed = SEEDS + 1; seed <= MOST_SEEDS && unseen.size > 0; seed++) {
      for (const name of (await simulate({ seed, intensity: CALM })).counts.keys()) unseen.delete(name);
    }
    expect([...unseen]).toEqual([]);
    expect(batch.describe()).toMatch(/on SQLite/);
  });

  test.each([10, 20])(
    "seed %i mixes hosts' faults with a cluster's or a cloud's",
    { timeout: 300_000 },
    async (seed) => {
      expect(realmOf(seed)).not.toBe(HOSTS);
      expect(await new Batch().run(seed)).toBeNull();
    },
  );

  test('a seed replays event for event, and another seed goes another way', async () => {
    const trace = await traceOf(7);
    expect(trace.length).toBeGreaterThan(100);
    expect(await traceOf(7)).toEqual(trace);
    expect(await traceOf(8)).not.toEqual(trace);
  });

  test('a failure names its seed, its time and how to replay it', async () => {
    const run = simulate({ seed: 42, checkers: [(_, fail) => ({ afterStep: () => fail('planted') })] });
    await expect(run).rejects.toThrow(/^seed 42 failed at [\d.]+ s: planted\nreplay: npm run simulate -- --seed 42 /);
  });
});
