// What a fault does to a job, and what it costs in retries.
import { expect, it } from 'vitest';
import { signal, until } from '../support/cluster.mjs';
import { startFleet } from '../support/fixture.ts';
import { addAscendHost, withCritical } from '../support/npu-smi.mjs';

it('moves the rank whose chip failed, returns the other to its host, and records why', async () => {
  const { cluster, ledger } = await startFleet(['a', 'b', 'c']);
  const [faulty, healthy] = await ledger.run('train', { replicas: 2, chips: 8 });
  const free = ['a', 'b', 'c'].find((host) => host !== faulty.host && host !== healthy.host);

  cluster.setChips(faulty.host, { 3: 'Critical' });
  const ranks = await ledger.running('train', 2);
  expect(ranks).toMatchObject([{ host: free }, { host: healthy.host }]);
  expect(ledger.alive()).toHaveLength(2);

  const cause = `simulated chip 3 of ${faulty.host}: reports Critical`;
  expect((await cluster.get('jobs', 'train')).status).toMatchObject({
    retriesLeft: 3,
    reason: expect.stringContaining(cause),
    pods: [{ reason: expect.stringContaining('wastes least') }, { reason: expect.stringContaining('previous host') }],
  });
  expect(await cluster.list('incidents')).toMatchObject([
    { status: { stage: 'Recovered', charge: 'Free', faults: [{ reason: 'CardUnhealthy', rank: 0, message: cause }] } },
  ]);
});

it('survives more chip faults than it has retries', async () => {
  const { cluster, ledger } = await startFleet(['a']);
  await ledger.run('train', { chips: 1, recovery: { retries: 1 } });
  for (const chip of [0, 1, 2]) {
    await cluster.api('POST', 'hosts/a/faults', { chip, code: '80E01801' });
    expect(await ledger.running('train', chip + 2)).toMatchObject([{ chips: [chip + 1] }]);
  }
  expect((await cluster.get('jobs', 'train')).status.retriesLeft).toBe(1);
});

/** The job's program has crashed on chip 0, and no reading of the chips can finish until `showFault` is called. */
async function crashBeforeFaultShows(retries: number) {
  const { cluster, ledger } = await startFleet();
  const npuSmi = await addAscendHost(cluster, 'a');
  const [pod] = await ledger.run('train', { chips: 1, recovery: { retries } });
  npuSmi.hang();
  signal(pod.pid, 'SIGKILL');
  const showFault = () => {
    npuSmi.prints(withCritical(npuSmi.table, 0));
    npuSmi.resume();
  };
  return { cluster, ledger, showFault };
}

it('keeps a job without retries alive when its crash turns out to come from a chip', async () => {
  const { cluster, ledger, showFault } = await crashBeforeFaultShows(0);
  await cluster.reaches('incidents', 'train-1', { stage: 'AwaitingVerdict', charge: 'Provisional' });
  expect((await cluster.get('jobs', 'train')).status).toMatchObject({ phase: 'Recovering', attempt: 1 });

  showFault();
  expect(await ledger.running('train', 2)).toMatchObject([{ chips: [1] }]);
  expect((await cluster.get('incidents', 'train-1')).status).toMatchObject({ stage: 'Recovered', charge: 'Returned' });
});

it('restarts a crashed job at once, and returns the retry when the chip fault shows', async () => {
  const { cluster, ledger, showFault } = await crashBeforeFaultShows(3);
  await ledger.running('train', 2);
  expect((await cluster.get('jobs', 'train')).status.retriesLeft).toBe(2);

  showFault();
  await cluster.reaches('incidents', 'train-1', { charge: 'Returned' });
  await until('the job to leave the chip', () => ledger.alive()[0].chips[0] === 1);
  await cluster.jobReaches('train', { phase: 'Running', retriesLeft: 3 });
});

it('runs a program that always crashes once more than it has retries', async () => {
  const { cluster, ledger } = await startFleet(['a']);
  const budgets = [0, 1, 2];
  await cluster.apply(
    ...budgets.map((retries) =>
      ledger.job(`retries-${retries}`, { chips: 1, script: 'exit 7', recovery: { retries } }),
    ),
  );
  for (const retries of budgets) {
    const name = `retries-${retries}`;
    await cluster.jobReaches(name, { phase: 'Failed', retriesLeft: 0, reason: /code 7; no retries are left/ });
    expect(ledger.starts(name)).toHaveLength(retries + 1);
  }
});

it('charges one retry when the ranks of a gang crash together', async () => {
  const { cluster, ledger } = await startFleet(['a']);
  const script = `[ "$MUSTER_ATTEMPT" = 1 ] || exec sleep 600; ${cluster.gate('crash')}; exit 1`;
  await ledger.run('train', { replicas: 4, chips: 1, script });

  cluster.open('crash');
  await cluster.reaches('incidents', 'train-1', { stage: 'Recovered', charge: 'Spent' });
  expect((await cluster.get('jobs', 'train')).status).toMatchObject({ attempt: 2, retriesLeft: 2, incidents: 1 });
});

it('fails a job that asked never to restart, and ends its other ranks', async () => {
  const { cluster, ledger } = await startFleet(['a']);
  await ledger.run('once', { replicas: 2, chips: 1, recovery: { restart: 'never' } });

  cluster.setChips('a', { 1: 'Critical' });
  await cluster.jobReaches('once', { phase: 'Failed', reason: /chip 1 of a.*restart is never/ });
  await until('both ranks to end', () => ledger.alive().length === 0);
  expect(ledger.starts()).toHaveLength(2);
});

it("keeps the end of a failed pod's log after its host is gone", async () => {
  const { cluster, ledger } = await startFleet(['a']);
  const script = 'seq 5000; echo "out of memory" >&2; exit 9';
  await cluster.apply(ledger.job('train', { script, recovery: { restart: 'never' } }));
  await cluster.jobReaches('train', { phase: 'Failed' });

  await cluster.killHost('a');
  await cluster.delete('hosts', 'a');
  await cluster.kill(cluster.coordinator);
  await cluster.startCoordinator();

  const [fault] = (await cluster.get('incidents', 'train-1')).status.faults;
  expect(fault).toMatchObject({ reason: 'pod-failed', host: 'a', exitCode: 9 });
  expect(fault.logTail).toMatch(/^4\d{3}\n[^]*\n5000\nout of memory\n$/);
  expect((await cluster.muster(['logs', 'train', '--first-failure'])).stdout).toContain('out of memory');
});
