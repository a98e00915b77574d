import { copyFileSync, existsSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { type FleetView, type Plan, put, remove, type Snapshot } from '@muster/fleet';
import { quietly } from '@muster/model';
import { DATABASE, SqliteStore } from '@muster/store';
import { hashOf, newSecret } from '../access/secrets.ts';
import { SECRETS_KEY_FILE } from '../secrets/key.ts';

/** Whether the folder is that of the fleet whose backup has this key, which never changes. */
export function isSameFleet(dataDir: string, key: Buffer | undefined): boolean {
  return key !== undefined && quietly(() => readFileSync(join(dataDir, SECRETS_KEY_FILE)).equals(key)) === true;
}

/** The folder's database, if it can be read. A copy is opened, since opening changes it. */
export function readReplaced(dataDir: string, staging: string): Snapshot | undefined {
  const folder = mkdtempSync(join(staging, 'replaced-'));
  const snapshot = quietly(() => {
    for (const name of [DATABASE, `${DATABASE}-wal`])
      if (existsSync(join(dataDir, name))) copyFileSync(join(dataDir, name), join(folder, name));
    const store = new SqliteStore(join(folder, DATABASE));
    try {
      return store.load();
    } finally {
      store.close();
    }
  });
  rmSync(folder, { recursive: true });
  return snapshot;
}

/** What a later database shows to have been revoked cannot even be confirmed. */
export function revokeAgain(fleet: FleetView, later: Snapshot): Plan {
  const kept = new Set([...later.tokens.map(({ hash }) => hash), ...later.hosts.map((host) => host.credentialHash)]);
  const tokens = [...fleet.tokens.values()].filter(({ hash }) => !kept.has(hash));
  const hosts = [...fleet.hosts.values()].filter((host) => !host.agentless && !kept.has(host.credentialHash));
  return [
    ...tokens.map(({ id }) => remove('tokens', id)),
    ...hosts.map((host) => put('hosts', { ...host, credentialHash: hashOf(newSecret()) })),
  ];
}
