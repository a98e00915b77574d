import type { Why } from '@muster/model';
import type { Command } from 'commander';
import { outputOption } from '../arguments.ts';
import { connect } from '../connect.ts';
import { type DataFormat, print, printData, table } from '../output.ts';
import { section, withReason } from '../views/view.ts';

export function addWhy(program: Command): void {
  program
    .command('why')
    .description("show a job's place in the queue, what rules hosts out, and what would let it start")
    .argument('<job>')
    .addOption(outputOption('json', 'yaml'))
    .action(async (job: string, { output }: { output?: DataFormat }, command: Command) => {
      const { client, namespace } = connect(command);
      const name = job.replace(/^jobs?\//, '');
      const why = await client.call('explainJob', { params: { namespace, name } });
      await (output ? printData(why, output) : print(whyLines(name, why)));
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
