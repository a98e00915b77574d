import { setTimeout as sleep } from 'node:timers/promises';
import { type Client, UnreachableError } from '@muster/client';
import { count, FIRST_READING_PENDING, formatDuration, type Host, MusterError } from '@muster/model';
import type { RolloutContext } from './rollout.ts';

const POLL_MS = 250;

/** Waits until the agent on this very machine is connected under that name, and has had time to read its chips. */
export async function awaitAgent(client: Client, name: string, context: RolloutContext): Promise<Host> {
  const { machine, timeoutMs, signal, report } = context;
  report('waiting for the agent to join');
  for (const deadline = Date.now() + timeoutMs; ; await sleep(POLL_MS, undefined, { signal })) {
    const isLate = Date.now() >= deadline;
    const host = await client.find('Host', name).catch((error: unknown) => {
      if (isLate || !(error instanceof UnreachableError)) throw error;
      return null;
    });
    const isUp = host?.status.connected && host.status.state === 'Ready' && host.status.bootId === machine.facts.bootId;
    if (isUp && (isLate || host.status.probeError !== FIRST_READING_PENDING)) return host;
    if (!isLate) continue;
    const complaint = (await machine.lastError()) ?? 'see "journalctl -u muster-agent" there';
    throw new MusterError('unavailable', `the agent did not join within ${formatDuration(timeoutMs)}: ${complaint}`);
  }
}

export function describeAgent({ status: { chips, probeError, agentVersion } }: Host): string {
  const models = [...new Set(chips.map(({ model }) => model))].join(', ');
  const found = `${count(chips.length, 'chip')}${models && ` (${models})`}`;
  return `agent ${agentVersion}, ${probeError === null ? found : `no chip reading: ${probeError}`}`;
}
