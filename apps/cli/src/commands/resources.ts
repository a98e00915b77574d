// Listing, describing and deleting resources of any kind.
import { UnreachableError } from '@muster/client';
import { type Kind, kinds, messageOf, MusterError, type Resource } from '@muster/model';
import { allNamespacesOption, kindArgument } from '../arguments.ts';
import type { CliCommand } from '../cli-command.ts';
import { print } from '../output.ts';
import { label, referenceTo, viewOf } from '../views/index.ts';
import { type Columns, LIST_FILTERS, tableOf } from '../views/view.ts';

interface GetOptions {
  allNamespaces?: boolean;
  job?: string;
  pool?: string;
}

export function addGet(program: CliCommand): void {
  program
    .command('get')
    .description('list resources, or show one')
    .addArgument(kindArgument('<kind>'))
    .argument('[name]')
    .addOption(allNamespacesOption())
    .option('--job <name>', "only this job's pods or incidents")
    .option('--pool <name>', "only this pool's pods or claims")
    .outputOption()
    .action(get);
}

async function get(kind: Kind, name: string | undefined, options: GetOptions, command: CliCommand): Promise<void> {
  const { job, pool } = options;
  const { plural, namespaced } = kinds[kind];
  const view = viewOf(kind);
  const everywhere = namespaced && options.allNamespaces === true;
  const filters = LIST_FILTERS.filter((filter) => options[filter] !== undefined);
  const unfit = filters.find((filter) => !view.filters?.includes(filter));
  if (unfit !== undefined) throw new MusterError('invalid', `--${unfit} does not apply to ${plural}`);
  if (name !== undefined && (everywhere || filters.length > 0)) {
    throw new MusterError('invalid', '--all-namespaces, --job and --pool apply to a list, so leave out the name');
  }

  const { client, namespace, show } = command.connect();
  const items =
    name === undefined
      ? await client.list(kind, { namespace: everywhere ? undefined : namespace, job, pool })
      : [await client.get(kind, name, { namespace })];

  const columns: Columns<Resource> = {
    ...(everywhere && { NAMESPACE: ({ metadata }) => metadata.namespace ?? '' }),
    NAME: ({ metadata }) => metadata.name,
    ...view.columns,
  };
  const none = `no ${plural}${namespaced && !everywhere ? ` in namespace ${namespace}` : ''}`;
  return show(name === undefined ? { items } : items[0], tableOf(columns, items), none);
}

export function addDescribe(program: CliCommand): void {
  program
    .command('describe')
    .description('show one resource in full, with the reasons for its state')
    .addArgument(kindArgument('<kind>'))
    .argument('<name>')
    .connectedAction(async ({ client, namespace }, kind: Kind, name: string) => {
      await print(await viewOf(kind).describe(await client.get(kind, name, { namespace }), client));
    });
}

export function addDelete(program: CliCommand): void {
  const command = program
    .command('delete')
    .description('delete resources; a deleted pod of a job or a pool is replaced at once')
    .addArgument(kindArgument('<kind>'))
    .argument('<names...>')
    .option('--forget', 'for a slice that its provider cannot be asked about: take it for gone')
    .action(async (kind: Kind, names: string[], { forget }: { forget?: boolean }) => {
      if (forget && kind !== 'Slice') throw new MusterError('invalid', '--forget is only for slices');
      if (!kinds[kind].deletable) throw new MusterError('invalid', `${kinds[kind].plural} cannot be deleted`);
      const { client, namespace } = command.connect();
      const deleted: string[] = [];
      const failures = new Set<string>();
      for (const name of new Set(names)) {
        try {
          const resource = await (forget
            ? client.call('forgetSlice', { params: { name } })
            : client.delete(kind, name, { namespace }));
          deleted.push(`${label(referenceTo(resource))} ${forget ? 'forgotten' : 'deleted'}`);
        } catch (error) {
          failures.add(messageOf(error));
          if (error instanceof UnreachableError) break;
        }
      }
      // Printed last, so that a closed pipe neither stops the work halfway nor hides a failure.
      await print(deleted).finally(() => {
        if (failures.size > 0) throw new Error([...failures].join('; '));
      });
    });
}
