import { count, MusterError } from '@muster/model';
import type { Command } from 'commander';
import { outputOption } from '../arguments.ts';
import { connect } from '../connect.ts';
import { type DataFormat, print, printData } from '../output.ts';
import { statusLines } from '../views/status.ts';

const LISTED = 5;

export function addStatus(program: Command): void {
  program
    .command('status')
    .description('show what broke and what Muster did, on one screen; exits 1 if something needs a person')
    .addOption(outputOption('json', 'yaml'))
    .action(async ({ output }: { output?: DataFormat }, command: Command) => {
      const { client, givenNamespace: namespace } = connect(command);
      const status = await client.call('getStatus', { query: { namespace } });
      await (output ? printData(status, output) : print(statusLines(status, LISTED)));
      if (status.needingPerson > 0)
        throw new MusterError('conflict', `${count(status.needingPerson, 'problem')} for a person`);
    });

  program
    .command('dashboard')
    .description('print a link that signs a browser in as this token, once, within 10 minutes')
    .action(async (_options: unknown, command: Command) => print([await connect(command).client.signInLink()]));
}
