import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { job, MUSTER, ROOT, until } from '../../support/cluster.mjs';
import { countSuspicions, forgiveRepeatedFaults, withCluster } from '../measure.mjs';
import { HOSTS, jitter, loadEveryCore, repeat, Workload } from './workload.mjs';

const TUNED = { suspectAfter: '300ms', lostAfter: '1s', heartbeatMs: 100 };
const TIMERS = `lost after ${TUNED.lostAfter}`;

/** The least that a command written for Node can do: post a job that is already JSON. */
const BARE_CLIENT = `const { MUSTER_URL, MUSTER_TOKEN } = process.env;
const options = { method: 'POST', headers: { authorization: 'Bearer ' + MUSTER_TOKEN } };
require('http').request(MUSTER_URL + '/api/v1/apply', options, (reply) => reply.resume()).end(process.argv[1]);`;

const newWorkload = () => new Workload('$MUSTER_HOST');

/** A pod takes every chip of its host. */
function manifestOf({ name, script }, more) {
  return job(name, { script, chips: 8, recovery: { mode: 'force', onDisconnect: 'keep' }, ...more });
}

function withHosts(use, serveArgs = []) {
  return withCluster({ hosts: HOSTS, serveArgs }, use);
}

function withTunedTimers(use) {
  return withHosts(use, ['--suspect-after', TUNED.suspectAfter, '--lost-after', TUNED.lostAfter]);
}

function untilFree(cluster, host) {
  return until(`${host} to be free`, async () => {
    const { chips, schedulable } = (await cluster.get('hosts', host)).status;
    return schedulable && chips.every(({ allocated }) => allocated === 0);
  });
}

async function remove(cluster, { name }) {
  await cluster.delete('jobs', name);
  for (const host of HOSTS) await untilFree(cluster, host);
}

async function countLost(cluster) {
  return (await cluster.list('events', '?kind=Host&type=Lost&limit=1000')).length;
}

export async function signal(record) {
  for (const [how, spares, rounds] of [
    ['drain', 0, 50],
    ['drain, with a spare', 1, 10],
  ]) {
    await withHosts(async (cluster) => {
      const workload = newWorkload();
      await cluster.apply(manifestOf(workload, { spares }));
      const isSettled = async (attempt) => {
        const status = await cluster.jobReaches(workload.name, { phase: 'Running', attempt });
        return status.spares.filter(({ phase }) => phase === 'Waiting').length === spares;
      };
      const samplesMs = await workload.timeMoves(rounds, {
        settle: (attempt) => until('the job to settle', () => isSettled(attempt)),
        fail: (host) => cluster.api('POST', 'cordon', { hosts: [host], drain: true }),
        mend: async (host) => {
          await until(`${host} to drain`, async () => {
            return (await cluster.get('hosts', host)).status.cordon.state === 'Drained';
          });
          await cluster.api('POST', 'uncordon', { hosts: [host] });
        },
      });
      record({ how, samplesMs, isJudged: spares === 0 });
    });
  }
}

export function submit(record) {
  return withHosts(async (cluster) => {
    const samplesMs = await repeat(50, async () => {
      const workload = newWorkload();
      const ms = await workload.time(() => cluster.apply(manifestOf(workload, { replicas: 2 })), { processes: 2 });
      await remove(cluster, workload);
      return ms;
    });
    record({ how: 'POST', samplesMs, isJudged: true });
  });
}

export function cli(record) {
  execFileSync(process.execPath, [join(ROOT, 'scripts/package.mjs'), '--only', 'muster', '--out', resolve('bin')]);
  const gangOf = (workload) => manifestOf(workload, { replicas: 2 });
  const run = ({ name, script }) => [
    ...`run --name ${name} --replicas 2 --chips 8 --mode force -- sh -c`.split(' '),
    script,
  ];
  const apply = (workload) => {
    const fields = Object.entries(gangOf(workload)).map(([field, value]) => `${field}: ${JSON.stringify(value)}\n`);
    writeFileSync('job.yaml', fields.join(''));
    return ['apply', '-f', 'job.yaml'];
  };
  const post = (workload) => ['-e', BARE_CLIENT, JSON.stringify({ items: [gangOf(workload)] })];
  const kinds = [
    ['run, single binary', [resolve('bin/muster')], run],
    ['apply, single binary', [resolve('bin/muster')], apply],
    ['run, bundle', [process.execPath, MUSTER], run],
    ['apply, bundle', [process.execPath, MUSTER], apply],
    ['floor: bare Node posts it', [process.execPath], post],
  ].map(([how, program, argsOf]) => ({ how, program, argsOf, samplesMs: [] }));

  return withHosts(async (cluster) => {
    const env = { MUSTER_URL: cluster.url, MUSTER_TOKEN: cluster.token };
    await repeat(10, async () => {
      for (const { program, argsOf, samplesMs } of kinds) {
        const workload = newWorkload();
        const command = program.concat(argsOf(workload));
        samplesMs.push(await workload.timeCommand(command, () => remove(cluster, workload), env));
      }
    });
    for (const { how, samplesMs } of kinds) record({ how, samplesMs });
  });
}

export function dead(record) {
  return withTunedTimers(async (cluster) => {
    const workload = newWorkload();
    await forgiveRepeatedFaults(cluster);
    await cluster.apply(manifestOf(workload));
    const samplesMs = await workload.timeMoves(5, {
      settle: async (attempt) => {
        await cluster.jobReaches(workload.name, { phase: 'Running', attempt });
        await jitter(TUNED.heartbeatMs);
      },
      fail: (host) => cluster.killHost(host),
      mend: async (host) => {
        await cluster.addHost(host);
        await untilFree(cluster, host);
      },
    });
    record({ how: TIMERS, samplesMs, declaredDead: await countLost(cluster), isJudged: true });
  });
}

export function alarms(record) {
  return withTunedTimers(async (cluster) => {
    const workload = newWorkload();
    await cluster.apply(manifestOf(workload));
    await workload.started(1);
    await loadEveryCore();
    record({ how: TIMERS, declaredDead: await countLost(cluster), suspected: countSuspicions(cluster) });
  });
}
