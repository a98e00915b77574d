import { existsSync, readFileSync } from 'node:fs';
import { mkdtemp, open, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { adopt, confirm, restoreStatus, unconfirmedOf } from '@muster/api';
import type { Engine } from '@muster/engine';
import { BACKUP_PATH, messageOf, MusterError, routes } from '@muster/model';
import { addArchives, type SqliteStore } from '@muster/store';
import type { FastifyInstance } from 'fastify';
import { recordCall } from '../access/audit.ts';
import type { Credentials } from '../access/credentials.ts';
import { SECRETS_KEY_FILE } from '../secrets/key.ts';
import { archivesInUse, UPLOADS_FOLDER } from '../uploads/uploads.ts';

/** All that the data folder holds besides the database and what a start makes afresh. */
export const BACKED_UP_FILES = ['admin.token', 'join.token', 'ca.crt', 'ca.key', SECRETS_KEY_FILE];

interface Parts {
  engine: Engine;
  store: SqliteStore;
  credentials: Credentials;
  dataDir: string;
}

export function addBackupRoutes(app: FastifyInstance, { engine, store, credentials, dataDir }: Parts): void {
  app.serve(routes.restoreStatus, () => restoreStatus(engine.fleet));
  app.serve(routes.adopt, ({ body, commit }) => commit(adopt(body)));
  app.serve(routes.listUnconfirmed, () => unconfirmedOf(engine.fleet));
  app.serve(routes.confirm, ({ body, commit }) => commit(confirm(body)));

  const schema = { summary: 'Take a backup of the database, the token files, the keys and the uploads in use' };
  app.get(BACKUP_PATH, { config: { access: 'admin' }, exposeHeadRoute: false, schema }, async (request, reply) => {
    reply.raw.once(
      'close',
      credentials.whenInvalid(request.caller, () => reply.raw.destroy()),
    );
    // Not in the data folder, whose disk may be the reason for the backup.
    const folder = await mkdtemp(join(tmpdir(), 'muster-backup-'));
    try {
      const present = BACKED_UP_FILES.filter((path) => existsSync(join(dataDir, path)));
      const file = join(folder, 'backup');
      await store.backUp(file, new Map(present.map((path) => [path, readFileSync(join(dataDir, path))])));
      const archives = [...archivesInUse(engine.fleet)].map((name) => join(dataDir, UPLOADS_FOLDER, name));
      await addArchives(file, archives.filter(existsSync));
      const handle = await open(file);
      recordCall(engine, request);
      reply.type('application/vnd.sqlite3').header('content-length', (await handle.stat()).size);
      return handle.createReadStream();
    } catch (cause) {
      throw new MusterError('unavailable', `cannot make the backup in ${tmpdir()}: ${messageOf(cause)}`, { cause });
    } finally {
      // An open file can still be read.
      await rm(folder, { recursive: true });
    }
  });
}
