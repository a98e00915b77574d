import { MusterError } from '@muster/model';
import { Option } from 'commander';
import { wholeNumberFrom } from '../arguments.ts';
import type { CliCommand } from '../cli-command.ts';
import { followLogs } from '../logs/follow.ts';
import { followPodLog, showPodLog } from '../logs/one-pod.ts';
import type { Selection } from '../logs/selection.ts';
import { showLogs } from '../logs/show.ts';
import { showFirstFailure } from '../logs/stored.ts';

interface LogsOptions extends Selection {
  pod?: string;
  follow?: boolean;
  firstFailure?: boolean;
}

export function addLogs(program: CliCommand): void {
  program
    .command('logs')
    .description("print a job's output, or one pod's")
    .argument('[job]')
    .addOption(
      new Option('--pod <name>', 'this pod, of any owner, instead of a job').conflicts([
        'rank',
        'attempt',
        'firstFailure',
      ]),
    )
    .option('--rank <rank>', 'only this rank, with no prefix', wholeNumberFrom(0))
    .option('--attempt <number>', 'this attempt instead of the current one', wholeNumberFrom(1))
    .option('-f, --follow', 'keep printing, through recoveries, until the job or pod ends')
    .addOption(
      new Option('--first-failure', 'the last lines of the pod that failed first').conflicts(['rank', 'follow']),
    )
    .connectedAction(async ({ client, namespace }, name: string | undefined, options: LogsOptions) => {
      const { pod, follow, firstFailure, ...selection } = options;
      if (pod !== undefined && name === undefined) {
        return (follow ? followPodLog : showPodLog)(client, await client.get('Pod', pod, { namespace }));
      }
      if (pod !== undefined || name === undefined) throw new MusterError('invalid', 'give either a job or --pod NAME');
      const job = await client.get('Job', name, { namespace });
      if ((selection.rank ?? 0) >= job.spec.replicas) {
        const last =
          job.spec.template.processes === 'perChip' ? '--rank picks a pod, and the last pod' : 'the last rank';
        throw new MusterError('invalid', `${last} of job ${name} is ${job.spec.replicas - 1}`);
      }
      if (firstFailure) return showFirstFailure(client, job, selection);
      return (follow ? followLogs : showLogs)(client, job, selection);
    });
}
