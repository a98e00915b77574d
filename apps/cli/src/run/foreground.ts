import { once } from 'node:events';
import type { Client } from '@muster/client';
import { DEFAULT_NAMESPACE, type Job, messageOf, MusterError } from '@muster/model';
import { ask } from '../ask.ts';
import { followLogs } from '../logs/follow.ts';
import { note } from '../output.ts';
import { incidentsOf } from '../owned.ts';
import { Reconnector } from '../reconnector.ts';
import { hasEnded } from '../views/job.ts';
import { withReason } from '../views/view.ts';

/** As a shell reports Ctrl-C. Never 0, so that `muster run ... && next` stops. */
const INTERRUPTED = 130;
/** That a job's ranks end one after another is no news, unless they take longer than this. */
const RANKS_END_WITHIN_MS = 3000;
const QUESTION = '[d]etach and leave it running, [c]ancel the job, or Enter to keep watching: ';

type Choice = 'detach' | 'cancel';

/** Shows a job until it ends or the user leaves, and returns the exit status. Only the user's word cancels it. */
export async function runInForeground(client: Client, job: Job): Promise<number> {
  const { name, namespace } = job.metadata;
  const scope = namespace === DEFAULT_NAMESPACE ? '' : ` -n ${namespace}`;
  const wayBack = `job ${name} goes on: "muster logs -f ${name}${scope}" follows it, and "muster delete job ${name}${scope}" cancels it`;
  // Nothing is left to clean up, so these may end this process at once.
  for (const signal of ['SIGTERM', 'SIGHUP', 'SIGQUIT']) process.removeAllListeners(signal);

  const leave = new AbortController();
  const { signal } = leave;
  let choice: Choice | void;
  try {
    const result = followLogs(client, job, {}, signal);
    choice = await Promise.race([result, awaitChoice(signal), reportChanges(client, job, signal)]);
  } catch (cause) {
    throw new MusterError('unavailable', `${messageOf(cause)}\n${wayBack}`, { cause });
  } finally {
    leave.abort();
    process.removeAllListeners('SIGINT');
  }
  if (!choice) return exitStatusOf(client, job);
  if (choice === 'cancel') await client.delete('Job', name, { namespace });
  note(choice === 'cancel' ? `job ${name} cancelled` : wayBack);
  return INTERRUPTED;
}

async function awaitChoice(signal: AbortSignal): Promise<Choice> {
  for (;;) {
    await once(process, 'SIGINT', { signal });
    if (!process.stdin.isTTY || !process.stderr.isTTY) return 'detach';
    // The job's output waits, or it would bury the question.
    process.stdout.cork();
    process.stderr.write('\n');
    const answer = (await ask(QUESTION, { signal }))?.trim().toLowerCase() ?? 'd';
    process.stdout.uncork();
    if (answer === 'd' || answer === 'detach') return 'detach';
    if (answer === 'c' || answer === 'cancel') return 'cancel';
  }
}

/** Says why the job waits, and tells of each fault and recovery. The logs' follower tells of its start and end. */
async function reportChanges(client: Client, { metadata, status }: Job, signal: AbortSignal): Promise<never> {
  const { name, namespace, uid } = metadata;
  const lineOf = ({ phase, reason }: Job['status']): string => withReason(`job ${name} ${phase}`, reason);
  let latest = lineOf(status);
  const messages = new Reconnector(signal, { quiet: true }).watch(client, { kind: 'Job', namespace, name });
  let delayed: NodeJS.Timeout | undefined;
  signal.addEventListener('abort', () => clearTimeout(delayed));
  for (;;) {
    for (const job of (await messages.next()).value.items) {
      if (job.kind !== 'Job' || job.metadata.uid !== uid) continue;
      clearTimeout(delayed);
      if (hasEnded(job) || lineOf(job.status) === latest) continue;
      const say = (): void => note((latest = lineOf(job.status)));
      const isEnding = job.status.phase === 'Running' && job.status.pods.some(({ phase }) => phase === 'Succeeded');
      if (isEnding) delayed = setTimeout(say, RANKS_END_WITHIN_MS);
      else say();
    }
  }
}

/** That of the rank whose failure ended the job, or 1 when no exit code explains it. */
async function exitStatusOf(client: Client, job: Job): Promise<number> {
  const { name, namespace, uid } = job.metadata;
  const reconnector = new Reconnector();
  const ended = await reconnector.retry(() => client.find('Job', name, { namespace }));
  if (ended?.metadata.uid !== uid) return 1;
  if (ended.status.phase === 'Succeeded') return 0;
  const incidents = await reconnector.retry(() => incidentsOf(client, job));
  const last = incidents.find(({ spec }) => spec.number === ended.status.incidents);
  return last?.status.faults.find(({ reason }) => reason !== 'LeftEarly')?.exitCode || 1;
}
