import { parse, roleSchema, type Token, tokenRequestSchema } from '@muster/model';
import { Option } from 'commander';
import type * as z from 'zod';
import { parseDuration } from '../arguments.ts';
import type { CliCommand } from '../cli-command.ts';
import type { GlobalOptions } from '../connect.ts';
import { type DataFormat, note, print, printData } from '../output.ts';
import { type Columns, tableOf } from '../views/view.ts';

type CreateOptions = Partial<z.input<typeof tokenRequestSchema>> &
  GlobalOptions & { ttl?: number; output?: DataFormat };

const COLUMNS: Columns<Token> = {
  NAME: ({ name }) => name,
  ROLE: ({ role }) => role,
  LIMITS: ({ namespaces, users, maxPriority, hosts, once, usedBy }) =>
    [
      ...Object.entries({ namespaces, users, hosts }).flatMap(([limit, names]) =>
        names.length === 0 ? [] : [`${limit} ${names.join(',')}`],
      ),
      ...(maxPriority ? [`max priority ${maxPriority}`] : []),
      ...(once ? [usedBy === null ? 'works once' : `used by ${usedBy}`] : []),
    ].join('; ') || 'none',
  EXPIRES: ({ expiresAt }) => expiresAt ?? 'never',
};

function addNames(text: string, earlier: string[] = []): string[] {
  return [...earlier, ...text.split(',').map((name) => name.trim())];
}

export function addToken(program: CliCommand): void {
  const token = program.command('token').description('say who may do what');

  token
    .command('create')
    .description('make a token and print it; it cannot be shown again')
    .argument('<name>', 'who it is for, as the audit log will show it')
    .addOption(new Option('--role <role>', 'what it may do').choices(roleSchema.options).makeOptionMandatory())
    .option('--namespaces <a,b>', 'the only namespaces that a viewer or an operator reaches', addNames)
    .option('--users <a,b>', "the Unix users that an operator's pods may run as", addNames)
    .option(
      '--max-priority <number>',
      "the most that an operator's priorities count for against other namespaces (default: 0)",
      Number,
    )
    .option('--hosts <a,b>', 'the only host names that a join token admits', addNames)
    .option('--once', 'a join token that admits one host')
    .option('--ttl <duration>', 'expire this long from now, such as 1h or 90d', parseDuration)
    .outputOption()
    .action(async (name: string, _options: unknown, command: CliCommand) => {
      const options = command.optsWithGlobals<CreateOptions>();
      const { role, namespace, namespaces = [], users, maxPriority, hosts, once, ttl, output } = options;
      const limits = {
        namespaces: namespace === undefined ? namespaces : addNames(namespace, namespaces),
        users,
        maxPriority,
        hosts,
      };
      const body = parse(tokenRequestSchema, { name, role, ...limits, once, ttlSeconds: ttl && ttl / 1000 });
      const created = await command.connect().client.call('createToken', { body });
      if (output) return printData(created, output);
      note(`token/${name} created; keep it now, as it cannot be shown again`);
      await print([created.token]);
    });

  token
    .command('list')
    .description('list the tokens, without their secrets')
    .outputOption()
    .connectedAction(async ({ client, show }) => {
      const list = await client.call('listTokens');
      await show(list, tableOf(COLUMNS, list.items));
    });

  token
    .command('revoke')
    .description('end a token and its connections; admin.token and join.token get new contents')
    .argument('<name>')
    .connectedAction(async ({ client }, name: string) => {
      await client.call('revokeToken', { params: { name } });
      await print([`token/${name} revoked`]);
    });
}
