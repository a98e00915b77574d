// For beds whose code runs inside a containment, so that no relay or nsenter is part of what it times.
import { spawn } from 'node:child_process';
import { openSync, readFileSync } from 'node:fs';

/** Starts a daemon that logs to NAME.log in the working folder, and ends with the containment. */
export function startDaemon(name, [file, ...args]) {
  assertContained();
  const log = openSync(`${name}.log`, 'a');
  return spawn(file, args, { stdio: ['ignore', log, log] });
}

export function assertContained() {
  if (!readFileSync('/proc/1/cmdline', 'utf8').includes('containment.sh\0init\0'))
    throw new Error('this bed changes mounts and cgroups and opens ports, so it runs only inside a containment');
}
