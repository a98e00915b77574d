import {
  existsSync,
  lchownSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
} from 'node:fs';
import { join, resolve } from 'node:path';
import { planRestore } from '@muster/engine';
import { FLEET, Fleet, type Plan, type Snapshot, type TokenRecord, warn } from '@muster/fleet';
import { MusterError, quietly, splitToken } from '@muster/model';
import {
  DATABASE,
  DATABASE_FILES,
  extractArchives,
  extractDatabase,
  lockFolder,
  readBackup,
  SqliteStore,
} from '@muster/store';
import { writeSecretFile } from '../access/secrets.ts';
import { TokenFile } from '../access/token-file.ts';
import { SECRETS_KEY_FILE } from '../secrets/key.ts';
import { UPLOADS_FOLDER } from '../uploads/uploads.ts';
import { isSameFleet, readReplaced, revokeAgain } from './revocations.ts';
import { BACKED_UP_FILES } from './routes.ts';

const TOKEN_FILES = ['admin', 'join'] as const;

export interface RestoreOptions {
  backup: string;
  /** A later copy of the database, such as a replica's, to use in place of the backup's. */
  database?: string | undefined;
  dataDir: string;
  /** Permits a folder that has a database. */
  force?: boolean | undefined;
}

export interface Restored {
  revision: number;
  /** Whether the token files, and the CA if there was one, came too. */
  hasKeys: boolean;
  /** Where the folder's earlier files have gone. */
  replaced: string | undefined;
}

/** Fills a data folder from a backup. Nothing in it is replaced until all has been checked and prepared. */
export async function restoreDataDir({ backup, database, force, ...options }: RestoreOptions): Promise<Restored> {
  const files = new Map([...readBackup(backup)].filter(([path]) => BACKED_UP_FILES.includes(path)));
  const hasKeys = files.size > 0;
  if (database !== undefined) readBackup(database);
  const dataDir = resolve(options.dataDir);
  mkdirSync(dataDir, { recursive: true, mode: 0o700 });
  const unlock = lockFolder(dataDir);
  const staging = mkdtempSync(join(dataDir, 'restoring-'));
  try {
    if (existsSync(join(dataDir, DATABASE)) && !force) {
      throw new MusterError(
        'conflict',
        `${dataDir} has a database; pass --force to set it aside, or name a new folder`,
      );
    }
    await extractDatabase(database ?? backup, join(staging, DATABASE));
    const isLater = isSameFleet(dataDir, files.get(SECRETS_KEY_FILE));
    // The folder's own token files, where it has them, may have replaced those of the backup.
    for (const path of TOKEN_FILES.map((role) => `${role}.token`)) {
      const own = (isLater || !files.has(path)) && quietly(() => readFileSync(join(dataDir, path)));
      if (own && own.length > 0) files.set(path, own);
    }
    for (const [path, content] of files) writeSecretFile(join(staging, path), content);
    const retired = TOKEN_FILES.filter((role) => files.has(`${role}.token`)).map((role) => retire(staging, role));
    const later = isLater ? readReplaced(dataDir, staging) : undefined;
    const revision = markRestored(join(staging, DATABASE), retired, later);
    const archives = extractArchives(backup, staging);

    // Named by their contents, so they join those that the folder has.
    mkdirSync(join(dataDir, UPLOADS_FOLDER), { recursive: true, mode: 0o700 });
    for (const name of archives) renameSync(join(staging, name), join(dataDir, UPLOADS_FOLDER, name));
    const paths = [...files.keys()];
    const replaced = setAside(dataDir, [...DATABASE_FILES, ...paths]);
    // The database last, so that a folder that has one has everything.
    for (const path of [...paths, DATABASE]) renameSync(join(staging, path), join(dataDir, path));
    return { revision, hasKeys, replaced };
  } finally {
    rmSync(staging, { recursive: true });
    unlock();
    // Root may be restoring for the service's user.
    const { uid, gid } = statSync(dataDir);
    const paths = process.getuid?.() === 0 ? readdirSync(dataDir, { withFileTypes: true }) : [];
    const inner = paths.some((path) => path.name === UPLOADS_FOLDER && path.isDirectory())
      ? readdirSync(join(dataDir, UPLOADS_FOLDER)).map((name) => join(UPLOADS_FOLDER, name))
      : [];
    for (const path of [...paths.map(({ name }) => name), ...inner]) lchownSync(join(dataDir, path), uid, gid);
  }
}

/** Gives a token file a new token, and returns the old one. */
function retire(folder: string, role: 'admin' | 'join'): TokenRecord {
  const { caFingerprint } = splitToken(readFileSync(join(folder, `${role}.token`), 'utf8').trim());
  const file = new TokenFile(folder, role, caFingerprint);
  const { record } = file;
  file.replace();
  return record;
}

function markRestored(file: string, retired: TokenRecord[], later: Snapshot | undefined): number {
  const store = new SqliteStore(file);
  try {
    const snapshot = store.load();
    const fleet = new Fleet(snapshot);
    const apply = (plan: Plan): void => plan.forEach((action) => action.type === 'write' && fleet.apply(action));
    if (later && later.revision > snapshot.revision) apply(revokeAgain(fleet, later));
    apply(planRestore(fleet, retired, Date.now()));
    const { notice } = warn(FLEET, 'Restored', `restored from a backup of revision ${snapshot.revision}`);
    store.commit(snapshot.revision + 1, fleet.pendingChanges(), [{ ...notice, at: Date.now() }], snapshot.committedAt);
    return snapshot.revision;
  } finally {
    store.close();
  }
}

function setAside(dataDir: string, paths: string[]): string | undefined {
  const present = paths.filter((path) => existsSync(join(dataDir, path)));
  if (present.length === 0) return undefined;
  const folder = mkdtempSync(join(dataDir, 'replaced-'));
  for (const path of present) renameSync(join(dataDir, path), join(folder, path));
  return folder;
}
