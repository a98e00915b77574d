import { writeFileSync } from 'node:fs';
import { Nomad, NOMAD, NOMAD_URL } from '../../beds/nomad.mjs';
import { until } from '../../support/cluster.mjs';
import { HOSTS, jitter, loadEveryCore, repeat, Workload } from './workload.mjs';

/** A client is dead after one to two times the first, and then the second. */
const timersOf = (ttlMs, graceMs) => ({
  ttlMs,
  how: `TTL ${ttlMs} ms, grace ${graceMs} ms`,
  server: { min_heartbeat_ttl: `${ttlMs}ms`, heartbeat_grace: `${graceMs}ms` },
});
const TUNED = timersOf(1000, 1000);
/** The same heartbeat, and the same patience, as Muster is given. */
const MATCHED = timersOf(100, 850);
/** Clients report, and drains act, in batches this far apart at most. */
const BATCH_MS = 200;

const newWorkload = () => new Workload('${node.unique.name}');

/** Without logs or a deployment, both of which slow a start. */
function jobOf({ name, script }, count) {
  const task = {
    Name: 'main',
    Driver: 'raw_exec',
    Config: { command: 'sh', args: ['-c', script] },
    Resources: { CPU: 100, MemoryMB: 64 },
    LogConfig: { Disabled: true },
    KillSignal: 'SIGKILL',
  };
  const group = { Name: 'ranks', Count: count, Update: { MaxParallel: 0 }, Tasks: [task] };
  const apart = { Operand: 'distinct_hosts', RTarget: 'true' };
  return { Job: { ID: name, Type: 'service', Constraints: [apart], TaskGroups: [group] } };
}

/** Waits until the server knows of exactly this many live allocations, all running, and returns them. */
function untilRunning(nomad, { name }, count) {
  return until(`${count} of ${name} to run`, async () => {
    const all = await nomad.api('GET', `job/${name}/allocations`);
    const live = all.filter(({ ClientStatus }) => ['pending', 'running'].includes(ClientStatus));
    return live.length === count && live.every(({ ClientStatus }) => ClientStatus === 'running') && live;
  });
}

async function remove(nomad, workload) {
  await nomad.api('DELETE', `job/${workload.name}`);
  await untilRunning(nomad, workload, 0);
  await jitter(BATCH_MS);
}

/** `fail` and `mend` are given the job's allocation, which is looked up before the clock starts. */
async function timeMoves(nomad, rounds, { fail, mend, jitterMs }) {
  const workload = newWorkload();
  await nomad.api('POST', 'jobs', jobOf(workload, 1));
  let allocation;
  const samplesMs = await workload.timeMoves(rounds, {
    settle: async () => {
      [allocation] = await untilRunning(nomad, workload, 1);
      await jitter(jitterMs);
    },
    fail: () => fail(allocation),
    mend: () => mend(allocation),
  });
  await remove(nomad, workload);
  return samplesMs;
}

export async function signal(record) {
  const nomad = await Nomad.start({ hosts: HOSTS });
  const setDrain = (node, body) => nomad.api('POST', `node/${node}/drain`, body);
  const setEligibility = (node, Eligibility) => nomad.api('POST', `node/${node}/eligibility`, { Eligibility });

  const drained = await timeMoves(nomad, 5, {
    fail: ({ NodeID }) => setDrain(NodeID, { DrainSpec: { Deadline: -1 } }),
    mend: ({ NodeID }) => setDrain(NodeID, { DrainSpec: null, MarkEligible: true }),
    jitterMs: BATCH_MS,
  });
  record({ how: 'drain', samplesMs: drained, isJudged: true });

  const stopped = await timeMoves(nomad, 15, {
    fail: async ({ ID, NodeID }) => {
      await setEligibility(NodeID, 'ineligible');
      await nomad.api('POST', `allocation/${ID}/stop`);
    },
    mend: ({ NodeID }) => setEligibility(NodeID, 'eligible'),
    jitterMs: BATCH_MS,
  });
  record({ how: 'ineligible, then stop', samplesMs: stopped, isJudged: true });
}

export async function submit(record) {
  const nomad = await Nomad.start({ hosts: HOSTS });
  const samplesMs = await repeat(15, async () => {
    const workload = newWorkload();
    const ms = await workload.time(() => nomad.api('POST', 'jobs', jobOf(workload, 2)), { processes: 2 });
    await remove(nomad, workload);
    return ms;
  });
  record({ how: 'POST', samplesMs, isJudged: true });
}

export async function cli(record) {
  const nomad = await Nomad.start({ hosts: HOSTS });
  const samplesMs = await repeat(5, () => {
    const workload = newWorkload();
    writeFileSync('job.json', JSON.stringify(jobOf(workload, 2)));
    const command = [NOMAD, 'job', 'run', `-address=${NOMAD_URL}`, '-detach', '-json', 'job.json'];
    return workload.timeCommand(command, () => remove(nomad, workload));
  });
  record({ how: 'job run', samplesMs });
}

export async function dead(record, variant) {
  const { how, server, ttlMs } = variant === 'matched' ? MATCHED : TUNED;
  const nomad = await Nomad.start({ hosts: HOSTS, server });
  const samplesMs = await timeMoves(nomad, 5, {
    fail: ({ NodeName }) => nomad.killHost(NodeName),
    mend: ({ NodeName }) => nomad.startHost(NodeName),
    jitterMs: 2 * ttlMs,
  });
  record({ how, samplesMs, declaredDead: nomad.countMissedHeartbeats(), isJudged: variant !== 'matched' });
}

export async function alarms(record, variant) {
  const { how, server } = variant === 'matched' ? MATCHED : TUNED;
  const nomad = await Nomad.start({ hosts: HOSTS, server });
  const workload = newWorkload();
  await nomad.api('POST', 'jobs', jobOf(workload, 1));
  await workload.started(1);
  const before = nomad.countMissedHeartbeats();
  await loadEveryCore();
  record({ how, declaredDead: nomad.countMissedHeartbeats() - before });
}
