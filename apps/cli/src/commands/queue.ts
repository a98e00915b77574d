// What keeps jobs in the queue, and what would fit.
import { count, type FleetCapacity, type Why } from '@muster/model';
import type { CliCommand } from '../cli-command.ts';
import { table } from '../output.ts';
import { type Columns, section, tableOf, withReason } from '../views/view.ts';

export function addWhy(program: CliCommand): void {
  program
    .command('why')
    .description("show a job's place in the queue, what rules hosts out, and what would let it start")
    .argument('<job>')
    .outputOption()
    .connectedAction(async ({ client, namespace, show }, job: string) => {
      const name = job.replace(/^jobs?\//, '');
      const why = await client.call('explainJob', { params: { namespace, name } });
      await show(why, whyLines(name, why));
    });
}

function whyLines(name: string, { phase, reason, queue }: Why): string[] {
  if (!queue) return [withReason(`job ${name} is ${phase}, and not in the queue`, reason)];
  return [
    `job ${name} is number ${queue.position} of ${queue.length} in the queue`,
    reason,
    ...section('Hosts', table(queue.hosts.map(({ hosts, outcome }) => [hosts, outcome]))),
    ...section('Reserved for it', queue.reservedHosts.length > 0 ? [queue.reservedHosts.join(', ')] : []),
    ...section('What would unblock it', queue.remedies),
  ];
}

const MODEL_COLUMNS: Columns<FleetCapacity['models'][number]> = {
  MODEL: ({ model }) => model,
  HOSTS: ({ hosts }) => hosts,
  CHIPS: ({ chips }) => chips,
  UNAVAILABLE: ({ unavailable }) => unavailable,
  FREE: ({ free }) => free,
  RESERVED: ({ reserved }) => reserved,
  'STRANDED IN PIECES': ({ stranded }) => stranded.inPieces,
  'STRANDED BY CPU OR MEMORY': ({ stranded }) => stranded.withoutCpuOrMemory,
};

export function addCapacity(program: CliCommand): void {
  program
    .command('capacity')
    .description('show free and stranded chips, and the largest gangs that fit now')
    .outputOption()
    .connectedAction(async ({ client, show }) => {
      const capacity = await client.call('getCapacity');
      await show(capacity, capacityLines(capacity));
    });
}

function capacityLines({ models, waitingJobs }: FleetCapacity): string[] {
  const gangs = models.map(({ model, largestGangs }) => {
    const fitting = largestGangs.filter(({ replicas }) => replicas > 0);
    const sizes = fitting.map(({ replicas, chipsPerPod }) => `${replicas} x ${count(chipsPerPod, 'chip')}`);
    return `${model}: ${sizes.join(', or ') || 'none'}`;
  });
  return [
    ...(models.length > 0 ? tableOf(MODEL_COLUMNS, models) : ['No host has chips.']),
    ...section('Largest gang that fits now', gangs),
    '',
    `${count(waitingJobs, 'job')} waiting`,
  ];
}
