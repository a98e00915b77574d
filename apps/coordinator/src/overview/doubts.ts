import { unconfirmedOf } from '@muster/api';
import { clockProblemOf } from '@muster/engine';
import { FLEET, type FleetView } from '@muster/fleet';
import { count, type FleetProblem } from '@muster/model';

/** What the coordinator does not take on trust: its clock, and the credentials that a restore brought back. */
export function doubtsOf(fleet: FleetView): FleetProblem[] {
  const { tokens, hosts } = unconfirmedOf(fleet);
  const awaiting = ({ length }: string[], noun: string, what: string): FleetProblem[] => {
    const message = `has ${count(length, noun)} from before a restore or rollback, which ${what}; see muster confirm`;
    return length === 0 ? [] : [{ ...FLEET, message, needsPerson: true }];
  };
  const clock = clockProblemOf(fleet);
  return [
    ...awaiting(tokens, 'token', 'will open nothing'),
    ...awaiting(hosts, 'host', 'will get no new work'),
    ...(clock ? [{ ...FLEET, ...clock }] : []),
  ];
}
