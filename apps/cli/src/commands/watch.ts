import { escapeForTerminal, type Kind, kinds, type WatchMessage } from '@muster/model';
import { allNamespacesOption, kindArgument, outputOption } from '../arguments.ts';
import type { CliCommand } from '../cli-command.ts';
import { print, write } from '../output.ts';
import { Reconnector } from '../reconnector.ts';
import { label, referenceTo, viewOf } from '../views/index.ts';

interface WatchOptions {
  allNamespaces?: boolean;
  output?: 'json';
}

export function addWatch(program: CliCommand): void {
  program
    .command('watch')
    .description('show resources, then each change to them')
    .addArgument(kindArgument('[kind]'))
    .argument('[name]')
    .addOption(allNamespacesOption())
    .addOption(outputOption('json'))
    .connectedAction(async ({ client, namespace }, kind?: Kind, name?: string, options: WatchOptions = {}) => {
      const everywhere = options.allNamespaces === true || (kind !== undefined && !kinds[kind].namespaced);
      const shown = new Map<string, string>();
      const filter = { kind, name, namespace: everywhere ? undefined : namespace };
      for await (const message of new Reconnector().watch(client, filter, { failsAtFirst: true })) {
        if (options.output) await write(`${escapeForTerminal(JSON.stringify(message))}\n`);
        else await print(news(message, shown).map((line) => `${new Date().toISOString()}  ${line}`));
      }
    });
}

/** The lines that differ from those in `shown`, which this updates. After a reconnection, that is what was missed. */
function news(message: WatchMessage, shown: Map<string, string>): string[] {
  const current = new Map(message.items.map((item) => [label(referenceTo(item)), viewOf(item.kind).summary(item)]));
  const gone =
    message.type === 'changes' ? message.deleted.map(label) : [...shown.keys()].filter((name) => !current.has(name));
  for (const name of gone) shown.delete(name);
  const changed = [...current].filter(([name, summary]) => shown.get(name) !== summary);
  for (const [name, summary] of changed) shown.set(name, summary);
  return [...gone.map((name) => `${name}  deleted`), ...changed.map(([name, summary]) => `${name}  ${summary}`)];
}
