import { formatBytes, limits } from '@muster/model';
import type { CliCommand } from '../cli-command.ts';
import { interruptible } from '../interruptible.ts';
import { print } from '../output.ts';
import { uploadFolder } from '../upload-folder.ts';

export function addUpload(program: CliCommand): void {
  program
    .command('upload')
    .description("send a folder, and print the hash that a template's `upload` names it by")
    .argument(
      '<folder>',
      `up to ${formatBytes(limits.uploadBytes)}, without secrets or what .gitignore and .musterignore name`,
    )
    .connectedAction(async (connection, folder: string) => {
      await print([await interruptible((signal) => uploadFolder(connection, folder, signal))]);
    });
}
