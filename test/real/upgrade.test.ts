// What the last release wrote must open whole with today's programs, while its pods run on. Only the API, the CLI and the
// pods themselves are asked, so the stored records are free to change behind a migration.
import { once } from 'node:events';
import { chmodSync, rmSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { beforeAll, expect, it, onTestFinished } from 'vitest';
import { buildRelease } from '../beds/release.mjs';
import { AGENT, Cluster, job, MUSTER, signal, until } from '../support/cluster.mjs';
import { failChipOf, HOSTS, populate, SECRET, sparesWait, starts, succeeds } from '../support/populated-fleet.ts';

const TODAY = { muster: MUSTER, agent: AGENT };
/** Long enough for a heartbeat from every host, and for the passes that it starts. */
const SETTLE_MS = 2500;

let release: ReturnType<typeof buildRelease>;
beforeAll(() => {
  release = buildRelease();
  return release.remove;
}, 660_000);

async function startReleasedFleet() {
  const cluster = new Cluster();
  onTestFinished(async ({ task }) => {
    if (task.result?.state === 'fail') {
      for (const name of ['coordinator', ...HOSTS]) console.error(`${name}:\n${cluster.log(name)}`);
    }
    await cluster.stop();
  });
  cluster.programs = release.programs;
  await cluster.startCoordinator();
  await populate(cluster);
  await sleep(SETTLE_MS);
  return cluster;
}

function without<T>(fields: string[], value: T): T {
  return JSON.parse(JSON.stringify(value, (field, each) => (fields.includes(field) ? undefined : each)));
}

/** All that users can read, by kind and name. */
async function readEverything(cluster: Cluster) {
  const resources = {};
  for (const plural of ['jobs', 'instancesets', 'pools', 'claims', 'pods', 'incidents', 'quotas', 'hosts']) {
    const items = await cluster.list(plural);
    resources[plural] = Object.fromEntries(items.map((item) => [item.metadata.name, item]));
  }
  return {
    ...resources,
    secrets: await cluster.list('namespaces/default/secrets'),
    // A token file is dated by when it was written, which a restore does again.
    tokens: without(['createdAt'], await cluster.list('tokens')),
  };
}

async function readLogs(cluster: Cluster) {
  const commands = [['gang', '--rank', '1'], ['finished'], ['failed', '--first-failure'], ['failed']];
  const logs = [];
  for (const words of commands) logs.push(await succeeds(cluster, ['logs', ...words]));
  return logs;
}

async function observe(cluster: Cluster) {
  return {
    logs: await readLogs(cluster),
    resources: await readEverything(cluster),
    events: await cluster.list('events', '?limit=1000'),
    audit: await cluster.list('audit'),
    starts: starts(cluster),
  };
}

/** Today's programs may show more fields than the release did, but no other values and no other resources. */
async function expectUnchanged(
  cluster: Cluster,
  before: Awaited<ReturnType<typeof observe>>,
  { agentsAreOld = false } = {},
) {
  await Promise.all(HOSTS.map((name) => cluster.reaches('hosts', name, { state: 'Ready' })));
  await sleep(SETTLE_MS);
  const now = await observe(cluster);
  expect(now.starts).toEqual(before.starts);
  expect(now.resources).toMatchObject(asShownToday(before, agentsAreOld));
  for (const [plural, items] of Object.entries(before.resources)) {
    expect(Object.keys(now.resources[plural]).sort(), plural).toEqual(Object.keys(items).sort());
  }
  expect(now.logs).toEqual(before.logs);
  expect(now.logs.join('')).toMatch(/rank 1 is training[^]*all done[^]*no luck in 1[^]*no luck in 2/);
  expect(now.events.slice(-before.events.length)).toMatchObject(before.events);
  expect(now.audit.slice(-before.audit.length)).toMatchObject(before.audit);
}

/** Two things differ by design: a spare's owner is now its job, and a host says when its agent is too old. */
function asShownToday({ resources }: Awaited<ReturnType<typeof observe>>, agentsAreOld: boolean) {
  const expected = structuredClone(resources);
  for (const { spec } of Object.values(expected.pods)) {
    if (spec.owner.kind === 'Spares') spec.owner.uid = expected.jobs[spec.owner.name].metadata.uid;
  }
  for (const { status } of Object.values(expected.hosts)) status.agentTooOld = agentsAreOld;
  return expected;
}

async function expectOldAgentsToBeNamed(cluster: Cluster) {
  const agents = `${HOSTS.length} agents too old for processes: perChip and recovery.signal`;
  expect(await succeeds(cluster, ['get', 'hosts'])).toContain('its agent is too old for some work');
  const { problems } = await cluster.api('GET', 'status');
  expect(problems.at(-1).message).toBe(`has ${agents}; see muster host upgrade`);
}

/** Resolves to its exit code. */
async function stop(child) {
  child.kill('SIGTERM');
  return (await once(child, 'exit'))[0];
}

async function upgradeAgents(cluster: Cluster) {
  for (const name of HOSTS) {
    await stop(cluster.agents.get(name).process);
    await cluster.reaches('hosts', name, { connected: false });
    cluster.startAgent(name);
    await cluster.reaches('hosts', name, { connected: true });
  }
}

/** Waits until this many processes of the job have been given a rank, and returns their pids in that order. */
function assigned(cluster: Cluster, name: string, count: number) {
  return until(`${count} processes of ${name} to have had a rank`, () => {
    const pids = starts(cluster).flatMap(({ owner, stage, pid }) =>
      owner === name && stage === 'assigned' ? pid : [],
    );
    return pids.length === count && pids;
  });
}

async function expectStoredSparesToTakeOver(cluster: Cluster) {
  const loadedByRelease = starts(cluster).map(({ pid }) => pid);

  const { spares, pods } = await sparesWait(cluster, 'spared');
  failChipOf(cluster, pods[0]);
  expect(await cluster.jobReaches('spared', { phase: 'Running', attempt: 2 })).toMatchObject({
    retriesLeft: 3,
    pods: [{ name: spares[0].name, host: spares[0].host, chips: spares[0].chips }],
  });

  const recovered = await sparesWait(cluster, 'recovered');
  failChipOf(cluster, recovered.pods[0]);
  expect(await cluster.jobReaches('recovered', { phase: 'Running', attempt: 3 })).toMatchObject({
    retriesLeft: 3,
    pods: [{ host: recovered.spares[0].host }, { host: recovered.pods[1].host, chips: recovered.pods[1].chips }],
  });
  expect(loadedByRelease).toEqual(expect.arrayContaining(await assigned(cluster, 'recovered', 6)));

  const [crashing] = await assigned(cluster, 'preloaded', 1);
  signal(crashing, 'SIGKILL');
  await cluster.jobReaches('preloaded', { phase: 'Running', attempt: 2, retriesLeft: 2 });
  expect(loadedByRelease).toEqual(expect.arrayContaining(await assigned(cluster, 'preloaded', 2)));
}

async function expectWorkToGoOn(cluster: Cluster) {
  await succeeds(cluster, ['uncordon', 'cordoned']);
  await cluster.jobReaches('queued', { phase: 'Running', attempt: 1 });
  await cluster.jobReaches('stranded', { phase: 'Running', attempt: 2, retriesLeft: 3 });

  await succeeds(cluster, ['release', 'mine']);
  await succeeds(cluster, ['claim', 'warm', '--name', 'next', '--wait']);

  // With no variables, the command has only the saved context and the token in it.
  const script = `test "$TOKEN" = ${SECRET}`;
  const input = JSON.stringify(job('new', { script, secretEnv: { TOKEN: 'hub' }, hostSelector: { room: 'main' } }));
  // An operator's pod is no longer root, so it needs the changelog's step.
  chmodSync(cluster.dir, 0o711);
  await succeeds(cluster, ['apply', '-f', '-'], { input, env: { MUSTER_URL: undefined, MUSTER_TOKEN: undefined } });
  await cluster.jobReaches('new', { phase: 'Succeeded', attempt: 1 });
  expect(await cluster.list('audit', '?actor=alice')).toHaveLength(1);

  await succeeds(cluster, ['delete', 'job', 'gang']);
  await until('the gang to end', () => !starts(cluster).some(({ owner, isAlive }) => owner === 'gang' && isAlive));
}

it('upgrades the coordinator and then the agents on their data folders, and disturbs no pod', async () => {
  const cluster = await startReleasedFleet();
  const before = await observe(cluster);

  expect(await stop(cluster.coordinator)).toBe(0);
  cluster.programs = TODAY;
  await cluster.startCoordinator();
  await expectUnchanged(cluster, before, { agentsAreOld: true });
  await expectOldAgentsToBeNamed(cluster);

  await upgradeAgents(cluster);
  await expectUnchanged(cluster, before);

  // What the migration wrote must load too.
  await cluster.kill(cluster.coordinator);
  await cluster.startCoordinator();
  await expectUnchanged(cluster, before);

  await expectStoredSparesToTakeOver(cluster);
  await expectWorkToGoOn(cluster);
});

it("restores and adopts the release's backup, and disturbs no pod", async () => {
  const cluster = await startReleasedFleet();
  const before = await observe(cluster);
  await succeeds(cluster, ['backup', `${cluster.dir}/backup`]);

  await cluster.kill(cluster.coordinator);
  rmSync(cluster.dataDir, { recursive: true });
  cluster.programs = TODAY;
  await succeeds(cluster, ['restore', `${cluster.dir}/backup`, '--data-dir', cluster.dataDir]);
  await cluster.startCoordinator();
  await upgradeAgents(cluster);
  expect(await succeeds(cluster, ['adopt'])).toContain('pool/default/warm');
  await succeeds(cluster, ['adopt', '--all']);
  for (const name of ['old-admin-token', 'old-join-token']) await succeeds(cluster, ['token', 'revoke', name]);
  for (const what of ['tokens', 'hosts']) await succeeds(cluster, ['confirm', what, '--all']);
  await expectUnchanged(cluster, before);

  await expectStoredSparesToTakeOver(cluster);
  await expectWorkToGoOn(cluster);
});
