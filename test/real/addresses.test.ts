// Ranks in network namespaces of their own really meet at MASTER_ADDR.
import { expect, onTestFinished, test } from 'vitest';
import { Network } from '../beds/network.mjs';
import { job, until } from '../support/cluster.mjs';

/** Rank 0 listens on the very address that it was given, and greets each rank that connects. */
const MEET = `
  const net = require('node:net');
  const { MASTER_ADDR: host, MASTER_PORT: port, MUSTER_RANK: rank, GLOO_SOCKET_IFNAME: name } = process.env;
  const dial = () => net.connect(port, host).on('data', (text) => console.log(String(text))).on('error', () => setTimeout(dial, 50));
  if (rank === '0') net.createServer((peer) => peer.on('error', () => {}).end('met at ' + host + ' by ' + name)).listen(port, host, dial);
  else dial();
  setInterval(() => {}, 1000);`;

async function startNetwork(): Promise<Network> {
  const network = await Network.start({});
  onTestFinished(() => network.stop());
  return network;
}

function gang(fields = {}) {
  const manifest = job('meet', { replicas: 2, chips: 8, ...fields });
  manifest.spec.template.command = [process.execPath, '-e', MEET];
  return manifest;
}

async function expectMeeting(network: Network, attempt: number, address: string) {
  await network.jobReaches('meet', { phase: 'Running', attempt });
  const { pods } = (await network.get('jobs', 'meet')).status;
  for (const { name } of pods)
    await until(`${name} to meet rank 0`, async () => (await network.podLog(name)).includes(`met at ${address}`));
  return pods;
}

test('a head that joined by 127.0.0.1 leads a gang at the address by which workers reach the coordinator', async () => {
  const network = await startNetwork();
  await network.addHead('head');
  await network.apply(gang());
  await network.addHost('worker');
  expect(await expectMeeting(network, 1, '192.0.2.1')).toMatchObject([{ host: 'head' }, { host: 'worker' }]);
});

test('a host that insists on loopback is ganged only with its own machine', async () => {
  const network = await startNetwork();
  await network.addHead('head', ['--address', '127.0.0.1']);
  await network.addHost('worker');
  await network.apply(gang());
  await network.jobReaches('meet', { phase: 'Pending', reason: /cannot reach head .*--address/ });
  await network.addHead('twin', ['--address', '127.0.0.1']);
  expect(await expectMeeting(network, 1, '127.0.0.1 by lo')).toMatchObject([{ host: 'head' }, { host: 'twin' }]);
});

test('a spare leads the gang at the address and on the interface that its host has now', async () => {
  const network = await startNetwork();
  for (const [at, name] of ['a', 'b'].entries()) {
    await network.addHost(name);
    await network.moveTo(name, `198.51.100.${at + 1}`);
  }
  await network.apply(gang({ spares: 1 }));
  await expectMeeting(network, 1, '198.51.100.1 by eth1');
  await network.addHost('c');
  const spareAt = (address: string) =>
    until(`a spare at ${address}`, async () =>
      (await network.list('pods')).find(({ status }) => status.phase === 'Waiting' && status.address === address),
    );
  await spareAt('192.0.2.4');

  await network.moveTo('c', '198.51.100.99');
  const spare = await spareAt('198.51.100.99');
  network.setChips('a', { 0: 'Critical' });
  const [leader] = await expectMeeting(network, 2, '198.51.100.99 by eth1');
  expect(leader).toMatchObject({ name: spare.metadata.name, address: '198.51.100.99' });
});
