import { spawn } from 'node:child_process';
import type { Socket } from 'node:net';
import { sshEnvironment } from './openssh.ts';

const SCRIPT = `read -r _
for socket in "$0"/*; do [ ! -S "$socket" ] || ssh -F /dev/null -S "$socket" -O exit any; done
rm -rf "$0"`;

/**
 * Should this process be killed outright, ends the connections whose sockets are in the folder and removes it, with its
 * copies of keys. Returns how to dismiss it.
 */
export function startJanitor(folder: string): () => void {
  const env = sshEnvironment();
  const janitor = spawn('/bin/sh', ['-c', SCRIPT, folder], {
    env,
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
  });
  janitor.on('error', () => {}).unref();
  (janitor.stdin as Socket | undefined)?.unref();
  return () => janitor.kill();
}
