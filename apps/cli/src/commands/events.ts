import type { FleetEvent, Kind } from '@muster/model';
import { Option } from 'commander';
import { kindArgument, wholeNumberFrom } from '../arguments.ts';
import type { CliCommand } from '../cli-command.ts';
import { type Columns, subjectPath, tableOf } from '../views/view.ts';

interface Filter {
  type?: string;
  warnings?: boolean;
  actor?: string;
  limit: number;
}

const COLUMNS: Columns<FleetEvent> = {
  TIME: ({ at }) => at.replace(/\.\d+/, ''),
  SUBJECT: subjectPath,
  TYPE: ({ type, warning }) => (warning ? `${type} (!)` : type),
  MESSAGE: ({ message }) => message,
};

export function addEvents(program: CliCommand): void {
  program
    .command('events')
    .description('show what Muster has seen and decided, in every namespace unless one is given')
    .addArgument(kindArgument('[kind]'))
    .argument('[name]')
    .option('--type <types>', 'only these, joined by commas')
    .option('--warnings', 'only warnings')
    .addOption(limitOption())
    .outputOption()
    .connectedAction(async (session, kind: Kind | undefined, name: string | undefined, filter: Filter) => {
      const { type, warnings, limit } = filter;
      const query = { kind, namespace: session.givenNamespace, name, type, warnings, limit };
      const items = (await session.client.call('listEvents', { query })).items.toReversed();
      await session.show({ items }, tableOf(COLUMNS, items), 'no events');
    });
}

const AUDIT_COLUMNS: Columns<FleetEvent> = {
  TIME: ({ at }) => at,
  TOKEN: ({ actor = '' }) => actor,
  SUBJECT: subjectPath,
  CHANGE: ({ message }) => message,
};

export function addAudit(program: CliCommand): void {
  program
    .command('audit')
    .description('show who changed what, in every namespace unless one is given')
    .argument('[name]', 'only changes to what has this name')
    .option('--actor <token>', 'only changes made with this token')
    .addOption(limitOption())
    .outputOption()
    .connectedAction(async ({ client, givenNamespace, show }, name: string | undefined, { actor, limit }: Filter) => {
      const query = { namespace: givenNamespace, name, actor, limit };
      const items = (await client.call('listAudit', { query })).items.toReversed();
      await show({ items }, tableOf(AUDIT_COLUMNS, items), 'no changes');
    });
}

function limitOption(): Option {
  return new Option('--limit <count>', 'how many of the newest to show').argParser(wholeNumberFrom(1)).default(100);
}
