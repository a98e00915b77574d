// The floor's coordinator. It answers agents, and takes jobs: it commits a row for each job and pod, orders the pods on
// the hosts in turn, and commits their reports. It decides nothing, checks nothing and tells no pod about its peers.
// At its start it reads every job, pod and host of a real coordinator's database.
import { readFileSync } from 'node:fs';
import * as http from 'node:http';
import * as https from 'node:https';
import { json } from 'node:stream/consumers';
import Sqlite from 'better-sqlite3';
import { WebSocketServer } from 'ws';

const [file, port, realFile] = process.argv.slice(2);
const real = realFile && new Sqlite(realFile);
const loaded = (real ? ['hosts', 'jobs', 'pods'] : []).flatMap((table) =>
  real.prepare(`SELECT record FROM ${table}`).pluck().all().map(JSON.parse),
);

const db = new Sqlite(file);
db.exec('PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE IF NOT EXISTS records (text)');
const insert = db.prepare('INSERT INTO records VALUES (?)');
const store = db.transaction((rows) => rows.forEach((row) => insert.run(JSON.stringify(row))));

const WELCOME = { type: 'welcome', heartbeatMs: 1000, leaseMs: 8000 };
const agents = [];
const reports = [];
let ordered = 0;
let running = 0;

function commitReports() {
  store(reports);
  running += reports.splice(0).filter(({ state }) => state === 'running').length;
}

const pem = process.env.PEM_FILE && readFileSync(process.env.PEM_FILE);
const server = pem ? https.createServer({ key: pem, cert: pem }) : http.createServer();
server.on('request', async (request, response) => {
  if (request.method === 'GET') return response.end(JSON.stringify({ running, loaded: loaded.length }));
  const { items } = await json(request);
  const pods = items.flatMap(({ spec }) =>
    Array.from({ length: spec.replicas }, () => ({ identity: { id: ordered++ }, ...spec.template })),
  );
  store([...items, ...pods]);
  for (const pod of pods) {
    const orders = { type: 'orders', stop: [], start: [pod], assign: [], peers: [], forget: [] };
    agents[pod.identity.id % agents.length].send(JSON.stringify(orders));
  }
  response.end(JSON.stringify({ items }));
});

new WebSocketServer({ server }).on('connection', (socket) => {
  agents.push(socket);
  socket.on('error', () => {});
  socket.on('message', (frame) => {
    const message = JSON.parse(frame);
    const { type, sentAt, quiet } = message;
    if (type === 'hello') socket.send(JSON.stringify({ spreadMs: agents.length, ...WELCOME }));
    else if (type === 'pod' && reports.push(message) === 1) setImmediate(commitReports);
    else if (type === 'heartbeat' && !quiet) socket.send(JSON.stringify({ type: 'ack', sentAt }));
  });
});
server.listen({ port: Number(port), host: '127.0.0.1', backlog: 65_535 }, () => process.send(server.address().port));
process.on('disconnect', () => process.exit());
