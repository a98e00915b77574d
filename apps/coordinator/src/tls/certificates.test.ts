import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { connect, createServer } from 'node:tls';
import { trusting } from '@muster/service/trust';
import { expect, it, onTestFinished, vi } from 'vitest';
import { keepRenewed, operatorCertificates, ownCertificates, rootFingerprintOf } from './certificates.ts';

const DAY_MS = 86_400_000;
const log = { info: vi.fn(), warn: vi.fn(), error: vi.fn() };

function folder() {
  const dir = mkdtempSync(join(tmpdir(), 'muster-test-'));
  onTestFinished(() => rmSync(dir, { recursive: true }));
  return dir;
}

/** An echo server whose clock starts at `now`, and moves when `checkAt` is called. */
async function serve(source, ca: () => string, now: number) {
  const served = await source(now);
  const server = createServer(served, (socket) => socket.on('error', () => {}).pipe(socket)).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => void server.close());
  let check;
  keepRenewed({
    source,
    served,
    server,
    log,
    clock: { now: () => now, after: (_ms, run) => ((check = run), () => {}) },
  });
  const dial = async () => {
    const socket = connect({ host: '127.0.0.1', port: server.address().port, ...trusting(ca()) });
    onTestFinished(() => void socket.destroy());
    await once(socket, 'secureConnect');
    return socket;
  };
  const serial = async () => (await dial()).getPeerCertificate().serialNumber;
  return { dial, serial, checkAt: (time: number) => ((now = time), check()) };
}

it('renews its own certificate before it expires, under the same CA, and keeps connections open', async () => {
  const dir = folder();
  const source = ownCertificates(dir, ['localhost'], log);
  const server = await serve(source, () => readFileSync(join(dir, 'ca.crt'), 'utf8'), Date.now() - 70 * DAY_MS);
  const [old, first] = [await server.dial(), await server.serial()];

  server.checkAt(Date.now());
  await expect.poll(server.serial, { timeout: 20_000 }).not.toBe(first);
  const { valid_to } = (await server.dial()).getPeerCertificate();
  expect(Date.parse(valid_to) - Date.now()).toBeGreaterThan(89 * DAY_MS);
  old.write('still here');
  expect(String(await once(old, 'data'))).toBe('still here');
});

it('keeps its certificate across a restart, unless a name is new', async () => {
  const dir = folder();
  const start = (...names: string[]) => ownCertificates(dir, names, log)(Date.now());
  const first = await start('localhost', '::1', '10.0.0.1');
  expect(await start('localhost', '::1', '10.0.0.1')).toEqual(first);
  const renamed = await start('muster.example');
  expect(renamed.cert).not.toBe(first.cert);
  expect(rootFingerprintOf(renamed)).toBe(rootFingerprintOf(first));
});

it("follows the operator's files, and serves on while they are half replaced", async () => {
  const dir = folder();
  const files = { cert: join(dir, 'chain.pem'), key: join(dir, 'key.pem') };
  const before = await ownCertificates(dir, ['a'], log)(Date.now());
  const after = await ownCertificates(dir, ['b'], log)(Date.now());
  for (const part of ['cert', 'key']) writeFileSync(files[part], before[part]);
  const server = await serve(operatorCertificates(files), () => readFileSync(join(dir, 'ca.crt'), 'utf8'), Date.now());
  const first = await server.serial();

  writeFileSync(files.cert, after.cert);
  server.checkAt(Date.now());
  await expect.poll(() => log.warn.mock.calls.length).toBe(1);
  expect(await server.serial()).toBe(first);
  writeFileSync(files.key, after.key);
  server.checkAt(Date.now());
  await expect.poll(server.serial, { timeout: 20_000 }).not.toBe(first);
});
