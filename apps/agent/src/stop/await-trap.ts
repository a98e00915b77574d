import { setTimeout as sleep } from 'node:timers/promises';
import type { GracefulSignal } from '@muster/model';
import { isAlive, type ProcessId, readTraits, sendSignal } from '../process/process-table.ts';

const LOOK_EVERY_MS = 20;
/** A trap gets a second to pass the signal on. */
const LOOKS = 50;
/** Those up to SIGTERM, among which is each that a job may choose. */
const SENT_BY_TRAPS = 0x7fffn;

/**
 * Lets a paused process run again once its script's trap has sent it a signal, or sends that itself. A signal stays
 * pending, and so shows, only while the process is paused.
 */
export async function awaitTrap(process: ProcessId, signal: GracefulSignal): Promise<void> {
  for (let look = 1; look <= LOOKS; look++) {
    await sleep(LOOK_EVERY_MS);
    const traits = isAlive(process) ? readTraits(process.pid) : null;
    if (!traits) return;
    if ((traits.pending & SENT_BY_TRAPS) !== 0n) break;
    if (look === LOOKS && traits.frozen) sendSignal(process.pid, signal);
  }
  sendSignal(process.pid, 'SIGCONT');
}
