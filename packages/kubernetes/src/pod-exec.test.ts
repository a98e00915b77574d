import { once } from 'node:events';
import type { AddressInfo } from 'node:net';
import { PassThrough } from 'node:stream';
import { systemClock } from '@muster/model';
import { expect, onTestFinished, test } from 'vitest';
import { WebSocket, WebSocketServer } from 'ws';
import { FROM_POD_TEMPLATE, NAME, POD_ID } from './objects.ts';
import { execInPod } from './pod-exec.ts';

const frame = (channel: number, text: string) => Buffer.concat([Buffer.of(channel), Buffer.from(text)]);
const SUCCESS = frame(3, '{"status":"Success"}');
type Answer = (socket: WebSocket, command: string[]) => void;

function answerWith(socket: WebSocket, ...frames: Buffer[]) {
  for (const each of frames) socket.send(each);
  socket.close();
}

async function run(
  answer: Answer,
  { pod = {}, template = {}, annotations = {}, ...exec }: Record<string, object> = {},
) {
  const server = new WebSocketServer({ host: '127.0.0.1', port: 0 });
  onTestFinished(() => server.close());
  await once(server, 'listening');
  server.on('connection', (socket, { url }) => answer(socket, new URL(url!, 'ws://x').searchParams.getAll('command')));
  const url = `ws://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const address = { namespace: 'default', name: 'p' };
  const object = {
    metadata: { ...address, labels: { [POD_ID]: 'id' }, annotations: { [NAME]: 'default/p', ...annotations } },
    spec: { nodeName: 'n', containers: [{ name: 'main' }] },
    status: { phase: 'Running' },
  };
  const context = {
    clock: systemClock,
    api: { connect: async (path: string, protocols: string[]) => new WebSocket(url + path, protocols) },
    pods: { get: () => object },
    engine: { fleet: { pools: new Map([['owner', { revision: 'new', spec: { template } }]]) } },
  };
  const record = { ...address, id: 'id', kind: 'pool', revision: 'new', owner: { kind: 'Pool', uid: 'owner' }, ...pod };
  const [stdin, stdout, stderr] = [new PassThrough(), new PassThrough(), new PassThrough()];
  const call = { command: ['ls'], users: null, stdin, stdout, stderr, signal: new AbortController().signal, ...exec };
  const result = await execInPod(context as never, record as never, call);
  return { ...result, stdout: String(stdout.read() ?? ''), stderr: String(stderr.read() ?? '') };
}

const succeeds: Answer = (socket) => answerWith(socket, frame(1, '42\n'), SUCCESS);

test("the shell's line is left out, however the output is split and ordered", async () => {
  const frames = [frame(1, ''), frame(2, 'early'), frame(1, '4'), frame(1, '2\nout'), frame(1, 'put'), SUCCESS];
  const result = await run((socket) => answerWith(socket, ...frames));
  expect(result).toEqual({ exitCode: 0, timedOut: false, stdout: 'output', stderr: 'early' });
});

test("the command's end is taken from the output, though the background holds that open", async () => {
  const result = await run((socket, [, , , mark]) => {
    const end = `\u001e${mark}007`;
    const pieces = ['42\n\u001e', `x${mark}\u001e`, ...end.match(/.{1,7}/gs)!, 'from the background'];
    for (const each of [...pieces.map((piece) => frame(1, piece)), frame(2, `oh${end}`)]) socket.send(each);
  });
  expect(result).toMatchObject({ exitCode: 7, stdout: expect.stringMatching(/^.x[-\w]{36}.$/), stderr: 'oh' });
});

test('a broken connection is no success, and the command is killed', async () => {
  const scripts: string[] = [];
  const running = run((socket, command) => {
    scripts.push(command[2]);
    answerWith(socket, ...(scripts.length === 1 ? [frame(1, '42\n')] : [SUCCESS]));
  });
  await expect(running).rejects.toThrow('the connection to the API server broke');
  expect(scripts[1]).toBe('kill -9 -42 || kill -9 42');
});

test("someone else's pod is refused, even to an admin, and so is a placeholder", async () => {
  await expect(run(succeeds, { pod: { kind: 'foreign' } })).rejects.toThrow("is not Muster's");
  await expect(run(succeeds, { pod: { kind: 'spare', owner: { kind: 'Spares' } } })).rejects.toThrow("spare's place");
  await expect(run(succeeds, { pod: { id: 'earlier' } })).rejects.toThrow('not running');
});

test.each([
  ['has none', {}, true],
  ['has one', { template: { podTemplate: {} } }, false],
  [
    'had one that its pool has dropped',
    { pod: { revision: 'old' }, annotations: { [FROM_POD_TEMPLATE]: 'true' } },
    false,
  ],
  [
    'had none before its pool changed',
    { pod: { revision: 'old' }, annotations: { [FROM_POD_TEMPLATE]: 'false' } },
    true,
  ],
  ['may have had one', { pod: { revision: 'old' } }, false],
])('a podTemplate takes a token with root: a pod that %s', async (_, setting, isOpen) => {
  const outcome = (users: string[]) =>
    run(succeeds, { ...setting, users }).then(
      () => true,
      ({ code }) => code,
    );
  expect([await outcome([]), await outcome(['root'])]).toEqual([isOpen || 'forbidden', true]);
});
