import { count, messageOf, MusterError } from '@muster/model';
import { type Destination, formatDestination, type SshTarget } from '@muster/providers/ssh';
import { interruptible } from '../interruptible.ts';
import { print, printData } from '../output.ts';
import { readFileAs } from '../read-text.ts';
import { tableOf } from '../views/view.ts';
import type { RolloutFlags } from './flags.ts';
import { inTurns } from './in-turns.ts';
import { Machine } from './machine.ts';
import { Progress } from './progress.ts';
import { SshAccess } from './ssh-access.ts';

export interface RolloutHost {
  readonly destination: Destination;
  readonly name: string | undefined;
  readonly keyFiles?: readonly string[];
}

/** What the work on one machine is given. */
export interface RolloutContext {
  readonly machine: Machine;
  readonly target: SshTarget;
  readonly timeoutMs: number;
  readonly signal: AbortSignal;
  readonly report: (step: string) => void;
}

export interface Done {
  readonly name: string;
  readonly result: string;
  readonly detail: string;
}

type Outcome = Done & { readonly ssh: string };

interface RolloutOptions extends RolloutFlags {
  readonly stopsOnFailure: boolean;
  /** What to add to a failure that may have left an agent installed. */
  readonly afterInstall?: string;
}

/** Logs in to each machine, so many at a time, does the work, and ends with a table. Fails if any of it did. */
export async function rollOut<S extends RolloutHost>(
  hosts: readonly S[],
  { stopsOnFailure, afterInstall, ...flags }: RolloutOptions,
  work: (host: S, context: RolloutContext) => Promise<Done>,
): Promise<void> {
  const { sudoPasswordFile: file } = flags;
  const sudoPassword = file === undefined ? undefined : await readFileAs(file, (text) => text.split('\n')[0]);
  const progress = new Progress(hosts.length);
  const access = new SshAccess(flags, (logIn) => progress.hiddenDuring(logIn));
  let whySkipped: string | undefined;

  const workOn = async (host: S, signal: AbortSignal): Promise<Outcome> => {
    const [ssh, name] = [formatDestination(host.destination), host.name ?? ''];
    if (whySkipped !== undefined) return { ssh, name, result: 'skipped', detail: whySkipped };
    const report = (step: string): void => progress.step(ssh, step);
    let done: Done;
    let machine: Machine | undefined;
    try {
      report('connecting');
      const target = await access.resolve(host.destination, { keyFiles: host.keyFiles });
      const session = await access.connect(target, (cause) => report(`trying again, as it ${cause}`));
      try {
        machine = await Machine.inspect(session, sudoPassword);
        done = await work(host, { machine, target, timeoutMs: flags.timeout, signal, report });
      } finally {
        session.close();
      }
    } catch (error) {
      const told = [signal.aborted ? 'interrupted' : messageOf(error), machine?.mayHaveNewAgent && afterInstall];
      done = { name, result: 'failed', detail: told.filter(Boolean).join('; ') };
      if (stopsOnFailure) whySkipped ??= `${name || ssh} failed first`;
    }
    progress.finish(ssh, done.result);
    return { ssh, ...done };
  };

  const outcomes = await interruptible(async (signal) => {
    signal.addEventListener('abort', () => {
      whySkipped = 'interrupted';
      access.close();
    });
    return inTurns(hosts, flags.parallel, (host) => workOn(host, signal));
  }).finally(() => access.close());
  await conclude(outcomes, flags);
}

async function conclude(outcomes: Outcome[], { output }: RolloutFlags): Promise<void> {
  const column = (key: keyof Outcome) => (outcome: Outcome) => outcome[key] || '-';
  const columns = { HOST: column('name'), SSH: column('ssh'), RESULT: column('result'), DETAIL: column('detail') };
  await (output ? printData({ items: outcomes }, output) : print(tableOf(columns, outcomes)));

  const failed = outcomes.filter(({ result }) => result === 'failed');
  const skipped = outcomes.filter(({ result }) => result === 'skipped').length;
  if (failed.length + skipped === 0) return;
  const tally = `${failed.length} of ${count(outcomes.length, 'host')} failed${skipped > 0 ? `, ${skipped} skipped` : ''}`;
  const [first] = failed;
  throw new MusterError('unavailable', first ? `${tally}; ${first.ssh}: ${first.detail}` : tally);
}
