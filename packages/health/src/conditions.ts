import { factType, type HostRecord } from '@muster/fleet';
import type { HostCondition } from '@muster/model';
import { editHost } from './host-facts.ts';

export const conditionsReported = factType('conditions', (world, name: string, reported: HostCondition[]) =>
  editHost(world, name, (host) => withConditions(host, reported, host.releasedConditions ?? [])),
);

/** The host without the conditions that only its agent's memory upholds. The agent is told, and forgets them. */
export function withConditionsReleased(host: HostRecord): HostRecord {
  const releaseIds = host.conditions.flatMap(({ releaseId }) => releaseId ?? []);
  if (releaseIds.length === 0) return host;
  return {
    ...host,
    conditions: host.conditions.filter(({ releaseId }) => releaseId === undefined),
    releasedConditions: [...(host.releasedConditions ?? []), ...releaseIds],
  };
}

function withConditions(host: HostRecord, reported: HostCondition[], released: readonly string[]): HostRecord {
  const { releasedConditions: _earlier, ...rest } = host;
  const releasedConditions = released.filter((id) => reported.some(({ releaseId }) => releaseId === id));
  const conditions = reported.filter(({ releaseId = '' }) => !released.includes(releaseId));
  return { ...rest, conditions, ...(releasedConditions.length > 0 && { releasedConditions }) };
}
