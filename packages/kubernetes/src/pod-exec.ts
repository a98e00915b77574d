// Runs users' commands in Muster's own pods.
import type { V1Pod } from '@kubernetes/client-node';
import type { Exec } from '@muster/engine';
import { type PodRecord, templateOf } from '@muster/fleet';
import { type ExecResult, messageOf, MusterError } from '@muster/model';
import type { Context } from './context.ts';
import { discarded, ExecShell, type Outputs } from './exec-shell.ts';
import { EXEC_PROTOCOLS, type ExecEnd, ExecStream } from './exec-stream.ts';
import { FROM_POD_TEMPLATE, pathOf, podIdOf, PODS } from './objects.ts';
import { needsPlaceholder } from './pod-manifest.ts';
import { mainStatusOf, reportOf, runningIdOf } from './pod-status.ts';

/** How long a command that is already unwanted gets to start, so that it can be killed; and then its kill. */
const KILL_WITHIN_MS = 10_000;
const NOT_FOUND = /executable file.*not found|no such file or directory/i;

type Start = (command: string[], outputs: Outputs) => Promise<ExecStream>;

export async function execInPod(context: Context, pod: PodRecord, exec: Exec): Promise<ExecResult> {
  const { api, clock, briefs } = context;
  const object = requireRunning(context, pod, exec);
  const container = object.spec?.containers[0]?.name ?? '';
  const containerId = runningIdOf(mainStatusOf(object));
  let stopGuarding: (() => void) | undefined;
  const onStart = (groupId: number): void => {
    if (containerId !== undefined) stopGuarding = briefs?.guard(pod.host, { containerId, groupId });
  };
  const start: Start = async (command, outputs) => {
    const query = new URLSearchParams({ container, stdin: 'true', stdout: 'true', stderr: 'true' });
    for (const word of command) query.append('command', word);
    if (!api.connect) throw new Error('this API server runs no commands');
    return new ExecStream(await api.connect(`${pathOf(PODS, pod)}/exec?${query.toString()}`, EXEC_PROTOCOLS), outputs);
  };

  const timeout = new AbortController();
  const { timeoutSeconds } = exec;
  const cancelTimeout = timeoutSeconds === undefined ? null : clock.after(timeoutSeconds * 1000, () => timeout.abort());
  const signal = AbortSignal.any([exec.signal, timeout.signal]);
  try {
    const call = { ...exec, signal };
    const end = (await runInShell(context, start, call, onStart)) ?? (await runBare(start, call));
    if ('failure' in end) throw new Error(end.failure);
    return { exitCode: end.exitCode, timedOut: false };
  } catch (error) {
    if (timeout.signal.aborted) return { exitCode: null, timedOut: true };
    const why = signal.aborted ? 'its caller has gone or is no longer let in' : messageOf(error);
    throw new MusterError('unavailable', `the command in pod ${pod.name} was ended: ${why}`);
  } finally {
    cancelTimeout?.();
    stopGuarding?.();
  }
}

function requireRunning(context: Context, pod: PodRecord, { users }: Exec): V1Pod {
  if (pod.kind === 'foreign') {
    throw new MusterError('forbidden', `pod ${pod.name} is not Muster's; use kubectl exec -n ${pod.namespace}`);
  }
  if (needsPlaceholder(pod)) throw new MusterError('conflict', `pod ${pod.name} only holds a spare's place`);
  const object = context.pods.get(pod);
  const report = object && podIdOf(object) === pod.id ? reportOf(object, false) : undefined;
  if (!object || !report || report.exit) throw new MusterError('conflict', 'the pod is not running');
  if (users?.includes('root') === false && mayBeAnyone(context, pod, object)) {
    throw new MusterError('forbidden', `pod ${pod.name} has a podTemplate, so this token needs root among its users`);
  }
  if (report.state === 'starting') {
    throw new MusterError('conflict', `the container of pod ${pod.name} is still starting`);
  }
  return object;
}

/** A podTemplate can ask for any user, volume or service account. A pool's may have changed since the pod was made. */
function mayBeAnyone({ engine: { fleet } }: Context, pod: PodRecord, { metadata }: V1Pod): boolean {
  const said = metadata?.annotations?.[FROM_POD_TEMPLATE];
  const template = templateOf(fleet, pod);
  const isOutdated = pod.kind === 'pool' && pod.revision !== fleet.pools.get(pod.owner.uid)?.revision;
  return template && !isOutdated ? template.podTemplate !== undefined : said !== 'false';
}

/** Undefined if no shell started, which has then read none of the input. */
async function runInShell(
  { clock }: Context,
  start: Start,
  exec: Exec,
  onStart: (groupId: number) => void,
): Promise<ExecEnd | undefined> {
  const { signal } = exec;
  signal.throwIfAborted();
  const shell = new ExecShell(exec.command, exec);
  const stream = await start(shell.command, shell);
  void shell.started.then((groupId) => {
    onStart(groupId);
    stream.feed(exec.stdin);
  });
  const unmarked = stream.ended.then(async (end) => {
    await shell.flush();
    return shell.hasStarted ? end : undefined;
  });
  try {
    return await untilAborted(Promise.race([shell.ended.then((exitCode) => ({ exitCode })), unmarked]), signal);
  } catch (error) {
    shell.discard();
    const overdue = new AbortController();
    const cancel = clock.after(KILL_WITHIN_MS, () => overdue.abort());
    const kill = async (): Promise<void> => {
      await Promise.race([shell.started, stream.ended.catch(() => {})]);
      if (!shell.hasStarted) return;
      const groupId = await shell.started;
      const killer = await start(['sh', '-c', `kill -9 -${groupId} || kill -9 ${groupId}`], discarded());
      await untilAborted(killer.ended, overdue.signal).finally(() => killer.drop());
    };
    await untilAborted(kill(), overdue.signal).catch(() => {});
    cancel();
    throw error;
  } finally {
    stream.drop();
  }
}

async function runBare(start: Start, { command, stdin, stdout, stderr, signal }: Exec): Promise<ExecEnd> {
  signal.throwIfAborted();
  const stream = await start(command, { stdout, stderr });
  stream.opened.then(() => stream.feed(stdin)).catch(() => {});
  const end = await untilAborted(stream.ended, signal).finally(() => stream.drop());
  if (!('failure' in end) || !NOT_FOUND.test(end.failure)) return end;
  stderr.write(`${command[0]}: not found\n`);
  return { exitCode: 127 };
}

function untilAborted<T>(work: Promise<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(new Error('it was abandoned'));
    if (signal.aborted) abort();
    signal.addEventListener('abort', abort);
    void work.then(resolve, reject).finally(() => signal.removeEventListener('abort', abort));
  });
}
