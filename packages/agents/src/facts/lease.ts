// What agents say of their leases.
import { factType, hostSubject, put, type Term, warn } from '@muster/fleet';
import { editHost } from '@muster/health';

export const termTaken = factType('term taken', (world, name: string, id: string, unreachable: string[]) =>
  editHost(world, name, (host) => {
    const at = host.terms?.findIndex((term) => term.id === id) ?? -1;
    const [taken, ...later] = at < 0 ? [] : (host.terms?.slice(at) ?? []);
    if (!taken) return host;
    const ofItsOwn = taken.witnesses.filter((witness) => unreachable.includes(witness));
    return { ...host, terms: [{ ...taken, unreachable: ofItsOwn }, ...later] };
  }),
);

export const termReleased = factType('term released', (world, witness: string, id: string) => {
  const released = (term: Term): Term =>
    term.id === id && term.witnesses.includes(witness) && term.releasedBy?.includes(witness) === false
      ? { ...term, releasedBy: [...term.releasedBy, witness] }
      : term;
  return world.fleet.hostsByWitness
    .get(witness)
    .flatMap(({ id: name, terms = [] }) => editHost(world, name, (host) => ({ ...host, terms: terms.map(released) })));
});

export const leaseLapsed = factType('lease lapsed', ({ fleet, now }, name: string) => {
  const host = fleet.hosts.get(name);
  if (!host || !fleet.holdersByHost.get(name).some(({ freezes }) => freezes)) return [];
  const message =
    'its pods were frozen for a time, as its agent was down, or reached neither the coordinator nor its witnesses';
  return [put('hosts', { ...host, frozenUntil: now }), warn(hostSubject(host), 'Frozen', message)];
});
