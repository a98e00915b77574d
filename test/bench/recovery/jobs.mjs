// Recoveries of jobs on real agents, cold and with spares.
import { job, until } from '../../support/cluster.mjs';
import { forgiveRepeatedFaults } from '../measure.mjs';
import { timeRecovery } from './fault.mjs';
import { forgetStamps, stampBuiltin, stampCommand } from './stamp.mjs';

/** A spare is replaced only a second after its use, so this many jobs take turns. */
const JOBS_WITH_SPARES = 8;
const REAL = { agent: 'real' };

export async function addRealHosts(cluster, count) {
  const args = ['--simulate', '910b:8', '--label', 'agent=real'];
  await Promise.all(Array.from({ length: count }, (_, at) => cluster.addHost(`host-${at}`, { args })));
  await forgiveRepeatedFaults(cluster);
}

/** Fails a chip under one rank after another. It needs one host more than `replicas`. */
export async function measureCold(cluster, { rounds, replicas, recovery, besideEachRound }) {
  const script = `${stampCommand(cluster, 'cold')}; exec sleep 600`;
  const manifest = job('cold', { replicas, recovery, chips: 8, hostSelector: REAL, script });
  await cluster.apply(manifest);
  const samplesMs = [];
  for (let attempt = 1; attempt <= rounds; attempt++) {
    const { pods } = await cluster.jobReaches('cold', { phase: 'Running', attempt });
    samplesMs.push(await timeRecovery(cluster, manifest, pods[attempt % replicas]));
    await besideEachRound?.();
  }
  await remove(cluster, [manifest]);
  return samplesMs;
}

/** Fails the chips of one-pod jobs that each have a warm spare. It needs three hosts. */
export async function measureWithSpares(cluster, { rounds, preload, besideEachRound }) {
  const manifests = Array.from({ length: JOBS_WITH_SPARES }, (_, at) => {
    const name = `${preload ? 'preloaded' : 'spared'}-${at}`;
    const program = preload
      ? {
          command: [
            'bash',
            '-c',
            `read -rN 999999 <"$MUSTER_ASSIGNMENT"; ${stampBuiltin(cluster, name)}; exec sleep 600`,
          ],
        }
      : { script: `${stampCommand(cluster, name)}; exec sleep 600` };
    return job(name, { spares: 1, preload, recovery: { mode: 'force' }, chips: 1, hostSelector: REAL, ...program });
  });
  await cluster.apply(...manifests);
  const samplesMs = [];
  while (samplesMs.length < rounds) {
    const jobs = await until('the spares to be warm', async () => {
      const all = await Promise.all(manifests.map(({ metadata }) => cluster.get('jobs', metadata.name)));
      return all.every(isWarm) && all;
    });
    for (const _ of jobs) await besideEachRound?.();
    for (const each of jobs) samplesMs.push(await timeRecovery(cluster, each, each.status.pods[0]));
    for (const { metadata, status } of jobs) {
      const { pods } = await cluster.jobReaches(metadata.name, { phase: 'Running', attempt: status.attempt + 1 });
      if (pods[0].chips[0] !== status.spares[0].chips[0] || pods[0].host !== status.spares[0].host)
        throw new Error(`the spare of ${metadata.name} did not take over`);
    }
  }
  await remove(cluster, manifests);
  return samplesMs;
}

function isWarm({ spec, status: { phase, spares, successors } }) {
  return phase === 'Running' && spares[0]?.phase === 'Waiting' && successors.waiting === Number(spec.template.preload);
}

async function remove(cluster, manifests) {
  for (const { metadata } of manifests) await cluster.delete('jobs', metadata.name);
  await until('the pods to end', async () => {
    const hosts = await Promise.all([...cluster.agents.keys()].map((name) => cluster.get('hosts', name)));
    return hosts.every(({ status }) => status.chips.every(({ allocated }) => allocated === 0));
  });
  for (const { metadata } of manifests) forgetStamps(cluster, metadata.name);
}
