// An older database cannot know what has been revoked since, so nothing in it is trusted until an admin says so.
import { type FleetView, type HostRecord, type Plan, put, type TokenRecord } from '@muster/fleet';

export function doubtCredentials(fleet: FleetView): Plan {
  const hosts = [...fleet.hosts.values()].filter((host) => !host.agentless && !isMadeByProvider(fleet, host));
  return [
    ...[...fleet.tokens.values()].map((token) => put('tokens', { ...token, unconfirmed: true })),
    ...hosts.map((host) => put('hosts', { ...host, unconfirmed: true })),
  ];
}

/** Its provider says whether it still exists, and its slice's token would let it join again anyway. */
function isMadeByProvider(fleet: FleetView, { id }: HostRecord): boolean {
  return fleet.slicesByWorker.get(id).some(({ kind }) => kind !== 'hosts');
}

/** Keeps what the token files hold as tokens like the others. A file whose token is stored gets a new one. */
export function retireTokenFiles(fleet: FleetView, files: readonly TokenRecord[]): Plan {
  return files
    .filter(({ hash }) => !fleet.tokensByHash.has(hash))
    .map((token) => {
      const name = `old-${token.role}-token`;
      let id = name;
      for (let number = 2; fleet.tokens.get(id); number++) id = `${name}-${number}`;
      return put('tokens', { ...token, id, unconfirmed: true, fromFile: true });
    });
}
