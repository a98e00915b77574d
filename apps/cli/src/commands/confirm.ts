import { MusterError, type Unconfirmed } from '@muster/model';
import { Argument } from 'commander';
import type { CliCommand, Session } from '../cli-command.ts';
import { note, print } from '../output.ts';
import { section } from '../views/view.ts';

export function addConfirm(program: CliCommand): void {
  program
    .command('confirm')
    .description(
      'vouch for tokens or hosts after a restore, or for a clock that has jumped; alone, list what is in doubt',
    )
    .addArgument(new Argument('[what]').choices(['token', 'tokens', 'host', 'hosts', 'clock']))
    .argument('[names...]')
    .option('--all', 'every one that is in doubt; first revoke or delete those that should be gone')
    .outputOption()
    .connectedAction(confirm);
}

async function confirm(
  { client, show }: Session,
  what: string | undefined,
  names: string[],
  { all = false } = {},
): Promise<void> {
  if (what === 'clock') {
    await client.call('confirm', { body: { clock: true } });
    return print(["the coordinator's clock is taken to be right"]);
  }
  if (what === undefined ? all : all === names.length > 0)
    throw new MusterError('invalid', 'give "token" or "host", and then names or --all');
  const inDoubt = await client.call('listUnconfirmed');
  if (what === undefined) return show(inDoubt, linesOf(inDoubt), 'nothing awaits confirmation');
  const kind = what.startsWith('token') ? 'token' : 'host';
  const chosen = all ? inDoubt[`${kind}s`] : names;
  await client.call('confirm', { body: { tokens: [], hosts: [], [`${kind}s`]: chosen } });
  if (chosen.length === 0) return note(`no ${kind} awaits confirmation`);
  await print(chosen.map((name) => `${kind}/${name} confirmed`));
}

function linesOf({ tokens, hosts, clock }: Unconfirmed): string[] {
  return [
    ...(clock ? ['', "The coordinator's clock has jumped"] : []),
    ...section('Tokens that open nothing', tokens),
    ...section('Hosts that get no new work', hosts),
  ].slice(1);
}
