import { setTimeout as sleep } from 'node:timers/promises';
import { expect, type TestContext, vi } from 'vitest';
import { COORDINATOR, Network } from '../beds/network.mjs';
import { job, until } from './cluster.mjs';
import { onHost } from './fixture.ts';
import { Ledger } from './ledger.mjs';

export const LOST_AFTER_MS = 5000;
export const STOP = { onDisconnect: 'stop' };

/** A network for one test, which fails if a pod started twice or over-committed a chip. */
export async function startNetwork({ onTestFinished }: TestContext, hosts: string[]) {
  const serveArgs = ['--suspect-after', '1500ms', '--lost-after', `${LOST_AFTER_MS}ms`];
  const network = await Network.start({ hosts, serveArgs });
  const ledger = new Ledger(network, (pid) => network.isAlive(pid));
  onTestFinished(async ({ task }) => {
    const violations = ledger.violations();
    if (task.result?.state === 'fail' || violations.length > 0) {
      for (const name of [COORDINATOR, ...network.agents.keys()]) console.error(`${name}:\n${network.log(name)}`);
      console.error(network.read('ledger'));
    }
    await network.stop();
    expect(violations).toEqual([]);
  });
  return { network, ledger };
}

/**
 * Waits until every host is back and every job that fits runs whole, with its retries unspent; the processes that
 * really run are exactly the pods that the API shows; and no other chip is held.
 */
export async function converged(network: Network, ledger: Ledger) {
  const describePod = (name, { rank, attempt, host, chips }) => `${name}/${attempt}/${rank} on ${host} ${chips.join()}`;
  const check = async () => {
    for (const { metadata, status } of await network.list('hosts'))
      expect(status, metadata.name).toMatchObject({ state: 'Ready', schedulable: true });
    const jobs = (await network.list('jobs')).filter(({ spec }) => !isUnplaceable(spec));
    for (const { metadata, spec, status } of jobs) {
      expect(status, metadata.name).toMatchObject({ phase: 'Running', retriesLeft: spec.recovery.retries });
      expect(status.pods, metadata.name).toHaveLength(spec.replicas);
    }
    const shown = jobs.flatMap(({ metadata, status }) => status.pods.map((pod) => describePod(metadata.name, pod)));
    const running = ledger.alive().map((start) => describePod(start.job, start));
    expect(new Set(running)).toEqual(new Set(shown));
    const held = jobs.reduce((sum, { spec }) => sum + (spec.replicas + spec.spares) * spec.template.chips, 0);
    expect((await network.api('GET', 'status')).chips.allocated).toBe(held);
  };
  await vi.waitFor(check, { timeout: 45_000, interval: 200 });
}

const NOWHERE = onHost('nowhere');

function isUnplaceable({ template }): boolean {
  return template.hostSelector['muster.dev/host'] === 'nowhere';
}

/** Clients that create and delete jobs, and remember which writes were acknowledged. */
export function startWriters(network: Network, { count, pauseMs } = { count: 1, pauseMs: 50 }) {
  /** A write that got no answer may or may not have been made, and its job is in neither. */
  const [stored, deleted] = [new Set<string>(), new Set<string>()];
  let isWanted = true;
  let next = 0;
  const write = async () => {
    const name = `write-${next++}`;
    await network.apply(job(name, NOWHERE));
    if (Math.random() < 0.3) return void stored.add(name);
    await network.delete('jobs', name);
    deleted.add(name);
  };
  const writers = Array.from({ length: count }, async () => {
    while (isWanted)
      await write().then(
        () => sleep(pauseMs),
        () => sleep(50),
      );
  });
  return {
    /** Resolves once some more writes have been acknowledged. */
    progress() {
      const goal = stored.size + 5;
      return until('writes to be acknowledged', () => stored.size >= goal);
    },
    async stopAndCheck() {
      isWanted = false;
      await Promise.all(writers);
      const names = new Set((await network.list('jobs')).map(({ metadata }) => metadata.name));
      expect(
        [...stored].filter((name) => !names.has(name)),
        'lost',
      ).toEqual([]);
      expect(
        [...deleted].filter((name) => names.has(name)),
        'back from the dead',
      ).toEqual([]);
    },
  };
}
