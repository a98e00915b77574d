import { createReadStream } from 'node:fs';
import { check, limits, messageOf, MusterError, nameSchema, type Secret, secretValueSchema } from '@muster/model';
import { ask } from '../ask.ts';
import type { CliCommand } from '../cli-command.ts';
import { note, print } from '../output.ts';
import { type Columns, tableOf } from '../views/view.ts';

const COLUMNS: Columns<Secret> = {
  NAME: ({ name, readable }) => (readable ? name : `${name} (cannot be decrypted; set it again)`),
  UPDATED: ({ updatedAt }) => updatedAt,
  'USED BY': ({ usedBy }) => usedBy.join(', '),
};

export function addSecret(program: CliCommand): void {
  const secret = program.command('secret').description("keep values for templates' secretEnv; none can be read back");

  secret
    .command('set')
    .description('create or change a secret, from standard input, a file or a prompt')
    .argument('<name>')
    .option('--from-file <file>', 'read the value from this file')
    .connectedAction(async ({ client, namespace }, name: string, { fromFile }: { fromFile?: string }) => {
      // The word is not repeated, since it may be NAME=VALUE.
      if (!nameSchema.safeParse(name).success) {
        throw new MusterError(
          'invalid',
          'a secret\'s name is up to 63 lower-case letters, digits or "-", such as hf-token',
        );
      }
      const value = check(secretValueSchema, await readValue(name, fromFile));
      if (!value.ok) throw new MusterError('invalid', `the value ${value.problems[0]?.message}`);
      const { usedBy } = await client.call('setSecret', { params: { namespace, name }, body: { value: value.value } });
      await print([`secret/${name} set`]);
      if (usedBy.length > 0)
        note(`pods of ${usedBy.join(', ')} that are running keep the old value until they restart`);
    });

  secret
    .command('list')
    .description("list the namespace's secrets, without their values")
    .outputOption()
    .connectedAction(async ({ client, namespace, show }) => {
      const list = await client.call('listSecrets', { params: { namespace } });
      await show(list, tableOf(COLUMNS, list.items), `no secrets in namespace ${namespace}`);
    });

  secret
    .command('delete')
    .description('delete a secret that nothing uses')
    .argument('<name>')
    .connectedAction(async ({ client, namespace }, name: string) => {
      await client.call('deleteSecret', { params: { namespace, name } });
      await print([`secret/${name} deleted`]);
    });
}

async function readValue(name: string, file: string | undefined): Promise<string> {
  if (file === undefined && process.stdin.isTTY) return (await ask(`Value of ${name}: `, { hidden: true })) ?? '';
  const { readText } = await import('../read-text.ts');
  try {
    // Editors and `echo` add a line end that is no part of a token. Text of several lines, such as a key, needs its own.
    return (await readText(file === undefined ? process.stdin : createReadStream(file))).replace(/^(.*)\n$/, '$1');
  } catch (cause) {
    const rule = `a secret is text of up to ${limits.secretBytes / 1024} KiB`;
    throw new MusterError('invalid', `${file ?? 'standard input'} ${messageOf(cause)} (${rule})`, { cause });
  }
}
