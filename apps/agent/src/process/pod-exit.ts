import { constants } from 'node:os';
import { failedProcessOf, KIB, limits, markOfRank, type PodExit, type PodIdentity, type PodOrder } from '@muster/model';
import type { Facts } from './pod-folder.ts';
import { readLogTail } from './pod-log.ts';
import type { SecretMask } from './secret-mask.ts';

/** The other processes go on writing after one has failed. */
const SEARCHED_BYTES = 256 * KIB;

type FailedProcess = Required<Pick<PodExit, 'processRank' | 'logTail'>>;

/** Works out what is reported of how one pod's command ended. */
export class ExitReader {
  /** It ended unseen, along with the last agent or with the host. */
  vanished = false;
  /** Why the agent itself ended the pod, for the end of its log tail. */
  failure = '';
  /** What was wrong with the host, if that kept the command from starting. */
  hostFault: string | undefined;
  /** What was wrong with the container engine, if the pod ended with it. */
  engineProblem: string | undefined;
  readonly #order: PodOrder;
  readonly #logPath: string;
  readonly #ranOutOfMemory: () => boolean;
  readonly #mask: () => SecretMask | null;
  #failedProcess: FailedProcess | undefined;

  constructor(order: PodOrder, logPath: string, ranOutOfMemory: () => boolean, mask: () => SecretMask | null) {
    this.#mask = mask;
    this.#order = order;
    this.#logPath = logPath;
    this.#ranOutOfMemory = ranOutOfMemory;
  }

  /** Whether one of several processes may have ended the command. The log then names it, perhaps a moment later. */
  mayNameProcess({ exitCode }: Facts): boolean {
    return this.#order.processes !== undefined && exitCode !== null && exitCode !== 0;
  }

  /** The process that failed first, with its own last lines. */
  failedProcess(facts: Facts): FailedProcess | undefined {
    if (this.mayNameProcess(facts)) this.#failedProcess ??= readFailedProcess(this.#logPath, this.#mask());
    return this.#failedProcess;
  }

  read(facts: Facts, identity: PodIdentity, wrapperSignal: NodeJS.Signals | null | undefined): PodExit {
    const { exitCode, disconnected, shutdown } = facts;
    const failed = this.failedProcess(facts);
    const code = exitCode ?? (wrapperSignal ? 128 + constants.signals[wrapperSignal] : null);
    const output =
      code === 0 && !disconnected
        ? ''
        : (failed?.logTail ?? readLogTail(this.#logPath, limits.logTailBytes, this.#mask()));
    const note = code !== 0 && this.#ranOutOfMemory() ? outOfMemoryNote(identity) : '';
    const { engineProblem } = this;
    const engineNote = engineProblem === undefined ? '' : `muster: ${engineProblem}\n`;
    const logTail = (output + note + this.failure + engineNote).slice(-limits.logTailBytes);
    // The code is the engine's, and says nothing of the program.
    if (engineProblem !== undefined && facts.started && !disconnected)
      return { cause: 'vanished', code: null, logTail };
    const cause = disconnected ? 'disconnected' : this.vanished || shutdown ? 'vanished' : 'exited';
    const hostFault = this.hostFault ?? engineProblem ?? (facts.hostFault ? 'its log says why' : undefined);
    return { ...failed, cause, code, logTail, ...(hostFault !== undefined && { hostFault }) };
  }
}

function readFailedProcess(logPath: string, mask: SecretMask | null): FailedProcess | undefined {
  const processRank = failedProcessOf(readLogTail(logPath, SEARCHED_BYTES));
  if (processRank === undefined) return undefined;
  const log = readLogTail(logPath, SEARCHED_BYTES, mask);
  const own = log.split(/(?<=\n)/).filter((line) => line.startsWith(markOfRank(processRank)));
  let length = 0;
  const tooEarly = own.findLastIndex((line) => (length += line.length) > limits.logTailBytes);
  return { processRank, logTail: own.slice(Math.min(tooEarly + 1, own.length - 1)).join('') };
}

function outOfMemoryNote({ demand: { memoryMiB } }: PodIdentity): string {
  const limit = memoryMiB > 0 ? `; the pod's limit is ${memoryMiB} MiB` : '';
  return `muster: a process was killed for lack of memory${limit}\n`;
}
