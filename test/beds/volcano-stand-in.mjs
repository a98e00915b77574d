// A program for a Kubernetes bed: the simulator's Volcano, with its webhook, on the real API server.
import { readFileSync } from 'node:fs';
import { createServer } from 'node:https';
import { json } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { loadSource } from '../support/load-source.mjs';

const CYCLE_MS = 200;
const ROOTS = { nodes: '/api/v1', pods: '/api/v1', events: '/api/v1' };

const { Api } = await loadSource('packages/kubernetes/src/api.ts');
const volcano = await loadSource('packages/simulator/src/kubernetes/volcano-cycle.ts');
const api = new Api({ kubeconfig: 'kubeconfig' }, () => true);

function pathOf(plural, { namespace, name } = {}) {
  const root = ROOTS[plural] ?? '/apis/scheduling.volcano.sh/v1beta1';
  return [root, namespace && `namespaces/${namespace}`, plural, name].filter(Boolean).join('/');
}
const byAge = (a, b) => a.metadata.creationTimestamp.localeCompare(b.metadata.creationTimestamp);
const list = async (plural) => (await api.call('GET', pathOf(plural))).items.sort(byAge);
const create = (plural, body) => api.call('POST', pathOf(plural, { namespace: body.metadata.namespace }), { body });
const patch = (plural, { metadata }, body, part = '') =>
  api.call('PATCH', pathOf(plural, metadata) + part, {
    body: { ...body, metadata: { uid: metadata.uid, ...body.metadata } },
  });

async function joinAutomaticGroup(pod) {
  const group = volcano.automaticGroupOf(pod);
  if (!group) return;
  await create('podgroups', { apiVersion: 'scheduling.volcano.sh/v1beta1', kind: 'PodGroup', ...group }).catch(
    (error) => {
      if (error.status !== 409) throw error;
    },
  );
  await patch('pods', pod, { metadata: { annotations: { 'scheduling.k8s.io/group-name': group.metadata.name } } });
}

function bind({ pod: { metadata }, nodeName }) {
  const body = { metadata: { name: metadata.name, uid: metadata.uid }, target: { name: nodeName } };
  return api.call('POST', `${pathOf('pods', metadata)}/binding`, { body });
}

function tellRefusal({ group: { apiVersion, kind, metadata }, message }) {
  const { namespace, name, uid } = metadata;
  const involvedObject = { apiVersion, kind, namespace, name, uid };
  return create('events', { metadata: { namespace, name: uid }, involvedObject, reason: 'Unschedulable', message });
}

async function cycle() {
  const [nodes, pods, podgroups, queues] = await Promise.all(['nodes', 'pods', 'podgroups', 'queues'].map(list));
  const { statuses, bindings, objections, refusals } = volcano.cycleOf({ nodes, pods, podgroups, queues });
  const changed = statuses.filter(({ group, status }) => !isDeepStrictEqual(status, group.status));
  // What loses a race is done again in the next cycle.
  await Promise.allSettled([
    ...queues.flatMap((queue) =>
      queue.status?.state ? [] : patch('queues', queue, { status: { state: 'Open' } }, '/status'),
    ),
    ...pods.map(joinAutomaticGroup),
    ...changed.map(({ group, status }) => patch('podgroups', group, { status })),
    ...objections.map(({ pod, status }) => patch('pods', pod, { status }, '/status')),
    ...bindings.map(bind),
    ...refusals.map(tellRefusal),
  ]);
}

createServer({ cert: readFileSync('tls.crt'), key: readFileSync('tls.key') }, async (incoming, answer) => {
  const { apiVersion, kind, request } = await json(incoming);
  const message = volcano.webhookRefusalOf(request.object, await list('queues'));
  const response = { uid: request.uid, allowed: !message, status: { message } };
  answer.writeHead(200, { 'content-type': 'application/json' }).end(JSON.stringify({ apiVersion, kind, response }));
}).listen(Number(process.argv[2]), '127.0.0.1');

for (const name of ['root', 'default'])
  await create('queues', {
    apiVersion: 'scheduling.volcano.sh/v1beta1',
    kind: 'Queue',
    metadata: { name },
    spec: { weight: 1 },
  });
for (;;) await Promise.all([cycle().catch(console.error), sleep(CYCLE_MS)]);
