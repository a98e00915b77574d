import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { type AddressInfo, connect, createServer } from 'node:net';
import { type Clock, formatDuration, messageOf, quietly, Unavailable } from '@muster/model';
import { sleep } from './sleep.ts';

const OPEN_MS = 60_000;
const KILL_AFTER_MS = 5000;
const POLL_MS = 200;
const LOOPBACK = '127.0.0.1';

export interface Tunnel {
  readonly url: string;
  /** Resolves to why, if it ends. */
  readonly ended: Promise<string>;
  readonly close: () => Promise<void>;
}

/** Fails if `wanted` is taken, since whatever listens there would pass for the tunnel. */
export async function freePort(wanted = 0): Promise<number> {
  const server = createServer();
  await once(server.listen(wanted, LOOPBACK), 'listening');
  const { port } = server.address() as AddressInfo;
  await once(server.close(), 'close');
  return port;
}

/** Starts a program that listens on that loopback port, and returns once it does. `signal` ends the program. */
export async function forwardPort(
  [program = '', ...args]: string[],
  { port, scheme, clock, signal }: { port: number; scheme: string; clock: Clock; signal: AbortSignal },
): Promise<Tunnel> {
  // In a process group of its own, as ssh is gcloud's child and would outlive it.
  const child = spawn(program, args, { detached: true, stdio: ['ignore', 'ignore', 'pipe'] });
  let complaint = '';
  let hasEnded = false;
  child.stderr.setEncoding('utf8').on('data', (text: string) => (complaint = (complaint + text).slice(-1000)));
  const ended = once(child, 'close')
    .then(
      ([code]) => `${program} ended: ${complaint.trim() || `exit code ${String(code)}`}`,
      (error: unknown) => `cannot start ${program}: ${messageOf(error)}`,
    )
    .finally(() => (hasEnded = true));

  const send = (name: NodeJS.Signals): void => {
    const { pid } = child;
    if (pid !== undefined && !hasEnded) quietly(() => process.kill(-pid, name));
  };
  const close = async (): Promise<void> => {
    send('SIGTERM');
    await ended.finally(clock.after(KILL_AFTER_MS, () => send('SIGKILL')));
  };

  try {
    for (const deadline = clock.now() + OPEN_MS; !(await accepts(port)); await sleep(clock, POLL_MS, signal)) {
      if (hasEnded) throw new Unavailable(await ended);
      if (clock.now() >= deadline)
        throw new Unavailable(`the tunnel did not open within ${formatDuration(OPEN_MS)}. ${complaint}`.trim());
    }
  } catch (error) {
    await close();
    throw error;
  }
  signal.addEventListener('abort', () => void close(), { once: true });
  return { url: `${scheme}://${LOOPBACK}:${port}`, ended, close };
}

async function accepts(port: number): Promise<boolean> {
  const socket = connect(port, LOOPBACK);
  return once(socket, 'connect')
    .then(
      () => true,
      () => false,
    )
    .finally(() => socket.destroy());
}
