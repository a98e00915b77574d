import { command, startSlurm } from '../../beds/slurm.mjs';
import { until } from '../../support/cluster.mjs';
import { HOSTS, jitter, repeat, Workload } from './workload.mjs';

const TUNED = [
  'SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1,bf_interval=1,default_queue_depth=1000',
  // A requeued job waits this long: 120 s by default, and 5 at the least.
  'AuthInfo=cred_expire=5',
];
const SCHEDULING_INTERVAL_MS = 1000;

const newWorkload = () => new Workload('$SLURMD_NODENAME');

function batch(script, nodes) {
  return ['sbatch', '--requeue', `--nodes=${nodes}`, '--output=/dev/null', '--wrap', script];
}

async function cancelAll() {
  await command('scancel', '--user=root');
  await until('an empty queue', async () => (await command('squeue', '-h')) === '');
}

export async function signal(record) {
  await startSlurm({ hosts: HOSTS, settings: TUNED });
  const workload = newWorkload();
  await command(...batch(workload.script, 1));
  const samplesMs = await workload.timeMoves(3, {
    settle: () => jitter(SCHEDULING_INTERVAL_MS),
    fail: (host) => command('scontrol', 'update', `nodename=${host}`, 'state=down', 'reason=bad'),
    mend: (host) => command('scontrol', 'update', `nodename=${host}`, 'state=resume'),
  });
  record({ how: 'scontrol, state=down', samplesMs, isJudged: true });
}

export async function cli(record) {
  await startSlurm({ hosts: HOSTS, settings: TUNED });
  for (const [how, rounds, commandOf] of [
    ['srun', 10, (script) => ['srun', '--nodes=2', 'sh', '-c', script]],
    ['sbatch', 5, (script) => batch(`srun sh -c '${script}'`, 2)],
  ]) {
    const samplesMs = await repeat(rounds, () => {
      const workload = newWorkload();
      return workload.timeCommand(commandOf(workload.script), cancelAll);
    });
    record({ how, samplesMs });
  }
}
