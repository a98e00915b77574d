// Oversized, nested and flooding input for a cluster of our own, on loopback. For the tests and the benchmark.
import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { Header } from 'tar';
import { WebSocket } from 'ws';
import { job, until } from '../cluster.mjs';
import { hello } from '../sockets.mjs';
import { range } from './flooder.mjs';

const MIB = 2 ** 20;
const SPACES = Buffer.alloc(MIB, ' ');
const nested = (depth) => '['.repeat(depth) + ']'.repeat(depth);
const mapping = (length, value) => Object.fromEntries(range(length, (at) => [`k${at.toString(36)}`, value]));

function* endlessly(part) {
  for (;;) yield part;
}

async function closing({ socket }) {
  const [code, reason] = await once(socket, 'close');
  return `${code} ${reason}`;
}

/** A client's frame of under 126 bytes. A mask of zeros changes nothing. */
function frameOf(opcode, text) {
  return Buffer.concat([Buffer.of(0x80 | opcode, 0x80 | text.length, 0, 0, 0, 0), Buffer.from(text)]);
}

/** Writes `part` over and over, reading nothing, until the coordinator hangs up or has taken `mostBytes`. */
async function pour(socket, part, mostBytes = Infinity) {
  const chunk = Buffer.concat(Array(Math.ceil(MIB / part.length)).fill(part));
  for (let bytes = 0; bytes < mostBytes; bytes += chunk.length)
    if (await new Promise((written) => socket.write(chunk, written))) return 'closed';
  return 'taken';
}

function withoutReading({ socket }) {
  socket.pause();
  return socket._socket;
}

function tarOf(entries, ...rest) {
  const headers = entries.map((entry) => {
    const block = Buffer.alloc(512);
    new Header({ type: 'File', size: 0, mode: 0o644, ...entry }).encode(block);
    return block;
  });
  return Buffer.concat([gzipSync(Buffer.concat(headers)), ...rest]);
}

const applying = (template) => JSON.stringify([job('flood', template)]);

const closingOn = (frame) => async (flooder) => {
  const agent = await flooder.openAgent();
  agent.send(flooder.once(frame));
  return closing(agent);
};

const heartbeat = frameOf(0x1, JSON.stringify({ v: 1, type: 'heartbeat', sentAt: 1 }));

/**
 * `attempt` resolves to what the coordinator made of it, which `outcome` matches. `clients` make attempts side by side,
 * and `attempts` is the least that each makes. A flood within the limits is not refused, only made to wait its turn.
 */
export const FLOODS = [
  {
    name: 'bodies of a terabyte',
    outcome: /413.*limit of 4 MiB/s,
    clients: 8,
    attempt: (flooder) => flooder.exchange(flooder.head('POST /api/v1/apply', { 'content-length': 2 ** 40 })),
  },
  {
    name: 'endless chunked bodies',
    outcome: /413.*limit of 4 MiB|^closed/s,
    clients: 8,
    attempt: (flooder) =>
      flooder.exchange(
        flooder.head('POST /api/v1/apply', { 'transfer-encoding': 'chunked' }),
        endlessly(`10000\r\n${' '.repeat(2 ** 16)}\r\n`),
      ),
  },
  {
    name: '400 bodies that stop short of 4 MiB',
    isRefused: false,
    outcome: /^[0-7] bodies were read/,
    async attempt(flooder) {
      return flooder.once(async () => {
        const head = flooder.head('POST /api/v1/apply', { 'content-length': 4 * MIB });
        const [before, sockets] = [
          bytesReadBy(flooder.cluster),
          await Promise.all(range(400, () => flooder.connect())),
        ];
        for (const socket of sockets)
          for (const part of [head, SPACES, SPACES, SPACES, SPACES.subarray(1)]) socket.write(part);
        await settled(() => bytesReadBy(flooder.cluster) >> 20);
        // Node reads up to 128 KiB ahead on each of the others.
        const bodies = (bytesReadBy(flooder.cluster) - before - 400 * 2 ** 17) / (4 * MIB);
        return `${Math.max(Math.round(bodies), 0)} bodies were read`;
      });
    },
  },
  {
    name: 'JSON nested 100,000 deep',
    outcome: /^400 .*nested more than 100 levels/,
    clients: 8,
    attempt: (flooder) =>
      flooder.apply(() => applying({ podTemplate: { spec: { x: '?' } } }).replace('"?"', nested(100_000))),
  },
  {
    name: 'a million empty documents',
    outcome: /^413 .*more than 400000 values/,
    clients: 8,
    attempt: (flooder) => flooder.apply(() => JSON.stringify(Array(1e6).fill({}))),
  },
  {
    name: 'mappings of 300,000 keys',
    outcome: /^413 .*more than 20000 fields/,
    clients: 8,
    attempt: (flooder) => flooder.apply(() => applying({ env: mapping(300_000, null) })),
  },
  {
    name: 'lists of 390,000 wrong values',
    outcome: /^400 .*command\[0\]: must be text/,
    clients: 8,
    attempt: (flooder) => flooder.apply(() => applying({ command: Array(390_000).fill(null) })),
  },
  {
    name: '100,000 wrong host names',
    clients: 4,
    outcome: /^400 .*hosts\[0\]: must be/,
    attempt: (flooder) =>
      flooder.send(
        'POST',
        'cordon',
        flooder.once(() => JSON.stringify({ hosts: Array(1e5).fill('!') })),
        flooder.cluster.token,
      ),
  },
  {
    name: 'headers and queries of 20 KiB',
    outcome: /^HTTP\/1.1 431/,
    clients: 8,
    attempt: (flooder, at) =>
      flooder.exchange(
        at % 2
          ? flooder.head(`GET /api/v1/jobs?${'a=1&'.repeat(5000)}`)
          : flooder.head('GET /', mapping(3000, 'value')),
      ),
  },
  {
    name: 'requests with a wrong token',
    outcome: /^401/,
    clients: 32,
    attempts: 20,
    attempt: (flooder) => flooder.send('GET', 'hosts', undefined, 'guess'),
  },
  {
    name: 'sign-ins: guesses, and large bodies',
    outcome: /^HTTP\/1.1 (401|413.*limit of 16 KiB)/s,
    clients: 32,
    attempts: 20,
    attempt(flooder, at) {
      const body = '{"token": "guess"}';
      const headers = { origin: 'http://muster', 'content-length': at % 2 ? body.length : MIB };
      return flooder.exchange(flooder.head('POST /api/v1/session', headers, null) + body);
    },
  },
  {
    name: 'pipelined requests, never read',
    outcome: /^closed/,
    clients: 8,
    attempt: async (flooder) =>
      pour(await flooder.connect(), Buffer.from(flooder.head('GET /assets/dashboard.js', {}, null))),
  },
  {
    name: 'idle connections',
    outcome: /^the oldest is closed/,
    async attempt(flooder) {
      const oldest = (await flooder.connect()).resume();
      for (let opened = 0; opened < 11_000 && !oldest.destroyed; opened += 100)
        await Promise.all(range(100, () => flooder.connect()));
      await until('the oldest to be closed', () => oldest.destroyed, 10_000);
      return 'the oldest is closed';
    },
  },
  {
    name: 'large lists, never read',
    outcome: /^HTTP\/1.1 503.*128 MiB unread/s,
    attempts: 20,
    async attempt(flooder) {
      await flooder.fillFleet();
      for (;;) {
        const socket = await flooder.connect();
        socket.write(flooder.head('GET /api/v1/jobs'));
        await once(socket, 'readable');
        const status = String(socket.read('HTTP/1.1 200'.length));
        if (!status.endsWith('200')) return status + String(socket.read());
      }
    },
  },
  {
    name: 'watchers that never read',
    outcome: /503/,
    attempts: 20,
    async attempt(flooder) {
      await flooder.fillFleet();
      try {
        for (;;) withoutReading(await flooder.open('watch'));
      } catch (error) {
        return error.message;
      }
    },
  },
  {
    name: 'pings from a watcher that never reads',
    isRefused: false,
    outcome: /^taken/,
    attempt: async (flooder) =>
      pour(withoutReading(await flooder.open('watch?kind=Quota')), frameOf(0x9, 'x'.repeat(125)), 128 * MIB),
  },
  {
    name: 'large watch and exec frames',
    outcome: /^1009/,
    clients: 4,
    attempts: 2,
    async attempt(flooder, at) {
      const connection = await flooder.open(at % 2 ? 'watch?kind=Quota' : 'exec?pod=any');
      connection.send(Buffer.alloc(MIB + 1));
      return closing(connection);
    },
  },
  {
    name: 'nested exec frames',
    outcome: /nested more than 100 levels/,
    clients: 4,
    async attempt(flooder) {
      const exec = await flooder.open('exec?pod=any');
      exec.send(`{"command": ${nested(100_000)}}`);
      return String((await once(exec.socket, 'message'))[0]);
    },
  },
  {
    name: 'uploads padded with 1 GiB of zeros',
    outcome: /^400 .*goes on past the end/,
    attempt: (flooder) =>
      flooder.upload(flooder.once(() => tarOf([{ path: 'a' }], ...Array(64).fill(gzipSync(Buffer.alloc(16 * MIB)))))),
  },
  {
    name: 'uploads of too many files',
    outcome: /^413 .*100000 files and folders/,
    attempt: (flooder) =>
      flooder.upload(flooder.once(() => tarOf(range(1000, (at) => ({ path: `${at}/${'a/'.repeat(110)}file` }))))),
  },
  {
    name: 'uploads of a sparse terabyte',
    outcome: /^400 .*sparse file/,
    attempt: (flooder) =>
      flooder.upload(
        flooder.once(() => {
          const { dir } = flooder.cluster;
          fs.writeFileSync(join(dir, 'holes'), 'start');
          fs.truncateSync(join(dir, 'holes'), 2 ** 40);
          return execFileSync('tar', ['-czSC', dir, '--format=pax', 'holes']);
        }),
      ),
  },
  {
    name: 'agent frames of 16 MiB',
    outcome: /^(1009|1006)/,
    clients: 4,
    attempt: closingOn(() => Buffer.alloc(16 * MIB)),
  },
  {
    name: 'agent frames nested 100,000 deep',
    outcome: /^1008 .*nested more than 100 levels/,
    clients: 4,
    attempt: closingOn(() => nested(100_000)),
  },
  {
    name: 'agent frames of 190,000 wrong pods',
    outcome: /^1008 .*pods\[0\].id: is required/,
    clients: 4,
    attempt: closingOn(() => JSON.stringify({ ...hello, pods: Array(190_000).fill({}) })),
  },
  {
    name: 'invalid agent frames',
    outcome: /^1008 bad message/,
    clients: 8,
    attempts: 5,
    async attempt(flooder) {
      const agent = await flooder.openAgent();
      agent.socket._socket.write(flooder.once(() => Buffer.concat(Array(50_000).fill(frameOf(0x1, '{')))));
      return closing(agent);
    },
  },
  {
    name: 'heartbeats without a pause',
    isRefused: false,
    outcome: /^taken/,
    async attempt(flooder) {
      const { socket } = await flooder.once(() => flooder.openAgent());
      // The answers are read, and thrown away unparsed.
      return pour(socket._socket.removeAllListeners('data').resume(), heartbeat, 8 * MIB);
    },
  },
  {
    name: 'heartbeats of an agent that never reads',
    outcome: /^closed/,
    attempt: async (flooder) => pour(withoutReading(await flooder.openAgent()), heartbeat),
  },
  {
    name: "a host's sockets, each with most of a frame",
    outcome: /^8 stay open/,
    async attempt(flooder) {
      const credential = await flooder.once(() => flooder.joinHost());
      const sockets = [];
      while (sockets.length < 100) {
        const { socket } = await flooder.open('agent', credential);
        socket.send(SPACES, { fin: false });
        sockets.push(socket);
      }
      const open = () => sockets.filter(({ readyState }) => readyState === WebSocket.OPEN).length;
      await until('the older sockets to be closed', () => open() <= 8, 5000);
      return `${open()} stay open`;
    },
  },
  {
    name: 'hellos with 4,000 unknown pods',
    isRefused: false,
    outcome: /"welcome"/,
    attempts: 5,
    async attempt(flooder) {
      const agent = await flooder.open('agent', await flooder.once(() => flooder.joinHost()));
      const owner = { kind: 'Job', name: 'a', uid: '0'.repeat(16) };
      const pod = { name: 'a', namespace: 'a', owner, rank: 0, attempt: 0, chips: [], port: 1 };
      const demand = { chipShare: 0, milliCpu: 0, memoryMiB: 0 };
      agent.send({ ...hello, pods: range(4000, () => ({ id: randomBytes(8).toString('hex'), ...pod, demand })) });
      return String((await once(agent.socket, 'message'))[0]);
    },
  },
  {
    name: 'more watchers than the limit',
    outcome: /503/,
    async attempt(flooder) {
      try {
        for (;;) await Promise.all(range(64, () => flooder.open('watch?kind=Quota')));
      } catch (error) {
        return error.message;
      }
    },
  },
];

function bytesReadBy({ coordinator }) {
  return Number(/^rchar: (\d+)/.exec(fs.readFileSync(`/proc/${coordinator.pid}/io`, 'utf8'))[1]);
}

/** Waits until a figure has stopped changing. */
async function settled(read) {
  const figures = [];
  await until('the coordinator to stop reading', () => figures.push(read()) > 15 && figures.at(-1) === figures.at(-15));
}
