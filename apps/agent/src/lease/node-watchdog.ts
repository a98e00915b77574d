// On a Kubernetes node the kubelet starts the pods, so one watchdog serves them all.
import { spawn } from 'node:child_process';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { leaseMountOf, type Logger } from '@muster/model';
import { attempt } from '../attempt.ts';
import { readText, replaceFile } from '../files.ts';
import { readPodProcesses } from '../kubernetes-pods.ts';
import { sealedStdio } from '../process/descriptors.ts';
import { isAlive, parseStat, sendSignal } from '../process/process-table.ts';
import type { Tools } from '../process/tools.ts';
import { leasePathsIn } from './lease-file.ts';
import leaseScript from './lease.sh';
import watchdogScript from './node-watchdog.sh';

const RESTART_MS = 1000;

export interface NodeWatchdogOptions {
  node: string;
  dataDir: string;
  tools: Tools;
  logger: Logger;
}

/** Starts it in place of an earlier agent's, and again whenever it dies. */
export function keepNodeWatchdog(options: NodeWatchdogOptions): void {
  const { node, dataDir, tools, logger } = options;
  const file = join(dataDir, 'watchdog');
  const earlier = parseStat(readText(file) ?? '');
  const locale = Object.entries(process.env).filter(([name]) => name.startsWith('LC_'));
  const env = {
    ...Object.fromEntries(locale),
    PATH: tools.path,
    SCRIPT: leaseScript + watchdogScript,
    LEASE_FILE: leasePathsIn(dataDir).freeze,
    MOUNTS: leaseMountOf(node, ''),
    AGENT_PID: String(process.pid),
    LEAVE: process.env.KUBERNETES_SERVICE_HOST ? 'yes' : '',
  };
  const args = ['-c', 'eval "$SCRIPT"', 'muster-watchdog'];
  const child = spawn(tools.sh, args, { cwd: dataDir, env, detached: true, stdio: sealedStdio() });
  child.on('error', (error) => logger.error({ reason: error.message }, 'cannot start the watchdog'));
  child.on('close', () => setTimeout(keepNodeWatchdog, RESTART_MS, options));
  if (child.pid === undefined) return;
  if (earlier && isAlive(earlier)) sendSignal(-earlier.pid, 'SIGKILL');
  attempt(logger, 'record the watchdog', () => replaceFile(file, readText(`/proc/${child.pid}/stat`) ?? ''));
}

/** The watchdog keeps this file for as long as it has any pod frozen. */
export function isNodeFrozen(dataDir: string): boolean {
  return existsSync(join(dataDir, 'frozen'));
}

export function killKubernetesPod(node: string, podId: string): void {
  for (const { pid } of readPodProcesses()) {
    if (readText(`/proc/${pid}/mountinfo`)?.includes(` ${leaseMountOf(node, podId)} `))
      sendSignal(Number(pid), 'SIGKILL');
  }
}
