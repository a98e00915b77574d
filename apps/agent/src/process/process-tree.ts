import { createHash } from 'node:crypto';
import { isAlive, type ProcessId, type ProcessInfo, type ProcessTable, readMark, sendSignal } from './process-table.ts';

/**
 * Values for the soft limit on file locks, which tell a pod's processes from all others. Linux ignores that limit,
 * every child inherits it through setsid, double forks and `env -i`, and reading it cannot block on a stuck process.
 */
export interface Marks {
  /** The command and all that it starts. */
  pod: number;
  /** The wrapper and the log writer. */
  helper: number;
  /** The lease's watchdog, and what waits to answer the read of an assignment. */
  watchdog: number;
}

const LEAST_MARK = 2 ** 50;

/** Whether the process is part of any pod. */
export function carriesPodMark(pid: number): boolean {
  return (readMark(pid) ?? 0) >= LEAST_MARK;
}

/** The mark of the pod that a process with this mark is a helper or the watchdog of; null for any other. */
export function podMarkOfHelper(mark: number | null): number | null {
  return mark !== null && mark >= LEAST_MARK && mark % 4 !== 0 ? mark - (mark % 4) : null;
}

/** Taken from the folder, so that agents sharing a machine never share a mark. */
export function marksOf(podFolder: string): Marks {
  const pod = LEAST_MARK + 4 * createHash('sha256').update(podFolder).digest().readUIntBE(0, 6);
  return { pod, helper: pod + 1, watchdog: pod + 2 };
}

export interface PodProcesses {
  members: ProcessInfo[];
  helpers: ProcessInfo[];
}

/** Finds and signals the processes of one pod, and never another's. */
export class ProcessTree {
  readonly wrapper: ProcessId;
  readonly #marks: Marks;
  /** Start times by pid, so that a member without the mark is still known once its parent has gone. */
  #known = new Map<number, number>();
  /** The session and process group have the wrapper's pid, which may go to a stranger once they are empty. */
  #ownsSession: boolean;

  constructor(wrapper: ProcessId, marks: Marks, { justLaunched }: { justLaunched: boolean }) {
    this.wrapper = wrapper;
    this.#marks = marks;
    this.#ownsSession = justLaunched || isAlive(wrapper);
  }

  isWrapperAlive(): boolean {
    return isAlive(this.wrapper);
  }

  findProcesses(table: ProcessTable): PodProcesses {
    const candidates = table.processes.filter((each) => each.alive && each.startTicks >= this.wrapper.startTicks);
    this.#ownsSession = this.#stillOwnsSession(candidates, table);
    const helpers = candidates.filter(({ pid }) => table.markOf(pid) === this.#marks.helper);
    const others = candidates.filter(({ pid }) => {
      const mark = table.markOf(pid);
      return mark !== this.#marks.helper && mark !== this.#marks.watchdog;
    });
    const members = new Set(
      others.filter(
        ({ pid, startTicks, sessionId }) =>
          table.markOf(pid) === this.#marks.pod ||
          this.#known.get(pid) === startTicks ||
          (this.#ownsSession && sessionId === this.wrapper.pid),
      ),
    );
    for (const member of members) {
      for (const other of others) if (other.parentPid === member.pid) members.add(other);
    }
    this.#known = new Map([...members].map(({ pid, startTicks }) => [pid, startTicks]));
    return { members: [...members], helpers };
  }

  /** Parents first, so that a shell does not go on to its next line when its child dies. */
  kill({ members }: PodProcesses): void {
    for (const { pid } of members.toSorted((a, b) => a.startTicks - b.startTicks)) sendSignal(pid, 'SIGKILL');
  }

  /** Ends the helpers and the watchdog, which never leave the wrapper's group. Call it straight after `findProcesses`. */
  dismissHelpers(): void {
    if (this.#ownsSession) sendSignal(-this.wrapper.pid, 'SIGKILL');
  }

  #stillOwnsSession(candidates: ProcessInfo[], table: ProcessTable): boolean {
    const { pid, startTicks } = this.wrapper;
    const session = candidates.filter(({ sessionId }) => sessionId === pid);
    if (session.length === 0 || session.some((each) => each.pid === pid && each.startTicks !== startTicks)) {
      return false;
    }
    const ours: unknown[] = Object.values(this.#marks);
    return this.#ownsSession || session.some((each) => ours.includes(table.markOf(each.pid)));
  }
}
