import { spawn } from 'node:child_process';
import { createInterface } from 'node:readline';
import { Readable } from 'node:stream';
import { backOffMs, type CancelTimer, formatDuration, messageOf, parseJson } from '@muster/model';
import type { ProbeContext } from '../probe.ts';
import { DCMI_POLL_MS, type DcmiChip, type DcmiFault, type DcmiMessage, dcmiMessageSchema } from './messages.ts';

const DRIVER = '/usr/local/Ascend/driver/lib64';
const LIBRARY_FOLDERS = [DRIVER, `${DRIVER}/driver`, `${DRIVER}/common`, '/usr/local/dcmi'];
const FIRST_PAUSE_MS = 1000;
const LONGEST_PAUSE_MS = 300_000;
/** A watcher that lasted this long was no part of a crash loop. */
const STEADY_MS = 60_000;

export interface DcmiListener {
  /** Once the subscription stands, and whenever the chips or their health change. */
  onChips(chips: DcmiChip[]): void;
  onFault(fault: DcmiFault): void;
}

export interface DcmiEnding {
  reason: string;
  lasting: boolean;
}

/** Keeps one watcher running, and never two, since each takes one of the host's subscriber slots. Returns how to stop. */
export function superviseDcmi(context: ProbeContext, command: string[], listener: DcmiListener): () => void {
  const { clock, logger } = context;
  const controller = new AbortController();
  let cancelPause: CancelTimer | undefined;

  async function run(earlierFailures: number, lastReason?: string): Promise<void> {
    const startedAtMs = clock.now();
    const { reason, lasting } = await runDcmiWatcher(context, command, listener, controller.signal);
    if (controller.signal.aborted) return;
    if (lasting) return logger.info({ reason }, 'DCMI is not available, so faults are found by polling alone');
    const wasSteady = clock.now() - startedAtMs >= STEADY_MS + context.timeoutMs;
    if (wasSteady || reason !== lastReason) logger.warn({ reason }, 'DCMI events have stopped; polling goes on');
    const failures = wasSteady ? 0 : earlierFailures;
    cancelPause = clock.after(
      backOffMs(failures, FIRST_PAUSE_MS, LONGEST_PAUSE_MS),
      () => void run(failures + 1, reason),
    );
  }

  void run(0);
  return () => {
    controller.abort();
    cancelPause?.();
  };
}

/** Runs one watcher, and resolves once it has exited. */
export async function runDcmiWatcher(
  { clock, timeoutMs }: ProbeContext,
  [program = '', ...args]: string[],
  listener: DcmiListener,
  signal: AbortSignal,
): Promise<DcmiEnding> {
  let ending: DcmiEnding | undefined;
  let cancelDeadline: CancelTimer | undefined;
  let lastChips = '';
  try {
    const LD_LIBRARY_PATH = [process.env.LD_LIBRARY_PATH, ...LIBRARY_FOLDERS].filter(Boolean).join(':');
    const env = { ...process.env, LD_LIBRARY_PATH };
    const child = spawn(program, args, { env, stdio: ['pipe', 'ignore', 'ignore', 'pipe'] });
    const kill = (reason: string): void => {
      ending ??= { reason, lasting: false };
      child.kill('SIGKILL');
    };
    const expectAnswer = (): void => {
      cancelDeadline?.();
      cancelDeadline = clock.after(DCMI_POLL_MS + timeoutMs, () =>
        kill(`the library did not answer within ${formatDuration(timeoutMs)}`),
      );
    };
    const hear = (message: DcmiMessage | undefined): void => {
      if (message === undefined) return kill('the watcher sent nonsense');
      if (message.type === 'fault') return listener.onFault(message.fault);
      if (message.type === 'failed') return void (ending = message);
      expectAnswer();
      const chips = JSON.stringify(message.chips);
      if (chips !== lastChips) listener.onChips(message.chips);
      lastChips = chips;
    };
    const onAbort = (): void => kill('it was stopped');

    expectAnswer();
    signal.addEventListener('abort', onAbort);
    child.on('error', (error) => kill(`the watcher could not be started: ${error.message}`));
    const input = child.stdio[3];
    if (input instanceof Readable) {
      createInterface({ input }).on('line', (line) => hear(dcmiMessageSchema.safeParse(parseJson(line)).data));
    }
    await new Promise((closed) => child.once('close', closed));
    signal.removeEventListener('abort', onAbort);
    return (
      ending ?? { reason: `the watcher ended with ${child.signalCode ?? `status ${child.exitCode}`}`, lasting: false }
    );
  } catch (error) {
    return { reason: messageOf(error), lasting: false };
  } finally {
    cancelDeadline?.();
  }
}
