// The failover of docs/operations.md, between two machines that share only the replica's folder and an address.
import { once } from 'node:events';
import { mkdirSync, writeFileSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { expect, it, onTestFinished } from 'vitest';
import { CACHE, Containment } from '../beds/containment.mjs';
import { Cluster, isAlive, job, MUSTER, until } from '../support/cluster.mjs';

const PORT = 7420;
const DATA_DIR = '/var/lib/muster';
const LITESTREAM = `${CACHE}/litestream/bin/litestream`;

async function startMachine() {
  const box = await Containment.start();
  onTestFinished(() => box.stop());
  return box;
}

/** Every address of the machine, so it speaks TLS unasked. */
async function serve(box: Containment) {
  const args = [MUSTER, 'serve', '--data-dir', DATA_DIR, '--listen', `0.0.0.0:${PORT}`];
  const child = box.spawn(process.execPath, args, { stdio: ['ignore', 'pipe', 'ignore'] });
  expect(String(await once(child.stdout, 'data'))).toContain('https://');
  return box.forward(PORT);
}

/** As a DNS name or a floating IP is. */
async function startMovableAddress() {
  const address = { url: '', port: 0 };
  const server = createServer((near) => {
    const far = connect(address.port, '127.0.0.1');
    for (const [from, to] of [
      [near, far],
      [far, near],
    ])
      from.on('error', () => to.destroy()).pipe(to);
  }).listen(0, '127.0.0.1');
  onTestFinished(() => void server.close());
  await once(server, 'listening');
  address.url = `https://127.0.0.1:${server.address().port}`;
  return address;
}

it('fails over to a second machine from a Litestream replica, under running jobs', async () => {
  const fleet = new Cluster();
  onTestFinished(() => fleet.stop());
  const [first, second, address] = [await startMachine(), await startMachine(), await startMovableAddress()];
  const muster = async (words: string, input?: object) => {
    const { code, stdout, stderr } = await fleet.muster(words.split(' '), { input: JSON.stringify(input) });
    expect(code, stderr).toBe(0);
    return stdout;
  };
  const script = `echo $$ >> ${fleet.dir}/starts; ${fleet.gate('finish')}`;
  const pids = () => fleet.read('starts').trim().split('\n').map(Number);
  const replica = `file://${fleet.dir}/replica`;

  address.port = await serve(first);
  fleet.url = address.url;
  fleet.token = await first.sh(`cat ${DATA_DIR}/admin.token`);
  mkdirSync(fleet.dataDir);
  writeFileSync(`${fleet.dataDir}/join.token`, await first.sh(`cat ${DATA_DIR}/join.token`));
  await muster(`backup ${fleet.dir}/keys.backup`);
  const replicate = `echo $$ > /run/litestream.pid; exec ${LITESTREAM} replicate ${DATA_DIR}/muster.db ${replica}`;
  first.spawn('sh', ['-c', replicate], { stdio: 'ignore' });

  for (const host of ['a', 'b']) fleet.startAgent(host);
  await muster('apply -f -', job('train', { script, replicas: 2, chips: 6 }));
  await muster('wait job train --for Running');
  await until('the replica to have the running job', () =>
    second.sh(`rm -f probe.db*; ${LITESTREAM} restore -o probe.db ${replica}; grep -ac '2 pods ready' probe.db`),
  );

  // The last writes never reach the replica.
  await first.sh('kill -KILL $(cat /run/litestream.pid)');
  const late = job('late', { script, chips: 2 });
  await muster('apply -f -', late);
  await until('every pod to start', () => pids().length === 3);
  const before = pids();
  await first.stop();

  await second.sh(`${LITESTREAM} restore -o replica.db ${replica}`);
  await second.sh(
    `${process.execPath} ${MUSTER} restore ${fleet.dir}/keys.backup --database replica.db --data-dir ${DATA_DIR}`,
  );
  address.port = await serve(second);
  expect((await fleet.muster(['status'])).stderr).toContain('muster confirm token old-admin-token');
  fleet.token = await second.sh(`cat ${DATA_DIR}/admin.token`);
  await muster('confirm hosts --all');
  const status = async () => JSON.parse(await muster('adopt -o json'));
  await until('the hosts to confirm the job', async () => (await status()).held.length === 0);
  expect((await status()).strays.map(({ spec }) => spec.owner.name)).toEqual(['late']);
  await muster('apply -f -', late);
  await muster('adopt --all');
  expect(before.filter(isAlive)).toEqual(before);

  fleet.open('finish');
  for (const name of ['train', 'late']) {
    await muster(`wait job ${name} --for Succeeded`);
    expect(JSON.parse(await muster(`get job ${name} -o json`)).status.attempt).toBe(1);
  }
  expect(pids()).toEqual(before);
});
