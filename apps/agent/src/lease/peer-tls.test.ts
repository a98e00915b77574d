import { once } from 'node:events';
import { connect } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { PeerTls } from './peer-tls.ts';

const [host, witness, stranger] = ['host', 'witness', 'stranger'].map((secret) => new PeerTls(secret));
const REQUEST = { term: '0123456789abcdef', trial: false };

async function serve(tls: PeerTls) {
  const asked = [];
  const server = tls.createServer({
    knows: (key) => key === host.publicKey,
    answer: (key, request) => ({ leaseMs: asked.push([key, request]) }),
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  const { port } = server.address();
  const ask = (from: PeerTls) =>
    new Promise((resolve) =>
      from.ask({ host: 'w', address: '127.0.0.1', port, key: witness.publicKey }, REQUEST, resolve),
    );
  return { asked, ask, port };
}

test('a witness answers the host that it knows, after garbage from others too', async () => {
  const { asked, ask, port } = await serve(witness);
  await once(
    connect(port, '127.0.0.1')
      .end('GET / HTTP/1.1\r\n\r\n')
      .on('error', () => {})
      .resume(),
    'close',
  );
  expect(await ask(host)).toEqual({ leaseMs: 1 });
  expect(asked).toEqual([[host.publicKey, REQUEST]]);
});

test('a witness hears nothing from a stranger, even one that gives the public key of a host', async () => {
  const { asked, ask } = await serve(witness);
  const impostor = Object.assign(new PeerTls('impostor'), { publicKey: host.publicKey });
  expect([await ask(stranger), await ask(impostor), asked]).toEqual([null, null, []]);
});

test("a host takes no answer from another agent at its witness's address", async () => {
  const { asked, ask } = await serve(stranger);
  expect([await ask(host), asked]).toEqual([null, []]);
});
