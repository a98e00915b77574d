// The soak's users: jobs, claims, pools and instance sets under ever new names, and clients that come and go.
import { once } from 'node:events';
import { get } from 'node:http';
import { job } from '../../support/cluster.mjs';
import { openSocket } from '../../support/sockets.mjs';
import { attempt, manifest, pick } from './churn.mjs';

export const FAKE = { agent: 'fake' };
const IN = 'namespaces/default';
const RECYCLES = ['Delete', 'Restart', 'Noop'];
const onFakes = { command: ['true'], chips: 1, hostSelector: FAKE };

function pool(name, recycle, buffer) {
  const capacity = { bufferMin: buffer, bufferMax: 2 * buffer, poolMin: 0, poolMax: 20 * buffer };
  return manifest('Pool', name, { template: onFakes, capacity, recycle });
}

/** What runs from start to end, and so gathers history. */
export function lastingWork() {
  const jobs = ['job', 'pod', 'job', 'pod'].map((restart, at) =>
    job(`lasting-${at}`, { replicas: 4, chips: 8, spares: at >> 1, hostSelector: FAKE, recovery: { restart } }),
  );
  return [...jobs, ...RECYCLES.map((recycle) => pool(recycle.toLowerCase(), recycle, 4))];
}

export function startWork(churn, cluster, fakes) {
  churn.every(0.7, 'job', async (name) => {
    const recovery = { restart: pick(['job', 'pod', 'never']), mode: pick(['grace', 'force']), retries: 1 };
    const size = { replicas: pick([1, 1, 2, 4]), chips: pick([0.5, 1, 2, 8]), spares: pick([0, 0, 0, 1]) };
    await cluster.apply(job(name, { ...size, recovery, priority: pick([0, 1]), hostSelector: FAKE }));
    for (const code of pick([[], [0], [0], [1, 0], [1, 1]])) {
      await churn.linger(10);
      fakes.endPodsOf(name, code);
    }
    await deleteUnlessFinished(name, 20);
  });

  const realJob = (host) => async (name) => {
    await cluster.api('PUT', `${IN}/secrets/${name}`, { value: name });
    await cluster.apply(
      job(name, {
        script: pick(['echo done', 'echo failed; exit 1', 'echo waiting; exec sleep 600']),
        chips: 0.25,
        secretEnv: { SECRET: name },
        hostSelector: { 'muster.dev/host': host() },
        recovery: { retries: 0, onDisconnect: pick(['keep', 'keep', 'stop']) },
        ...pick([{}, {}, { readiness: { tcp: {} } }, { progress: { timeoutSeconds: 60 } }]),
      }),
    );
    await churn.linger(3);
    const [pod] = await cluster.list(`${IN}/pods`, `?job=${name}`);
    if (pod) await attempt(cluster, 'GET', `${IN}/pods/${pod.metadata.name}/log?offset=0`);
    if (pod) await attempt(cluster, 'POST', `${IN}/pods/${pod.metadata.name}/exec`, { command: ['true'] });
    await deleteUnlessFinished(name, 5);
    await cluster.api('DELETE', `${IN}/secrets/${name}`);
  };
  const [sampled, ...others] = cluster.agents.keys();
  churn.every(
    1.3,
    'process',
    realJob(() => sampled),
  );
  churn.every(
    5,
    'process',
    realJob(() => pick(others)),
  );

  /** A finished job is left for the coordinator to forget. */
  async function deleteUnlessFinished(name, seconds) {
    await churn.linger(seconds);
    const phase = (await attempt(cluster, 'GET', `${IN}/jobs/${name}`))?.status.phase;
    if (!['Succeeded', 'Failed', undefined].includes(phase)) await cluster.delete('jobs', name);
  }

  churn.every(0.7, 'claim', async (name) => {
    const claim = manifest('Claim', name, { pool: pick(RECYCLES).toLowerCase(), replicas: pick([1, 1, 3]) });
    await cluster.api('PUT', `${IN}/claims/${name}?wait=2s`, claim);
    await churn.linger(10);
    if (pick([true, false])) await cluster.delete('claims', name);
    else await cluster.api('POST', `${IN}/claims/${name}/renew`, { ttlSeconds: 1 });
  });

  churn.every(10, 'pool', async (name) => {
    await cluster.apply(pool(name, pick(RECYCLES), 1), manifest('Claim', name, { pool: name, replicas: 2 }));
    await churn.linger(20);
    for (const plural of ['pools', 'claims']) await cluster.delete(plural, name);
  });

  churn.every(10, 'set', async (name) => {
    for (const VERSION of ['1', '2']) {
      await cluster.apply(manifest('InstanceSet', name, { instances: 2, template: { ...onFakes, env: { VERSION } } }));
      await churn.linger(15);
    }
    await cluster.delete('instancesets', name);
  });
}

export function startClients(churn, cluster) {
  churn.every(4, 'watcher', async (name) => {
    const { token } = await cluster.api('POST', 'tokens', { name, role: 'viewer', ttlSeconds: 30 });
    const filter = pick(['kind=Host&brief=true', 'kind=Job,Claim,Incident', `name=${name}`, 'kind=Pod']);
    const { socket } = await openSocket(cluster, `watch?${filter}`, token);
    if (pick([true, false, false])) socket.pause();
    await churn.linger(20);
    if (pick([true, false])) await attempt(cluster, 'DELETE', `tokens/${name}`);
    socket.terminate();
  });

  const reads = ['status', 'jobs', 'claims', 'incidents', 'events', 'audit', 'capacity', 'usage?period=1d'];
  churn.every(1, 'reader', async (name) => {
    const paths = [...reads, 'hosts/sampled/readings', `${IN}/jobs/${name}`].map((path) => `/api/v1/${path}`);
    const path = pick([...paths, '/metrics']);
    const headers = { authorization: `Bearer ${cluster.token}` };
    // On a connection of its own, which is dropped with the answer unread.
    const [response] = await once(get(cluster.url + path, { headers, agent: false }), 'response');
    response.destroy();
    if (![200, 404, 503].includes(response.statusCode)) throw new Error(`GET ${path}: ${response.statusCode}`);
  });
}
