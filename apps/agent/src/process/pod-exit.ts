// What is reported of how a pod's command ended.
import { failedProcessOf, KIB, limits, markOfRank, type PodExit, type PodIdentity } from '@muster/model';
import { readLogTail } from './pod-log.ts';

/** The other processes go on writing after one has failed. */
const SEARCHED_BYTES = 256 * KIB;

export type FailedProcess = Required<Pick<PodExit, 'processRank' | 'logTail'>>;

/** For a pod with a process for each chip: the one that failed first, with its own last lines. */
export function readFailedProcess(logPath: string): FailedProcess | undefined {
  const log = readLogTail(logPath, SEARCHED_BYTES);
  const processRank = failedProcessOf(log);
  if (processRank === undefined) return undefined;
  const own = log.split(/(?<=\n)/).filter((line) => line.startsWith(markOfRank(processRank)));
  let length = 0;
  const tooEarly = own.findLastIndex((line) => (length += line.length) > limits.logTailBytes);
  return { processRank, logTail: own.slice(Math.min(tooEarly + 1, own.length - 1)).join('') };
}

export function outOfMemoryNote({ demand: { memoryMiB } }: PodIdentity): string {
  const limit = memoryMiB > 0 ? `; the pod's limit is ${memoryMiB} MiB` : '';
  return `muster: a process was killed for lack of memory${limit}\n`;
}
