// A fleet with one of everything that a coordinator stores, made through the API and the CLI of the last release.
import { expect } from 'vitest';
import { type Cluster, isAlive, job, until } from './cluster.mjs';

/** By host: the value of its label `room`, and its chips. */
const LAYOUT = { a: ['main', 8], b: ['main', 8], c: ['main', 8], broken: ['side', 1], cordoned: ['side', 2] };
export const HOSTS = Object.keys(LAYOUT);
export const SECRET = 'open-sesame';

export async function succeeds(cluster: Cluster, words: string[], options?: object) {
  const { code, stdout, stderr } = await cluster.muster(words, options);
  expect(code, `muster ${words.join(' ')}: ${stderr}`).toBe(0);
  return stdout;
}

function note(cluster: Cluster, owner: string, stage: string) {
  return `echo ${owner} ${stage} $$ >>"${cluster.dir}/starts"`;
}

/** What the pods wrote down, in order. A `preload` pod is first `started` and then `assigned`. */
export function starts(cluster: Cluster) {
  const lines = cluster.read('starts').split('\n').slice(0, -1);
  return lines
    .map((line) => line.split(' '))
    .map(([owner, stage, pid]) => ({ owner, stage, pid: Number(pid), isAlive: isAlive(pid) }));
}

/** A job whose pods appear in `starts`. */
export function recorded(cluster: Cluster, name: string, { script = 'exec sleep 600', room = 'main', ...fields } = {}) {
  const lines = [note(cluster, name, 'started')];
  if (fields.preload) lines.push('cat "$MUSTER_ASSIGNMENT" >/dev/null', note(cluster, name, 'assigned'));
  return job(name, { hostSelector: { room }, ...fields, script: [...lines, script].join('\n') });
}

/** Waits until the job runs with all its spares and successors waiting, and returns its status. */
export function sparesWait(cluster: Cluster, name: string, attempt?: number) {
  return until(`the spares and successors of ${name} to wait`, async () => {
    const { spec, status } = await cluster.get('jobs', name);
    const isRunning = status.phase === 'Running' && status.attempt === (attempt ?? status.attempt);
    const hasSpares = status.spares.filter(({ phase }) => phase === 'Waiting').length === spec.spares;
    const hasSuccessors = !spec.template.preload || status.successors.waiting === spec.replicas;
    if (isRunning && hasSpares && hasSuccessors) return status;
    throw new Error(`it is ${JSON.stringify(status)}`);
  });
}

export function failChipOf(cluster: Cluster, { host, chips }) {
  const faults = JSON.parse(cluster.read(`${host}/simulated-faults.json`) || '{}');
  cluster.setChips(host, { ...faults, [chips[0]]: 'Critical' });
}

function resource(kind: string, name: string, spec: object) {
  return { apiVersion: 'muster.dev/v1', kind, metadata: { name }, spec };
}

async function addAccess(cluster: Cluster) {
  await succeeds(cluster, ['secret', 'set', 'hub'], { input: SECRET });
  const token = await succeeds(cluster, ['token', 'create', 'alice', '--role', 'operator', '--namespaces', 'default']);
  const env = { MUSTER_URL: undefined, MUSTER_TOKEN: undefined };
  await succeeds(cluster, ['login', cluster.url, '--name', 'lab'], { input: token, env });
}

/** `recovered` has one rank on a former spare and one on a former successor. `stranded` has an open incident. */
async function addJobs(cluster: Cluster) {
  await cluster.apply(
    recorded(cluster, 'gang', {
      replicas: 2,
      chips: 1,
      secretEnv: { TOKEN: 'hub' },
      script: 'echo "rank $RANK is training"; exec sleep 600',
    }),
    recorded(cluster, 'spared', { chips: 1, spares: 1, setup: note(cluster, 'spared', 'setup') }),
    recorded(cluster, 'preloaded', { chips: 1, preload: true }),
    recorded(cluster, 'recovered', { replicas: 2, chips: 1, spares: 1, preload: true }),
    recorded(cluster, 'stranded', { chips: 1, room: 'side' }),
    recorded(cluster, 'finished', { script: 'echo all done' }),
    recorded(cluster, 'failed', { script: 'echo "no luck in $MUSTER_ATTEMPT"; exit 3', recovery: { retries: 1 } }),
  );
  failChipOf(cluster, (await sparesWait(cluster, 'recovered', 1)).pods[0]);
  failChipOf(cluster, (await cluster.jobReaches('stranded', { phase: 'Running' })).pods[0]);
  await cluster.apply(recorded(cluster, 'queued', { chips: 1, room: 'side' }));

  await sparesWait(cluster, 'recovered', 2);
  await sparesWait(cluster, 'spared', 1);
  await sparesWait(cluster, 'preloaded', 1);
  await cluster.jobReaches('gang', { phase: 'Running' });
  await cluster.jobReaches('stranded', { phase: 'Recovering' });
  await cluster.jobReaches('queued', { phase: 'Pending' });
  await cluster.jobReaches('finished', { phase: 'Succeeded' });
  await cluster.jobReaches('failed', { phase: 'Failed', attempt: 2 });
}

async function addServices(cluster: Cluster) {
  const templateOf = (name: string, fields: object) => recorded(cluster, name, fields).spec.template;
  const capacity = { bufferMin: 1, bufferMax: 1, poolMin: 0, poolMax: 4 };
  await cluster.apply(
    resource('Pool', 'warm', { template: templateOf('warm', { chips: 0.5, preload: true }), capacity }),
    resource('Claim', 'mine', { pool: 'warm', env: { MODEL: 'small' } }),
    resource('InstanceSet', 'chat', { instances: 2, template: templateOf('chat', { chips: 1 }) }),
  );
  await cluster.reaches('claims', 'mine', { phase: 'Ready' });
  await cluster.reaches('pools', 'warm', { total: 2, available: 1 });
  await succeeds(cluster, ['wait', 'instanceset', 'chat']);
}

export async function populate(cluster: Cluster) {
  await Promise.all(
    Object.entries(LAYOUT).map(([name, [room, chips]]) =>
      cluster.addHost(name, { args: ['--simulate', `910b:${chips}`, '--label', `room=${room}`] }),
    ),
  );
  await succeeds(cluster, ['cordon', 'cordoned', '--reason', 'a loose cable']);
  await cluster.apply(resource('Quota', 'default', { chips: 64 }));
  await addAccess(cluster);
  await addJobs(cluster);
  await addServices(cluster);
}
