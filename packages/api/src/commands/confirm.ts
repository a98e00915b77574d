import { believeClock, type Command, isClockInDoubt } from '@muster/engine';
import { type FleetView, put } from '@muster/fleet';
import { MusterError, type Unconfirmed } from '@muster/model';

export function unconfirmedOf(fleet: FleetView): Unconfirmed {
  const namesIn = (table: 'tokens' | 'hosts'): string[] =>
    [...fleet[table].values()].filter(({ unconfirmed }) => unconfirmed).map(({ id }) => id);
  return { tokens: namesIn('tokens'), hosts: namesIn('hosts'), clock: isClockInDoubt(fleet) };
}

/** An admin's word that these were not revoked or deleted after the backup. All or none; answers with what is left. */
export function confirm({ tokens, hosts, clock }: Unconfirmed): Command<Unconfirmed> {
  return (world) => {
    const { fleet } = world;
    // Believing the clock may move the tokens' ends.
    if (clock && tokens.length > 0)
      throw new MusterError('invalid', 'confirm the clock and tokens one after the other');
    const plan = [
      ...tokens.map((name) => put('tokens', confirmed(fleet.tokens.get(name), `token ${name}`))),
      ...hosts.map((name) => put('hosts', confirmed(fleet.hosts.get(name), `host ${name}`))),
      ...(clock ? believeClock(world, 'an admin has confirmed it') : []),
    ];
    return { plan, reply: unconfirmedOf };
  };
}

function confirmed<T extends object>(record: T | undefined, what: string): T {
  if (!record) throw new MusterError('notFound', `${what} not found`);
  return { ...record, unconfirmed: undefined };
}
