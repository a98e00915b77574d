import { formatDestination, type SshTarget } from '@muster/providers/ssh';
import { print, printData } from '../output.ts';
import { tableOf } from '../views/view.ts';
import type { RolloutFlags } from './flags.ts';
import { inTurns } from './in-turns.ts';
import type { RolloutHost } from './rollout.ts';
import { SshAccess } from './ssh-access.ts';

/** Shows where a rollout would log in and as whom, by the list and the SSH config. It connects to nothing. */
export async function showLogins(hosts: readonly RolloutHost[], flags: RolloutFlags): Promise<void> {
  const access = new SshAccess(flags);
  const items = await inTurns(hosts, flags.parallel, async ({ name = '', destination, keyFiles }) => {
    const target = await access.resolve(destination, { keyFiles });
    return {
      name,
      ssh: formatDestination(destination),
      address: addressOf(target),
      users: [target.user, ...(target.fallback ? [target.fallback.user] : [])],
      jumps: jumpsOf(target),
    };
  }).finally(access.close);
  if (flags.output) return printData({ items }, flags.output);
  await print(
    tableOf<(typeof items)[number]>(
      {
        HOST: ({ name }) => name || '-',
        SSH: ({ ssh }) => ssh,
        ADDRESS: ({ address }) => address,
        USER: ({ users }) => users.join(', then '),
        JUMP: ({ jumps }) => jumps.join(',') || '-',
      },
      items,
    ),
  );
}

function addressOf({ host, port }: SshTarget): string {
  return formatDestination({ host, port });
}

function jumpsOf({ jump }: SshTarget): string[] {
  return jump ? [...jumpsOf(jump), `${jump.user}@${addressOf(jump)}`] : [];
}
