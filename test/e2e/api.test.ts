import { limits } from '@muster/model';
import { expect, it } from 'vitest';
import { job } from '../support/cluster.mjs';
import { startFleet } from '../support/fixture.ts';

const APPLY = '/api/v1/apply';

it('puts, gets, lists and deletes a job in the namespace of its URL', async () => {
  const { cluster } = await startFleet();
  const path = 'namespaces/lab/jobs/train';
  const created = await cluster.api('PUT', path, job('train'));
  expect(created).toMatchObject({ metadata: { namespace: 'lab' }, spec: { recovery: { retries: 3 } } });
  expect(await cluster.api('GET', path)).toEqual(created);
  expect(await cluster.api('PUT', path, created)).toEqual(created);
  expect(await cluster.list('namespaces/lab/jobs')).toEqual([created]);
  expect(await cluster.list('namespaces/default/jobs')).toEqual([]);

  const edited = await cluster.api('PUT', path, job('train', { replicas: 2 }));
  expect(edited).toMatchObject({ metadata: created.metadata, spec: { replicas: 2 } });
  await expect(cluster.api('PUT', path, job('other'))).rejects.toThrow('400 metadata.name: differs from "train"');

  expect(await cluster.api('DELETE', path)).toEqual(edited);
  for (const method of ['GET', 'DELETE']) {
    await expect(cluster.api(method, path)).rejects.toThrow('404 job train not found in namespace lab');
  }
});

it('starts a waiting job when a host is given the label that it selects', async () => {
  const { cluster, ledger } = await startFleet(['a', 'b']);
  await cluster.apply(ledger.job('picky', { hostSelector: { rack: 'r7' } }));
  const host = await cluster.get('hosts', 'b');
  await cluster.api('PUT', 'hosts/b', { ...host, metadata: { ...host.metadata, labels: { rack: 'r7' } } });
  expect(await ledger.running('picky', 1)).toMatchObject([{ host: 'b' }]);
});

it('names every problem of an apply, and changes nothing', async () => {
  const { cluster } = await startFleet();
  const items = [job('fine'), job('Bad_Name', { chips: 1.5 }), job('misspelt', { recovery: { retrys: 1 } })];
  const { status, body } = await cluster.request('POST', APPLY, { body: { items } });

  expect(status).toBe(400);
  expect(body.problems.map(({ path }) => path.join('.'))).toEqual([
    'items.1.metadata.name',
    'items.1.spec.template.chips',
    'items.2.spec.recovery.retrys',
  ]);
  expect(await cluster.list('jobs')).toEqual([]);
});

it('applies nothing when one resource conflicts with what is running', async () => {
  const { cluster, ledger } = await startFleet(['a']);
  const ranks = await ledger.run('train');
  const before = await cluster.list('jobs');

  const apply = cluster.apply(ledger.job('fine'), ledger.job('train', { replicas: 2 }));
  await expect(apply).rejects.toThrow('409 items[1].spec.replicas: cannot change');
  await expect(cluster.apply(job('twin'), job('twin'))).rejects.toThrow('appears twice');
  expect(await cluster.list('jobs')).toEqual(before);
  expect(ledger.starts()).toEqual(ranks);
});

it('shows in a dry run what would happen, and does none of it', async () => {
  const { cluster, ledger } = await startFleet(['a']);
  const items = [ledger.job('first', { chips: 8, priority: 1 }), ledger.job('second', { chips: 8 })];
  expect((await cluster.api('POST', 'apply?dryRun=true', { items })).items).toMatchObject([
    { outcome: 'created', resource: { status: { pods: [{ host: 'a', chips: [0, 1, 2, 3, 4, 5, 6, 7] }] } } },
    { outcome: 'created', resource: { status: { pods: [], reason: expect.stringContaining('short of free chips') } } },
  ]);
  await cluster.api('PUT', 'namespaces/default/jobs/first?dryRun=true', items[0]);
  await expect(cluster.api('POST', 'apply?dryrun=true', { items })).rejects.toThrow('400 dryrun: unknown field');

  expect(await cluster.list('jobs')).toEqual([]);
  await ledger.run('real', { chips: 8 });
  expect(ledger.starts()).toMatchObject([{ job: 'real' }]);
});

it('deletes nothing in a dry run', async () => {
  const { cluster } = await startFleet();
  const [{ resource }] = await cluster.apply(job('kept'));
  const { metadata } = resource;
  expect(await cluster.api('DELETE', 'namespaces/default/jobs/kept?dryRun=true')).toMatchObject({ metadata });
  expect(await cluster.list('jobs')).toMatchObject([{ metadata }]);
  expect(await cluster.list('audit')).toMatchObject([{ type: 'Created' }]);
});

it('takes as many replicas as the limit, and no more', async () => {
  const { cluster } = await startFleet();
  await cluster.apply(job('largest', { replicas: limits.replicas }));
  await expect(cluster.apply(job('larger', { replicas: limits.replicas + 1 }))).rejects.toThrow(
    new RegExp(`400 .*spec.replicas.*${limits.replicas}`),
  );
  expect(await cluster.list('jobs')).toHaveLength(1);
});

it('takes a body as large as the limit, and names the limit for a larger one', async () => {
  const { cluster } = await startFleet();
  const padded = (name: string, bytes: number) => ({ body: JSON.stringify({ items: [job(name)] }).padEnd(bytes) });

  expect(await cluster.request('POST', APPLY, padded('larger', limits.bodyBytes + 1))).toMatchObject({
    status: 413,
    body: { message: expect.stringContaining('limit of 4 MiB') },
  });
  expect(await cluster.request('POST', APPLY, padded('largest', limits.bodyBytes))).toMatchObject({ status: 200 });
  expect(await cluster.list('jobs')).toMatchObject([{ metadata: { name: 'largest' } }]);
});

it('answers a body that is no request at all with a reason', async () => {
  const { cluster } = await startFleet();
  for (const body of ['', '{"items": [', 'null', '[]', '{"items": []}', '{"items": [7]}', '['.repeat(100_000)]) {
    expect(await cluster.request('POST', APPLY, { body }), body.slice(0, 20)).toMatchObject({
      status: 400,
      body: { code: 'invalid', message: expect.stringMatching(/\w/) },
    });
  }
});
