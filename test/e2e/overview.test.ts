import { createHmac } from 'node:crypto';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { expect, it, onTestFinished } from 'vitest';
import { job, until } from '../support/cluster.mjs';
import { startFleet } from '../support/fixture.ts';

it('says in one screen what broke and what was done, and fails until a person has seen to it', async () => {
  const { cluster, ledger } = await startFleet(['a', 'b']);
  const [{ host }] = await ledger.run('train', { chips: 8 });
  expect(await cluster.muster(['status'])).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('Nothing needs a person'),
  });

  cluster.setChips(host, { 3: 'Critical' });
  await ledger.running('train', 2);
  const { code, stdout } = await cluster.muster(['status']);
  expect(code).toBe(1);
  expect(stdout).toMatch(
    /Needs a person:\n.*chip 3 is Unhealthy[^]*What Muster did.*\n.*job\/default\/train +recovered in/,
  );
  expect((await cluster.muster(['top'])).stdout).toMatch(/default\/train +Running +8 /);

  const { body: metrics } = await cluster.request('GET', '/metrics');
  for (const line of [
    'chips{health="Unhealthy"} 1',
    'incidents_total{cause="CardUnhealthy"} 1',
    'recovery_seconds_count 1',
  ]) {
    expect(metrics).toContain(`\nmuster_${line}\n`);
  }
  expect(metrics).not.toContain('train');

  await cluster.muster(['cordon', host, '--chip', '3']);
  expect(await cluster.muster(['status'])).toMatchObject({ code: 0, stdout: expect.stringContaining('Also wrong') });
});

it("reports chip-hours across a restart, and shows a token only its own namespaces' work", async () => {
  const { cluster } = await startFleet(['a']);
  await cluster.apply(job('train', { chips: 8 }));
  await cluster.jobReaches('train', { phase: 'Running' });
  await cluster.api('POST', 'hosts/a/faults', { chip: 0, code: '80E01801' });
  await cluster.jobReaches('train', { phase: 'Recovering' });
  cluster.coordinator.kill('SIGTERM');
  await once(cluster.coordinator, 'exit');
  await cluster.startCoordinator();

  const { namespaces, unavailableByCause } = JSON.parse((await cluster.muster(['report', '-o', 'json'])).stdout);
  const [{ running, starting, lost, lostByCause, goodput }] = namespaces;
  expect(Math.min(running, lost, unavailableByCause.unhealthy)).toBeGreaterThan(0);
  expect(lostByCause).toEqual({ CardUnhealthy: lost });
  expect(goodput).toBeCloseTo(running / (running + starting + lost));
  expect((await cluster.muster(['report', '-o', 'csv'])).stdout).toMatch(
    /^namespace,running,.*,lost_CardUnhealthy\ndefault(,[\d.]+){8}\n$/,
  );

  const { token } = await cluster.api('POST', 'tokens', { name: 'lab', role: 'viewer', namespaces: ['lab'] });
  for (const path of ['usage', 'status']) {
    const { status, body } = await cluster.request('GET', `/api/v1/${path}`, { token });
    expect([status, JSON.stringify(body)]).toEqual([200, expect.not.stringMatching(/default|train/)]);
  }
});

it('keeps status, top and report to the namespace that -n names', async () => {
  const { cluster } = await startFleet(['a']);
  for (const namespace of ['lab', 'shop']) {
    await cluster.apply({ ...job('train', { chips: 1 }), metadata: { name: 'train', namespace } });
    await cluster.muster(['wait', 'job', 'train', '--for', 'Running', '-n', namespace]);
  }
  const output = async (...words) => (await cluster.muster(words)).stdout;

  expect(await output('status')).toMatch(/Jobs +2 Running/);
  expect(await output('status', '-n', 'lab')).toMatch(/Chips +8 Healthy[^]*Jobs +1 Running/);
  for (const command of ['top', 'report']) {
    expect((await output(command, '-n', 'lab')).match(/\b(lab|shop)\b/g)).toEqual(['lab']);
  }
});

it("fetches a host's readings from its agent, and says when it cannot", async () => {
  const { cluster } = await startFleet(['a']);
  const { chips } = await cluster.api('GET', 'hosts/a/readings');
  expect(chips.map(({ id, points }) => [id, points[0].length])).toEqual([0, 1, 2, 3, 4, 5, 6, 7].map((id) => [id, 6]));
  expect(await cluster.list('readings')).toMatchObject([{ name: 'a' }]);
  await cluster.kill(cluster.agents.get('a').process);
  await expect(cluster.api('GET', 'hosts/a/readings')).rejects.toThrow('agent cannot be reached');
});

it('posts one signed webhook for each incident, and goes on trying across a restart', async () => {
  const posts = [];
  let status = 503;
  const receiver = createServer(async (request, response) => {
    posts.push({ status, headers: request.headers, body: await text(request) });
    response.writeHead(status).end();
  }).listen(0, '127.0.0.1');
  await once(receiver, 'listening');
  onTestFinished(() => receiver.close().closeAllConnections());

  const { cluster } = await startFleet(['a']);
  const secret = 'a secret of some length';
  writeFileSync(join(cluster.dir, 'secret'), `${secret}\r\n`);
  async function restart() {
    await cluster.kill(cluster.coordinator);
    await cluster.startCoordinator([
      '--webhook-url',
      `http://127.0.0.1:${receiver.address().port}`,
      '--webhook-secret-file',
      join(cluster.dir, 'secret'),
    ]);
  }
  async function fail(attempt) {
    const { pods } = await cluster.jobReaches('train', { phase: 'Running', attempt });
    await cluster.api('POST', 'hosts/a/faults', { chip: pods[0].chips[0], code: '80E01801' });
  }
  const taken = () => posts.filter((post) => post.status === 200);

  await restart();
  await cluster.apply(job('train', { chips: 1, script: 'echo private; exec sleep 600' }));
  await fail(1);
  await until('a refused post', () => posts.length > 0);
  await restart();
  status = 200;
  await fail(2);
  await until('both to be taken', () => taken().length === 2);
  await fail(3);
  await until('the third', () => taken().length === 3);

  expect(taken().map(({ body }) => JSON.parse(body).data.spec.number)).toEqual([1, 2, 3]);
  const [{ headers, body }] = taken();
  expect(headers['webhook-id']).toBe(posts[0].headers['webhook-id']);
  const signed = `${headers['webhook-id']}.${headers['webhook-timestamp']}.${body}`;
  expect(headers['webhook-signature']).toBe(`v1,${createHmac('sha256', secret).update(signed).digest('base64')}`);
  expect(JSON.parse(body).text).toMatch(/^default\/train, incident 1: simulated chip .*; recovered in/);
  expect(body).not.toContain('private');
});
