// Who gets through each route. Add a row for a new route, or the first test fails.
import { randomBytes } from 'node:crypto';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, it } from 'vitest';
import { type Coordinator, startCoordinator } from '../../apps/coordinator/src/index.ts';
import { openSocket } from '../support/sockets.mjs';

/** `operator` and `viewer` reach the namespace in the path; `outsider` is the operator of another. */
const ADMIN = ['admin'];
const OPERATE = ['operator', ...ADMIN];
const OPERATE_ANY = ['outsider', ...OPERATE];
const READ = ['viewer', ...OPERATE];
const READ_ANY = ['viewer', ...OPERATE_ANY];
const ANYONE = ['none', 'wrong', 'revoked', 'join', 'host', ...READ_ANY];

const NS = '/api/v1/namespaces/:namespace';

function namespacedKind(plural: string, writes: string[]) {
  return {
    [`GET /api/v1/${plural}`]: READ_ANY,
    [`GET ${NS}/${plural}`]: READ,
    [`GET ${NS}/${plural}/:name`]: READ,
    ...Object.fromEntries(writes.map((method) => [`${method} ${NS}/${plural}/:name`, OPERATE])),
  };
}

function fleetKind(plural: string, writes: string[]) {
  return {
    [`GET /api/v1/${plural}`]: READ_ANY,
    [`GET /api/v1/${plural}/:name`]: READ_ANY,
    ...Object.fromEntries(writes.map((method) => [`${method} /api/v1/${plural}/:name`, ADMIN])),
  };
}

const TABLE: Record<string, string[]> = {
  'GET /': ANYONE,
  'GET /assets/dashboard.js': ANYONE,
  'GET /assets/style.css': ANYONE,
  'GET /assets/icon.svg': ANYONE,
  'GET /healthz': ANYONE,
  'GET /readyz': ANYONE,
  'GET /api/v1/openapi.json': READ_ANY,
  ...namespacedKind('jobs', ['PUT', 'DELETE']),
  ...namespacedKind('instancesets', ['PUT', 'DELETE']),
  ...namespacedKind('pools', ['PUT', 'DELETE']),
  ...namespacedKind('claims', ['PUT', 'DELETE']),
  ...namespacedKind('pods', ['DELETE']),
  ...namespacedKind('incidents', []),
  ...fleetKind('hosts', ['PUT', 'DELETE']),
  ...fleetKind('healthpolicies', ['PUT', 'DELETE']),
  ...fleetKind('quotas', ['PUT', 'DELETE']),
  [`GET ${NS}/jobs/:name/why`]: READ,
  'GET /api/v1/capacity': READ_ANY,
  ...fleetKind('scalegroups', ['PUT', 'DELETE']),
  ...fleetKind('slices', ['DELETE']),
  'POST /api/v1/slices/:name/forget': ADMIN,
  'POST /api/v1/teardown': ADMIN,
  'GET /api/v1/agent-binaries/:arch': ['join'],
  'POST /api/v1/apply': OPERATE_ANY,
  [`GET ${NS}/pods/:name/log`]: READ,
  [`POST ${NS}/pods/:name/exec`]: OPERATE,
  [`POST ${NS}/pods/:name/evict`]: OPERATE,
  [`POST ${NS}/claims/:name/release`]: OPERATE,
  [`POST ${NS}/claims/:name/renew`]: OPERATE,
  [`GET ${NS}/uploads`]: OPERATE,
  [`DELETE ${NS}/uploads/:hash`]: OPERATE,
  [`GET ${NS}/uploads/:hash`]: OPERATE,
  [`PUT ${NS}/uploads/:hash`]: OPERATE,
  [`POST ${NS}/uploads/:hash/complete`]: OPERATE,
  'GET /api/v1/agent/uploads/:namespace/:hash': ['host'],
  [`GET ${NS}/secrets`]: READ,
  [`PUT ${NS}/secrets/:name`]: OPERATE,
  [`DELETE ${NS}/secrets/:name`]: OPERATE,
  'POST /api/v1/hosts/:name/faults': ADMIN,
  'DELETE /api/v1/hosts/:name/faults': ADMIN,
  'POST /api/v1/hosts/:name/release': ADMIN,
  'POST /api/v1/hosts/:name/ssh': ADMIN,
  'GET /api/v1/coordinator': ADMIN,
  'POST /api/v1/cordon': ADMIN,
  'POST /api/v1/uncordon': ADMIN,
  'GET /api/v1/automation': READ_ANY,
  'POST /api/v1/automation/pause': ADMIN,
  'POST /api/v1/automation/resume': ADMIN,
  'GET /api/v1/breaker': READ_ANY,
  'POST /api/v1/breaker/reset': ADMIN,
  'POST /api/v1/release': ADMIN,
  'GET /metrics': READ_ANY,
  'GET /api/v1/status': READ_ANY,
  'GET /api/v1/usage': READ_ANY,
  'GET /api/v1/readings': READ_ANY,
  'GET /api/v1/hosts/:name/readings': READ_ANY,
  'POST /api/v1/session': ANYONE,
  'DELETE /api/v1/session': READ_ANY,
  'POST /api/v1/session/codes': READ_ANY,
  'GET /api/v1/events': READ_ANY,
  'GET /api/v1/audit': ADMIN,
  'GET /api/v1/backup': ADMIN,
  'GET /api/v1/restore': ADMIN,
  'GET /api/v1/restore/unconfirmed': ADMIN,
  'POST /api/v1/restore/confirm': ADMIN,
  'POST /api/v1/restore/adopt': ADMIN,
  'GET /api/v1/whoami': READ_ANY,
  'GET /api/v1/tokens': ADMIN,
  'POST /api/v1/tokens': ADMIN,
  'DELETE /api/v1/tokens/:name': ADMIN,
  'POST /api/v1/join': ['join'],
  'SOCKET /api/v1/watch': READ_ANY,
  'SOCKET /api/v1/exec': OPERATE,
  'SOCKET /api/v1/agent': ['host'],
};

const dataDir = mkdtempSync(join(tmpdir(), 'muster-test-'));
let coordinator: Coordinator;
let tokens: Record<string, string | null>;

function request(method: string, path: string, token: string | null, body?: object) {
  const headers = token === null ? {} : { authorization: `Bearer ${token}` };
  return fetch(coordinator.url + path, { method, headers, ...(body && { body: JSON.stringify(body) }) });
}

beforeAll(async () => {
  coordinator = await startCoordinator({ dataDir, listen: { host: '127.0.0.1', port: 0 }, logLevel: 'silent' });
  const root = readFileSync(coordinator.adminTokenFile, 'utf8').trim();
  const create = async (name: string, role: string, namespaces?: string[]) =>
    (await (await request('POST', '/api/v1/tokens', root, { name, role, namespaces })).json()).token;
  tokens = {
    none: null,
    wrong: 'x'.repeat(64),
    revoked: await create('revoked', 'admin'),
    join: await create('join', 'join'),
    host: randomBytes(32).toString('hex'),
    viewer: await create('viewer', 'viewer'),
    outsider: await create('outsider', 'operator', ['other']),
    operator: await create('operator', 'operator', ['x']),
    admin: await create('admin', 'admin'),
  };
  await request('DELETE', '/api/v1/tokens/revoked', root);
  await request('POST', '/api/v1/join', tokens.join, { name: 'another-host', credential: tokens.host });
});

afterAll(async () => {
  await coordinator.close();
  rmSync(dataDir, { recursive: true });
});

async function isAdmitted(route: string, token: string | null) {
  const [method, pattern] = route.split(' ');
  const path = pattern.replaceAll(/:\w+|\*/g, 'x');
  const status =
    method === 'SOCKET'
      ? await openSocket(
          coordinator,
          path.replace('/api/v1/', '').replace('exec', 'exec?namespace=x&pod=x'),
          token,
        ).then(
          () => 101,
          (error) => Number(/\d{3}$/.exec(error.message)?.[0]),
        )
      : (await request(method, path, token)).status;
  expect(status, route).toBeLessThan(500);
  return status !== 401 && status !== 403;
}

/** The HEAD of a GET route has its row. */
const rowOf = (route: string) => route.replace(/^HEAD /, 'GET ');

it('has a row for every route, and a route for every row', () => {
  expect([...new Set(coordinator.routes.map(rowOf))].sort()).toEqual(Object.keys(TABLE).sort());
});

it('lets through each route exactly those that its row names', async () => {
  for (const route of coordinator.routes) {
    const admitted = [];
    for (const [holder, token] of Object.entries(tokens)) if (await isAdmitted(route, token)) admitted.push(holder);
    expect.soft(admitted, route).toEqual(TABLE[rowOf(route)]);
  }
});
