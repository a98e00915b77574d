import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { leaseOrdersSchema, type Logger, parseJson } from '@muster/model';
import type { LeaseStore } from '@muster/supervisor';
import { attempt } from '../attempt.ts';
import { readText, replaceFile, syncFolder } from '../files.ts';

/** An agent that has lost this file vouches for nobody and has nobody's word, until the coordinator tells it again. */
export function leaseStoreIn(dataDir: string, logger: Logger): LeaseStore {
  const path = join(dataDir, 'witnesses.json');
  return {
    load: () => leaseOrdersSchema.safeParse(parseJson(readText(path))).data ?? null,
    save(orders, { durable }) {
      const isReplaced =
        attempt(logger, "store this host's witnesses", () => replaceFile(path, JSON.stringify(orders), { durable })) ||
        attempt(logger, "forget this host's witnesses", () => rmSync(path, { force: true }));
      return isReplaced && (!durable || attempt(logger, 'sync the data folder', () => syncFolder(dataDir)));
    },
  };
}
