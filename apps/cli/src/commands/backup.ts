import { createWriteStream } from 'node:fs';
import { rename, rm } from 'node:fs/promises';
import { pipeline } from 'node:stream/promises';
import { type Held, type Kind, messageOf, MusterError, type Pod } from '@muster/model';
import { kindArgument } from '../arguments.ts';
import type { CliCommand, Session } from '../cli-command.ts';
import { note, print } from '../output.ts';
import { type Columns, section, subjectPath, tableOf } from '../views/view.ts';

const HELD_COLUMNS: Columns<Held> = { NAME: subjectPath, REASON: ({ reason }) => reason };
const UNKNOWN_POD_COLUMNS: Columns<Pod> = {
  NAMESPACE: ({ metadata }) => metadata.namespace ?? '',
  NAME: ({ metadata }) => metadata.name,
  OWNER: ({ spec }) => subjectPath(spec.owner),
  ATTEMPT: ({ status }) => status.attempt,
  HOST: ({ status }) => status.host,
  CHIPS: ({ status }) => status.chips.join(','),
};

export function addBackup(program: CliCommand): void {
  program
    .command('backup')
    .description("save a running coordinator's database, tokens, keys and uploads in one file")
    .argument('<file>', 'or - for standard output')
    .connectedAction(backUp);

  program
    .command('restore')
    .description("fill a stopped coordinator's data folder from a backup")
    .argument('<file>')
    .requiredOption('--data-dir <dir>', 'the folder to serve from afterwards')
    .option('--database <file>', "a later copy of muster.db, such as Litestream's, to use in place of the backup's")
    .option('--force', 'set aside the database that the folder has')
    .action(restore);

  program
    .command('adopt')
    .description('after a restore, let something go on with the pods that were found; alone, list what is held')
    .addArgument(kindArgument('[kind]'))
    .argument('[name]')
    .option('--all', 'all that is held, in every namespace')
    .outputOption()
    .connectedAction(adopt);
}

async function backUp({ client }: Session, file: string): Promise<void> {
  const content = await client.backup();
  if (file === '-') return pipeline(content, process.stdout);
  // An earlier backup of this name stays until the new one is whole.
  const partial = `${file}.${process.pid}.partial`;
  try {
    await pipeline(content, createWriteStream(partial, { flags: 'wx', mode: 0o600, flush: true }));
    await rename(partial, file);
  } catch (cause) {
    await rm(partial, { force: true });
    throw new MusterError('unavailable', `cannot save the backup as ${file}: ${messageOf(cause)}`, { cause });
  }
  await print([`saved ${file}; it holds the admin token, so keep it as you would that`]);
}

async function restore(
  backup: string,
  options: { dataDir: string; database?: string; force?: boolean },
): Promise<void> {
  const { restoreDataDir } = await import('@muster/coordinator');
  const { revision, hasKeys, replaced } = await restoreDataDir({ backup, ...options });
  if (!hasKeys) note(`warning: ${backup} has no token files or CA; those that the folder lacks will be made afresh`);
  await print([
    `restored revision ${revision} into ${options.dataDir}`,
    ...(replaced === undefined ? [] : [`what it held is now in ${replaced}`]),
    'Start the coordinator, then run "muster adopt" to see what it holds back.',
    'The token files have new tokens. The old ones, every other token and the hosts await "muster confirm".',
  ]);
}

async function adopt(
  { client, namespace, show }: Session,
  kind?: Kind,
  name?: string,
  { all = false } = {},
): Promise<void> {
  if (kind === undefined && !all) {
    const status = await client.call('restoreStatus');
    const lines = [
      ...section('Held', tableOf(HELD_COLUMNS, status.held)),
      ...section('Pods that the database did not know', tableOf(UNKNOWN_POD_COLUMNS, status.strays)),
    ];
    return show(status, lines.length > 0 ? lines.slice(1) : ['nothing is held']);
  }
  if (kind !== undefined && (all || name === undefined)) {
    throw new MusterError('invalid', 'give a kind and a name, or --all');
  }
  const body = kind === undefined || name === undefined ? ({ all: true } as const) : { kind, namespace, name };
  const result = await client.call('adopt', { body });
  const lines = (list: Held[]): string[] => list.map((held) => `${subjectPath(held)}: ${held.reason}`);
  await show(result, lines(result.adopted));
  if (result.refused.length > 0) throw new MusterError('conflict', `still held: ${lines(result.refused).join('\n')}`);
  if (result.adopted.length === 0) note('nothing is held');
}
