// A stateful stand-in for the TPU and Compute Engine APIs. It runs on the global timers, so fake ones drive it too.
import { EventEmitter, once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { schemaProblems } from './tpu-schema.mjs';

export const PROJECT = 'test-project';
export const TOKEN = 'test-access-token';
const PAGE_SIZE = 2;
const WORKERS = { 'v5litepod-16': 4, 'v4-32': 4, 'v4-16': 2, 'v5p-512': 64 };

export const failure = (status, message, more = {}) => ({
  status,
  body: { error: { code: status, message, ...more } },
});
const ok = (body) => ({ status: 200, body });
const notFound = () => failure(404, 'The resource was not found');
const taken = () => failure(409, 'The resource already exists');

/** Emits `boot` with `{ id, type, workers, script }` when a machine starts, and `halt` with its id when it stops. */
export class LoopbackCloud extends EventEmitter {
  /** Each by id, as the API shows it, with its `zone`. */
  nodes = new Map();
  queuedResources = new Map();
  instances = new Map();
  serialLogs = new Map();
  /** `{ method, path, query, body, token }` of every call. */
  calls = [];
  /** Requests that Google's schema does not allow. */
  violations = [];
  /** By zone: the error that creates there end with, inside their operation. */
  operationErrors = new Map();
  project = PROJECT;
  unreachable = [];
  tokens = new Set([TOKEN]);
  /** `Infinity` leaves a resource in its first state. */
  createMs = 20;
  deleteMs = 20;
  url = 'http://127.0.0.1:1';
  #operations = new Map();
  #interceptors = [];
  #timers = new Set();
  #server;
  #serial = 0;

  get endpoints() {
    return { tpu: this.url, compute: this.url, iamCredentials: this.url, osLogin: this.url, metadata: this.url };
  }

  /** The ids of all that would be paid for, or hold quota. */
  get resources() {
    return [...new Set([...this.nodes.keys(), ...this.queuedResources.keys(), ...this.instances.keys()])];
  }

  get creates() {
    return this.calls.filter(({ method, path }) => method === 'POST' && !path.includes(':'));
  }

  stockOut(zone) {
    this.operationErrors.set(zone, { code: 8, message: `There is no more capacity in the zone "${zone}"` });
  }

  /** `answer(call, proceed)` replaces the next `times` answers to calls like `POST /nodes`. `null` resets the connection. */
  intercept(pattern, answer, times = Infinity) {
    const interceptor = { pattern, answer: typeof answer === 'function' ? answer : () => answer, times };
    this.#interceptors.push(interceptor);
    return () => (interceptor.times = 0);
  }

  preempt(id) {
    this.nodes.get(id).state = 'PREEMPTED';
    this.emit('halt', id);
  }

  async listen() {
    this.#server = createServer(async (request, response) => {
      const body = await text(request).catch(() => undefined);
      const { method, url, headers } = request;
      const answer = body !== undefined && (await this.#answer(method, new URL(url, this.url), headers, body));
      if (answer) response.writeHead(answer.status, answer.headers).end(encode(answer.body));
      else response.destroy();
    });
    await once(this.#server.listen(0, '127.0.0.1'), 'listening');
    this.url = `http://127.0.0.1:${this.#server.address().port}`;
    return this;
  }

  /** The same API without a socket, for tests on fake timers. */
  fetch = async (url, { method, headers, body = '' }) => {
    const answer = await this.#answer(method, url, headers, body);
    if (!answer) throw new Error('the connection was reset');
    const { status } = answer;
    const reply = encode(answer.body);
    return { status, ok: status === 200, headers: new Headers(answer.headers), text: async () => reply };
  };

  close() {
    for (const timer of this.#timers) clearTimeout(timer);
    this.#server?.close().closeAllConnections();
  }

  #answer(method, url, headers, payload) {
    const body = payload.startsWith('{') ? JSON.parse(payload) : undefined;
    const token = headers.authorization?.replace('Bearer ', '');
    const call = {
      method,
      path: decodeURIComponent(url.pathname),
      query: Object.fromEntries(url.searchParams),
      body,
      token,
    };
    this.calls.push(call);
    const problems = url.pathname.startsWith('/v2') ? schemaProblems(method, url, body) : [];
    this.violations.push(...problems);
    if (problems.length > 0) return failure(400, problems.join('; '));
    const proceed = () => (this.tokens.has(token) ? this.#route(call) : failure(401, 'Invalid credentials'));
    const interceptor = this.#interceptors.find(
      ({ pattern, times }) => times > 0 && pattern.test(`${method} ${call.path}`),
    );
    if (!interceptor) return proceed();
    interceptor.times--;
    return interceptor.answer(call, proceed);
  }

  #route(call) {
    const [, account] = /serviceAccounts\/(.+):generateAccessToken$/.exec(call.path) ?? [];
    if (account) {
      this.tokens.add(`token of ${account}`);
      return ok({ accessToken: `token of ${account}`, expireTime: new Date(Date.now() + 3_600_000).toISOString() });
    }
    if (call.path === `/compute/v1/projects/${this.project}/aggregated/instances`) return this.#aggregated(call);
    const pattern = `^/(?:v2|v2alpha1|compute/v1)/projects/${this.project}/(?:locations|zones)/([^/]+)/(\\w+)(?:/([^/]+))?(/serialPort)?$`;
    const [, zone, collection, id, serial] = RegExp(pattern).exec(call.path) ?? [];
    if (collection === 'operations') return this.#operations.has(id) ? ok(this.#operations.get(id)) : notFound();
    if (!['nodes', 'queuedResources', 'instances'].includes(collection)) return notFound();
    if (call.method === 'POST') return this.#create(collection, zone, call);
    if (id === undefined) return this.#list(collection, zone, call);
    const resource = this[collection].get(id);
    if (resource?.zone !== zone) return notFound();
    if (serial) return this.#serialOutput(id, Number(call.query.start));
    return call.method === 'GET' ? ok(resource) : this.#delete(collection, id, call);
  }

  #create(collection, zone, { query, body }) {
    const id = query.nodeId ?? query.queuedResourceId ?? body.name;
    if (this[collection].has(id)) return taken();
    const { operation, finish } = this.#operation(collection, zone);
    const createdAt = new Date().toISOString();
    const error = this.operationErrors.get(zone);
    if (collection === 'instances') {
      const instance = { ...body, zone, status: 'STAGING', creationTimestamp: createdAt, networkInterfaces: [{}] };
      this.instances.set(id, instance);
      this.#later(this.createMs, () => {
        finish(error);
        if (error) this.instances.delete(id);
        else if (instance.status === 'STAGING') this.#startInstance(instance);
      });
    } else if (collection === 'nodes') {
      this.#addNode(id, zone, body);
      this.#later(this.createMs, () => {
        finish(error);
        if (error) this.nodes.delete(id);
        else this.#startNode(id);
      });
    } else {
      const name = `projects/${this.project}/locations/${zone}/queuedResources/${id}`;
      const request = { ...body, name, zone, createTime: createdAt, state: { state: 'WAITING_FOR_RESOURCES' } };
      this.queuedResources.set(id, request);
      finish();
      this.#later(this.createMs, () => {
        if (request.state.state !== 'WAITING_FOR_RESOURCES') return;
        request.state = error ? { state: 'FAILED', failedData: { error } } : { state: 'ACTIVE' };
        if (error) return;
        this.#addNode(id, zone, { ...body.tpu.nodeSpec[0].node, queuedResource: name });
        this.#startNode(id);
      });
    }
    return ok(operation);
  }

  #addNode(id, zone, fields) {
    const name = `projects/${this.project}/locations/${zone}/nodes/${id}`;
    this.nodes.set(id, { ...fields, name, zone, state: 'CREATING', createTime: new Date().toISOString() });
  }

  #startNode(id) {
    const node = this.nodes.get(id);
    if (node?.state !== 'CREATING') return;
    const workers = WORKERS[node.acceleratorType] ?? 1;
    const networkEndpoints = Array.from({ length: workers }, (_, index) => ({ ipAddress: `127.0.0.${index + 1}` }));
    Object.assign(node, { state: 'READY', health: 'HEALTHY', networkEndpoints });
    this.emit('boot', { id, type: node.acceleratorType, workers, script: node.metadata?.['startup-script'] });
  }

  #startInstance(instance) {
    Object.assign(instance, { status: 'RUNNING', networkInterfaces: [{ networkIP: '127.0.0.1' }] });
    const script = instance.metadata.items.find(({ key }) => key === 'startup-script')?.value;
    this.emit('boot', { id: instance.name, type: null, workers: 1, script });
  }

  #delete(collection, id, { query }) {
    const resource = this[collection].get(id);
    if (collection === 'nodes' && resource.queuedResource) return failure(400, 'Delete its queued resource instead');
    if (collection === 'queuedResources' && this.nodes.has(id) && query.force !== 'true')
      return failure(400, 'The queued resource has nodes');
    const { operation, finish } = this.#operation(collection, resource.zone);
    if (collection === 'instances') resource.status = 'STOPPING';
    else resource.state = collection === 'nodes' ? 'DELETING' : { state: 'DELETING' };
    this.emit('halt', id);
    this.#later(this.deleteMs, () => {
      finish();
      this[collection].delete(id);
      if (collection === 'queuedResources') this.nodes.delete(id);
    });
    return ok(operation);
  }

  #operation(collection, zone) {
    const id = `operation-${++this.#serial}`;
    const isCompute = collection === 'instances';
    const operation = isCompute
      ? { name: id, status: 'RUNNING' }
      : { name: `projects/${this.project}/locations/${zone}/operations/${id}` };
    this.#operations.set(id, operation);
    const finish = (error) =>
      Object.assign(
        operation,
        isCompute ? { status: 'DONE', error: error && { errors: [error] } } : { done: true, error },
      );
    return { operation, finish };
  }

  #list(collection, zone, { query }) {
    const all = [...this[collection].values()].filter((resource) => zone === '-' || resource.zone === zone);
    const { items, nextPageToken } = page(all, query);
    if (collection === 'instances') return ok({ items, nextPageToken });
    const unreachable = this.unreachable.filter((each) => zone === '-' || each === zone);
    return ok({ [collection]: items?.filter((item) => !unreachable.includes(item.zone)), nextPageToken, unreachable });
  }

  #aggregated({ query }) {
    const { items: instances = [], nextPageToken } = page([...this.instances.values()], query);
    const items = { 'zones/empty-zone': { warning: { code: 'NO_RESULTS_ON_PAGE' } } };
    for (const instance of instances) (items[`zones/${instance.zone}`] ??= { instances: [] }).instances.push(instance);
    return ok({ items, nextPageToken });
  }

  #serialOutput(id, start) {
    const bytes = Buffer.from(this.serialLogs.get(id) ?? '');
    return ok({ contents: bytes.subarray(start).toString(), start: String(start), next: String(bytes.length) });
  }

  #later(delayMs, act) {
    if (delayMs !== Infinity) this.#timers.add(setTimeout(() => act(), delayMs));
  }
}

/** The first page is always empty, as Google's may be. */
function page(all, { pageToken, filter }) {
  const [, label, value] = /^labels\.(.+)=(.+)$/.exec(filter ?? '') ?? [];
  const matching = all.filter(({ labels }) => label === undefined || labels?.[label] === value);
  if (pageToken === undefined) return matching.length > 0 ? { nextPageToken: '0' } : {};
  const end = Number(pageToken) + PAGE_SIZE;
  return { items: matching.slice(Number(pageToken), end), nextPageToken: end < matching.length ? `${end}` : undefined };
}

function encode(body) {
  return typeof body === 'string' ? body : JSON.stringify(body);
}
