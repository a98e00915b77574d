// The recipes page's commands, with the real frameworks on the CPU, on two pods of two simulated chips.
import { describe, expect, it } from 'vitest';
import { type Cluster, signal, until } from '../support/cluster.mjs';
import * as run from '../support/recipes.ts';

const STEPS = 60;
const SAVE_EVERY_STEPS = 20;
const LONG_GRACE = ['--grace', '120s'];
const timeout = 3 * run.PATIENCE_MS;

/** The recipe, and the model of chip on which it runs straight through. */
const STEADY = [
  ['ddp', 'h100'],
  ['ddp-torchrun', '910b'],
  ['lightning', '910b'],
  ['lightning-torchrun', 'h100'],
  ['transformers', '910b'],
  ['transformers', 'h100'],
  ['transformers-torchrun', '910b'],
  ['transformers-torchrun', 'h100'],
  ['accelerate', '910b'],
  ['accelerate', 'h100'],
  ['accelerate-flags', '910b'],
  ['jax', '910b'],
  ['jax-per-pod', 'h100'],
];
/** The same programs on the other vendor's chips, and the steady run whose weights each must end with. */
const SHAKEN = [
  ['ddp', '910b', 'ddp'],
  ['ddp-torchrun', 'h100', 'ddp-torchrun'],
  ['ddp-preload', '910b', 'ddp'],
  ['lightning', 'h100', 'lightning'],
  ['lightning-torchrun', '910b', 'lightning-torchrun'],
  ['jax', 'h100', 'jax'],
];

const checksums = new Map<string, string>();

async function runSteadily(name: string, model: string): Promise<string> {
  const cluster = await run.startHosts(model, ['a', 'b']);
  await run.submit(cluster, name, { STEPS, STEP_SECONDS: 0, SAVE_EVERY_STEPS });
  checksums.set(name, await run.finish(cluster, name, 1, name === 'jax-per-pod' ? 2 : 4));
  return checksums.get(name);
}

async function expectNothingKilled(cluster: Cluster): Promise<void> {
  const incidents = await cluster.list('incidents');
  expect(incidents).not.toEqual([]);
  for (const { status } of incidents) {
    expect(status.timeline).toContainEqual(expect.objectContaining({ message: expect.stringContaining('of grace') }));
    expect(status.killed).toBeUndefined();
  }
}

async function drain(cluster: Cluster, { pods }: run.Attempt): Promise<void> {
  expect(await cluster.muster(['drain', pods[0].host])).toMatchObject({ code: 0 });
}

function expectNoStepLost(before: string, after: string): void {
  for (const rank of [0, 1, 2, 3]) {
    const steps = [...run.stepsIn(before, rank), ...run.stepsIn(after, rank)];
    expect(steps, before + after).toEqual(steps.map((_, at) => at + 1));
    expect(run.stepsIn(after, rank)).not.toEqual([]);
  }
}

it('runs every command of the page', () => {
  expect(new Set([...STEADY, ...SHAKEN].map(([name]) => name))).toEqual(new Set(run.recipes.keys()));
});

describe.skipIf(!run.python)('a recipe', { timeout }, () => {
  it.each(STEADY)('%s on %s forms one world', async (name, model) => {
    expect(await runSteadily(name, model)).toMatch(/^\w{16}$/);
  });

  it.each(SHAKEN)('%s on %s loses no step to a drain, and resumes after a chip fault', async (name, model, steady) => {
    const cluster = await run.startHosts(model, ['a', 'b', 'c', 'd']);
    await run.submit(cluster, name, { STEPS, STEP_SECONDS: 0.15, SAVE_EVERY_STEPS }, LONG_GRACE);
    const first = await run.attemptOf(cluster, name, 1);
    await run.reachStep(first, 2);
    await drain(cluster, first);

    const second = await run.attemptOf(cluster, name, 2);
    await run.reachStep(second, SAVE_EVERY_STEPS + 5);
    // A dying chip takes its process with it.
    const { host, chips } = second.pods[1];
    signal(run.trainerOn(cluster, host), 'SIGKILL');
    const faultAt = Date.now();
    cluster.setChips(host, { [chips[1]]: 'Critical' });

    const third = await run.attemptOf(cluster, name, 3);
    const placedAt = Date.now();
    await run.reachStep(third, 1);
    const since = (time: number) => `${((time - faultAt) / 1000).toFixed(1)} s`;
    console.log(`${name} after the fault: placed in ${since(placedAt)}, training in ${since(Date.now())}`);
    const checksum = await run.finish(cluster, name, 3, 4);

    expectNoStepLost(await first.log(), await second.log());
    const resumedAt = run.stepsIn(await third.log(), 0)[0];
    const lastStep = Math.max(...run.stepsIn(await second.log(), 0));
    expect(resumedAt).toBeGreaterThan(Math.max(lastStep - 2 * SAVE_EVERY_STEPS, ...run.stepsIn(await first.log(), 0)));
    expect(resumedAt).toBeLessThanOrEqual(lastStep + 1);
    await expectNothingKilled(cluster);
    expect(checksum).toBe(checksums.get(steady) ?? (await runSteadily(steady, model)));
  });

  // On real chips a dead peer closes no socket, and the collective that waits for it raises no error.
  it.each(['ddp', 'jax'])('%s gives up on a peer that never answers', async (name) => {
    const cluster = await run.startHosts('h100', ['a', 'b']);
    await run.submit(cluster, name, { STEPS: 10_000, SAVE_EVERY_STEPS: 10_000 }, ['--grace', '1h']);
    const first = await run.attemptOf(cluster, name, 1);
    await run.reachStep(first, 3);
    const [survivor, { host }] = first.pods;
    // Its agent too, which would wake it for the stop.
    cluster.freeze(host);
    signal(run.trainerOn(cluster, host), 'SIGSTOP');
    await drain(cluster, first);

    const hasEnded = async () => Number.isInteger((await cluster.get('pods', survivor.name)).status.exitCode);
    await until('the other pod to end', hasEnded, run.PATIENCE_MS);
    expect(await cluster.podLog(survivor.name)).toMatch(name === 'jax' ? /heartbeat/ : /a rank is not answering/);
  });

  it('gives a save of 45 s under torchrun its whole grace', async () => {
    const name = 'ddp-torchrun';
    const cluster = await run.startHosts('h100', ['a', 'b', 'c']);
    await run.submit(cluster, name, { STEPS: 10_000, SAVE_EVERY_STEPS: 10_000, SAVE_SECONDS: 45 }, LONG_GRACE);
    const first = await run.attemptOf(cluster, name, 1);
    await run.reachStep(first, 2);
    await drain(cluster, first);

    const second = await run.attemptOf(cluster, name, 2);
    await run.reachStep(second, 1);
    await run.reachStep(second, run.stepsIn(await second.log(), 0)[0] + 1);
    expect(await first.log()).toContain(`saved step ${run.stepsIn(await first.log(), 0).at(-1)}\n`);
    expectNoStepLost(await first.log(), await second.log());
    await expectNothingKilled(cluster);
  });
});
