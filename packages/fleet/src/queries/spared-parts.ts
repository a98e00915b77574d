// The parts of a host whose faults the breaker holds back.
import { checkNameOf } from '@muster/model';
import { type Condemnation, isHeld } from '../records/health.ts';
import type { HostRecord } from '../records/hosts.ts';

export function causeOfCheck(check: { name: string }): string {
  return `check ${checkNameOf(check)}`;
}

/** Such as `chip 3` or `check nfs`. */
export function partOf({ chip, causes }: Pick<Condemnation, 'chip' | 'causes'>): string {
  return chip === null ? causes.join() : `chip ${chip}`;
}

export function isSpared({ condemnations = [] }: HostRecord, part: string): boolean {
  const ofPart = condemnations.filter((each) => each.endedAt === null && partOf(each) === part);
  return ofPart.length > 0 && ofPart.every(isHeld);
}

/** For deciding whether running work must move. A drill is never held back. */
export function withoutSparedParts(host: HostRecord): HostRecord {
  if (!host.condemnations?.some(isHeld)) return host;
  return {
    ...host,
    conditions: host.conditions.filter((check) => !isSpared(host, causeOfCheck(check))),
    chips: host.chips.filter(({ id, drill }) => drill !== null || !isSpared(host, `chip ${id}`)),
  };
}
