import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { chmodSync, mkdirSync, realpathSync } from 'node:fs';
import { createServer } from 'node:net';
import { codeOf, type Logger, messageOf, MusterError } from '@muster/model';
import { attempt } from './attempt.ts';
import { readText } from './files.ts';
import type { Home } from './home.ts';
import type { HostCredential } from './host-credential.ts';

const LOOK_EVERY_MS = 1000;

/** Makes the folder private and locks it for as long as this process lives. Returns its real path. */
export async function openDataDir(path: string): Promise<string> {
  try {
    makeFolder(path);
    const dataDir = realpathSync(path);
    const lock = createServer((socket) => socket.destroy());
    await once(lock.listen(`\0${lockName(dataDir)}`).unref(), 'listening');
    return dataDir;
  } catch (cause) {
    const taken = codeOf(cause) === 'EADDRINUSE';
    throw taken
      ? new MusterError('conflict', `another muster-agent is already running on ${path}`)
      : new MusterError('invalid', `cannot use ${path} as the data folder: ${messageOf(cause)}`, { cause });
  }
}

export function hasRunningAgent(dataDir: string): boolean {
  return readText('/proc/net/unix')?.includes(`@${lockName(dataDir)}`) ?? true;
}

/** Writes back what makes the folder this host's, should it be wiped under the running agent. */
export function keepDataDir(home: Home, credential: HostCredential, logger: Logger): void {
  const mend = (): void => {
    if (credential.isOnDisk && home.isOnDisk) return;
    makeFolder(home.facts.path);
    // First, as an agent that found only the credential would pass for a copy.
    home.save();
    if (credential.isOnDisk) return;
    credential.saveAgain();
    logger.warn({}, "the data folder was wiped, so the host's credential is written again");
  };
  setInterval(() => attempt(logger, 'mend the data folder', mend), LOOK_EVERY_MS).unref();
}

function makeFolder(path: string): void {
  mkdirSync(path, { recursive: true, mode: 0o700 });
  // Pods that run as other users pass through to their own folders.
  chmodSync(path, process.getuid?.() === 0 ? 0o711 : 0o700);
}

/** Of an abstract socket, which unlike a lock file goes with its process however that ends. */
function lockName(dataDir: string): string {
  return `muster-agent-${createHash('sha256').update(dataDir).digest('hex')}`;
}
