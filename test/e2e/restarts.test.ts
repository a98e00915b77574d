// kill -9 of the coordinator or an agent. The fixture checks after each test that no pod started twice.
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, it } from 'vitest';
import { isAlive, job, signal, until } from '../support/cluster.mjs';
import { SHORT_CLOCKS, SHORT_LOST_AFTER_MS, startFleet } from '../support/fixture.ts';

it('keeps every write that it acknowledged before being killed', async () => {
  const { cluster } = await startFleet();
  const created: string[] = [];
  const deleted: string[] = [];
  let sent = 0;
  async function writeUntilKilled(): Promise<void> {
    for (;;) {
      const name = `job-${sent++}`;
      await cluster.apply(job(`${name}-a`), job(`${name}-b`), job(`${name}-doomed`));
      created.push(`${name}-a`, `${name}-b`);
      await cluster.delete('jobs', `${name}-doomed`);
      deleted.push(`${name}-doomed`);
    }
  }

  for (const writes of [20, 40, 60]) {
    const writers = Promise.allSettled(Array.from({ length: 8 }, writeUntilKilled));
    const before = deleted.length;
    await until('some writes', () => deleted.length >= before + writes);
    await cluster.kill(cluster.coordinator);
    await writers;
    await cluster.startCoordinator();

    const names: string[] = (await cluster.list('jobs')).map(({ metadata }) => metadata.name);
    expect(created.filter((name) => !names.includes(name))).toEqual([]);
    expect(deleted.filter((name) => names.includes(name))).toEqual([]);
    // An apply that the kill interrupted is there whole or not at all.
    const half = (suffix: string) => names.filter((name) => name.endsWith(suffix)).map((name) => name.slice(0, -2));
    expect(half('-a')).toEqual(half('-b'));
  }
});

it('finishes a recovery once, with its history and budget, when the coordinator is killed in the middle', async () => {
  const { cluster, ledger } = await startFleet(['a', 'b', 'c']);
  const onTerm = `echo term >>"${cluster.dir}/signals"; [ "$MUSTER_ATTEMPT" = 1 ] || ${cluster.gate('leave')}; exit`;
  const [crashing] = await ledger.run('train', { replicas: 2, chips: 8, onTerm, script: 'sleep 600 & wait' });
  signal(crashing.pid, 'SIGKILL');
  const crash = await cluster.reaches('incidents', 'train-1', { stage: 'Recovered', charge: 'Spent' });
  const [faulty] = await ledger.running('train', 2);

  cluster.setChips(faulty.host, { 0: 'Critical' });
  await until('both ranks to be told to stop', () => cluster.read('signals') === 'term\n'.repeat(3));
  const midway = await cluster.reaches('incidents', 'train-2', { stage: 'Stopping' });
  await cluster.kill(cluster.coordinator);
  cluster.open('leave');
  await until('both ranks to end', () => ledger.alive().length === 0);
  await cluster.startCoordinator();

  const ranks = await ledger.running('train', 3);
  expect(ranks.map(({ host }) => host)).not.toContain(faulty.host);
  expect(ledger.starts()).toHaveLength(6);
  expect((await cluster.get('jobs', 'train')).status).toMatchObject({ retriesLeft: 2, incidents: 2 });
  const [second, first] = (await cluster.list('incidents')).map(({ status }) => status);
  expect(first).toEqual(crash);
  expect(second).toMatchObject({ stage: 'Recovered', charge: 'Free' });
  expect(second.timeline.slice(0, midway.timeline.length)).toEqual(midway.timeline);
});

it.each(['force', 'grace'])('recovers once in %s mode however soon after the fault it is killed', async (mode) => {
  const { cluster, ledger } = await startFleet(['a']);
  await cluster.apply({
    apiVersion: 'muster.dev/v1',
    kind: 'HealthPolicy',
    metadata: { name: 'default' },
    spec: { suspectJobs: false },
  });
  await ledger.run('train', { replicas: 2, chips: 1, recovery: { mode } });
  const faults: Record<number, string> = {};

  for (const [round, delayMs] of [0, 5, 15, 40].entries()) {
    faults[ledger.alive()[0].chips[0]] = 'Critical';
    cluster.setChips('a', faults);
    await sleep(delayMs);
    await cluster.kill(cluster.coordinator);
    await cluster.startCoordinator();
    await ledger.running('train', round + 2);
    expect(ledger.alive()).toHaveLength(2);
  }
  expect((await cluster.get('jobs', 'train')).status).toMatchObject({ attempt: 5, retriesLeft: 3, incidents: 4 });
});

it('ends no pod while the coordinator is away, and gives hosts time to find it again', async () => {
  const { cluster, ledger } = await startFleet(['a', 'b', 'c'], SHORT_CLOCKS);
  const ranks = await ledger.run('train', { replicas: 2, chips: 8 });
  const late = ranks[0].host;

  await cluster.kill(cluster.coordinator);
  cluster.freeze(late);
  await cluster.startCoordinator();
  await cluster.reaches('hosts', ranks[1].host, { state: 'Ready' });
  await sleep(SHORT_LOST_AFTER_MS + 1000);
  expect((await cluster.get('hosts', late)).status.state).toBe('Suspect');

  cluster.thaw(late);
  await cluster.reaches('hosts', late, { state: 'Ready' });
  expect(await ledger.running('train', 1)).toEqual(ranks);
  expect(ledger.alive()).toHaveLength(2);
});

it('adopts the same processes when an agent is killed under a running job, and can still stop them', async () => {
  const { cluster, ledger } = await startFleet(['a']);
  const script = `echo before; ${cluster.gate('speak')}; echo during; exec sleep 600`;
  const ranks = await ledger.run('train', { replicas: 2, chips: 4, script });

  await cluster.kill(cluster.agents.get('a').process);
  await cluster.reaches('hosts', 'a', { schedulable: false });
  cluster.open('speak');
  await cluster.addHost('a');

  const { pods } = await cluster.jobReaches('train', { phase: 'Running', attempt: 1, incidents: 0 });
  await expect.poll(() => cluster.podLog(pods[0].name), { timeout: 30_000 }).toBe('before\nduring\n');
  expect(ranks.map(({ pid }) => isAlive(pid))).toEqual([true, true]);
  expect(ledger.starts()).toHaveLength(2);

  await cluster.delete('jobs', 'train');
  await until('the adopted pods to end', () => ledger.alive().length === 0);
});

it('learns the exit codes of pods that end while their agent is dead, or after it is back', async () => {
  const { cluster, ledger } = await startFleet(['a']);
  const recovery = { restart: 'never' };
  await ledger.run('good', { recovery, script: cluster.gate('meanwhile') });
  await ledger.run('bad', { recovery, script: `${cluster.gate('meanwhile')}; exit 42` });
  await ledger.run('late', { recovery, script: `${cluster.gate('afterwards')}; exit 43` });

  await cluster.kill(cluster.agents.get('a').process);
  cluster.open('meanwhile');
  await until('two pods to end', () => ledger.alive().length === 1);
  cluster.startAgent('a');
  expect(await cluster.jobReaches('good', { phase: 'Succeeded' })).toMatchObject({ pods: [{ exitCode: 0 }] });
  expect(await cluster.jobReaches('bad', { phase: 'Failed' })).toMatchObject({ pods: [{ exitCode: 42 }] });

  cluster.open('afterwards');
  expect(await cluster.jobReaches('late', { phase: 'Failed' })).toMatchObject({ pods: [{ exitCode: 43 }] });
  expect(ledger.starts()).toHaveLength(3);
});

it('restarts a job for free when its agent and pods were killed together', async () => {
  const { cluster, ledger } = await startFleet(['a']);
  await ledger.run('train', { chips: 8, recovery: { retries: 0 } });

  await cluster.killHost('a');
  cluster.startAgent('a');
  await ledger.running('train', 2);
  const { status } = await cluster.get('incidents', 'train-1');
  expect(status.faults).toMatchObject([{ reason: 'NodeUnhealthy' }]);
  expect(['Free', 'Returned']).toContain(status.charge);
});
