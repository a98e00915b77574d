import { spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';

/** As long as muster-pods.service gives its processes. */
export const SHUTDOWN_GRACE_MS = 30_000;

export function isHostShuttingDown(): boolean {
  if (!existsSync('/run/systemd/system')) return false;
  return (
    spawnSync('systemctl', ['is-system-running'], { encoding: 'utf8', timeout: 2000 }).stdout?.trim() === 'stopping'
  );
}
