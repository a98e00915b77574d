// What is amiss with a host's agent, its machine or its data folder.
import type { HostRecord } from '@muster/fleet';
import { HOUR_MS } from '@muster/model';

/** A copy that is still running is noted again each minute. */
const COPY_SHOWN_MS = 300_000;
const LOSS_SHOWN_MS = HOUR_MS;
/** A host that has failed this often in a row will not mend by itself. */
const LASTING_STREAK = 3;

export function agentProblems(host: HostRecord, now: number): { message: string; needsPerson: boolean }[] {
  const { refusedCopy, podsLostAt = -Infinity, startFailure, facts } = host;
  return [
    refusedCopy && now - refusedCopy.at < COPY_SHOWN_MS && { message: refusedCopy.message, needsPerson: true },
    now - podsLostAt < LOSS_SHOWN_MS && {
      message: "lost its pods' folders, with their files and logs; find out what removed them",
      needsPerson: true,
    },
    startFailure?.paused && {
      message: `could not start a pod: ${startFailure.reason}`,
      needsPerson: startFailure.streak >= LASTING_STREAK,
    },
    facts.containers?.problem !== undefined && {
      message: `takes no pod with an image: ${facts.containers.problem}`,
      needsPerson: true,
    },
    facts.machineName !== undefined && {
      message: `keeps its name, though its machine's hostname is ${facts.machineName}`,
      needsPerson: false,
    },
  ].flatMap((problem) => problem || []);
}
