import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { chmodSync, mkdirSync, realpathSync } from 'node:fs';
import { createServer } from 'node:net';
import { codeOf, messageOf, MusterError } from '@muster/model';

/** Makes the folder private and locks it for as long as this process lives. Returns its real path. */
export async function openDataDir(path: string): Promise<string> {
  try {
    mkdirSync(path, { recursive: true, mode: 0o700 });
    // Pods that run as other users pass through to their own folders.
    chmodSync(path, process.getuid?.() === 0 ? 0o711 : 0o700);
    const dataDir = realpathSync(path);
    // An abstract socket, unlike a lock file, goes with its process however that ends.
    const name = `\0muster-agent-${createHash('sha256').update(dataDir).digest('hex')}`;
    const lock = createServer((socket) => socket.destroy());
    await once(lock.listen(name).unref(), 'listening');
    return dataDir;
  } catch (cause) {
    const taken = codeOf(cause) === 'EADDRINUSE';
    throw taken
      ? new MusterError('conflict', `another muster-agent is already running on ${path}`)
      : new MusterError('invalid', `cannot use ${path} as the data folder: ${messageOf(cause)}`, { cause });
  }
}
