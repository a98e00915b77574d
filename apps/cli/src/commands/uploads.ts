import { formatBytes, type ListedUpload, MusterError } from '@muster/model';
import type { CliCommand } from '../cli-command.ts';
import { note, print } from '../output.ts';
import { type Columns, tableOf } from '../views/view.ts';

const COLUMNS: Columns<ListedUpload> = {
  HASH: ({ hash }) => hash,
  SIZE: ({ sizeBytes, complete }) => formatBytes(sizeBytes) + (complete ? '' : ' so far'),
  WANTED: ({ wantedAt }) => wantedAt,
  'USED BY': ({ usedBy }) => usedBy.join(', '),
};

export function addUploads(program: CliCommand): void {
  const uploads = program.command('uploads').description("list or delete the namespace's uploads");

  uploads
    .command('list', { isDefault: true })
    .description('list them, with the quota')
    .outputOption()
    .connectedAction(async ({ client, namespace, show }) => {
      const list = await client.call('listUploads', { params: { namespace } });
      await show(list, tableOf(COLUMNS, list.items));
      note(`namespace ${namespace} uses ${formatBytes(list.usedBytes)} of ${formatBytes(list.quotaBytes)}`);
    });

  uploads
    .command('delete')
    .description('delete uploads that nothing uses')
    .argument('[hashes...]')
    .option('--unused', 'every finished upload that nothing uses')
    .connectedAction(async ({ client, namespace }, hashes: string[], { unused = false }: { unused?: boolean }) => {
      if (unused === hashes.length > 0) throw new MusterError('invalid', 'give hashes, or --unused');
      const { items } = await client.call('listUploads', { params: { namespace } });
      const idle = items.filter(({ complete, usedBy }) => complete && usedBy.length === 0).map(({ hash }) => hash);
      for (const hash of unused ? idle : new Set(hashes)) {
        await client.call('deleteUpload', { params: { namespace, hash } });
        await print([`upload/${hash} deleted`]);
      }
    });
}
