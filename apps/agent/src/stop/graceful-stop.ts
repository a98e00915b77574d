import { constants } from 'node:os';
import { type GracefulSignal, groupBy } from '@muster/model';
import {
  type ProcessId,
  type ProcessInfo,
  readOpenFiles,
  readTraits,
  sendSignal,
  type Traits,
} from '../process/process-table.ts';
import { awaitTrap } from './await-trap.ts';
import { findLaunchers, isLauncherProgram, isShell, mayBeLauncher } from './kinds.ts';
import { LauncherGuard } from './launcher-guard.ts';
import { type Member, planStop } from './plan.ts';

export interface GracefulStopOptions {
  signal: GracefulSignal;
  toolPath: string;
  /** Those that an earlier agent recorded, so that a program hears the signal once even across restarts. */
  told: ProcessId[];
  recordTold(process: ProcessId): void;
  /** Asks for another `advance`. */
  onReady(): void;
}

/** Carries out the graceful stop of one pod. */
export class GracefulStop {
  readonly #options: GracefulStopOptions;
  readonly #guard = new LauncherGuard();
  /** Start times by pid. */
  readonly #told: Map<number, number>;
  /** Of the interpreters whose command lines have been read, by pid. */
  readonly #isLauncher = new Map<number, boolean>();
  #reading = false;

  constructor(options: GracefulStopOptions) {
    this.#options = options;
    this.#told = new Map(options.told.map(({ pid, startTicks }) => [pid, startTicks]));
    // That agent may have died during a pause.
    for (const process of options.told) void awaitTrap(process, options.signal);
  }

  /** Signals those whose turn it is. */
  advance(processes: ProcessInfo[], { commandRuns }: { commandRuns: boolean }): void {
    if (this.#reading) return;
    const { roots, unread } = this.#forestOf(processes);
    if (unread.length > 0) return void this.#read(unread);

    const { freeze, guard, kill, pause, signal } = planStop(roots, commandRuns ? roots[0] : undefined);
    this.#guard.watch(guard);
    for (const { pid } of [...freeze, ...pause]) sendSignal(pid, 'SIGSTOP');
    for (const { pid } of kill) sendSignal(pid, 'SIGKILL');
    for (const { pid } of signal) sendSignal(pid, this.#options.signal);
    // They may have been frozen in an earlier turn.
    for (const { pid } of signal) sendSignal(pid, 'SIGCONT');
    for (const member of pause) void awaitTrap(member, this.#options.signal);
    for (const member of [...signal, ...pause]) {
      // One that waits for the signal, rather than catching it, shows only by outliving it.
      if (member.ignores) continue;
      this.#told.set(member.pid, member.startTicks);
      this.#options.recordTold(member);
    }
  }

  close(): void {
    this.#guard.watch([]);
  }

  async #read(pids: number[]): Promise<void> {
    this.#reading = true;
    // A host that cannot start a process must still stop its pods.
    const launchers = await findLaunchers(pids, this.#options.toolPath).catch((): number[] => []);
    for (const pid of pids) this.#isLauncher.set(pid, launchers.includes(pid));
    this.#reading = false;
    this.#options.onReady();
  }

  /** The roots come oldest first. `unread` are the processes whose kind takes a look at their command line. */
  #forestOf(processes: ProcessInfo[]): { roots: Member[]; unread: number[] } {
    const found = processes
      .flatMap((process) => {
        const traits = readTraits(process.pid);
        // A container's first process is Muster's own, and ends by itself.
        return traits === null || traits.isInit ? [] : [{ ...process, ...traits }];
      })
      .sort((a, b) => a.startTicks - b.startTicks || a.pid - b.pid);
    const byParent = groupBy(found, ({ parentPid }) => parentPid);
    const unread: number[] = [];
    const { signal } = this.#options;

    const memberOf = (process: ProcessInfo & Traits, parent?: Traits): Member => {
      const { pid, startTicks, name, program, frozen } = process;
      const children = (byParent.get(pid) ?? []).map((child) => memberOf(child, process));
      const wasSent = this.#told.get(pid) === startTicks;
      if (!wasSent && children.length > 0 && mayBeLauncher(name) && !this.#isLauncher.has(pid)) unread.push(pid);
      const isLauncher = isLauncherProgram(name, program) || this.#isLauncher.get(pid) === true;
      const kind = isLauncher ? 'launcher' : isShell(name, program) ? 'shell' : 'program';
      const catches = has(process.caught, signal);
      const ignores = has(process.ignored, signal);
      return {
        pid,
        startTicks,
        name,
        kind,
        catches,
        catchesUserSignal: has(process.caught, 'SIGUSR1') || has(process.caught, 'SIGUSR2'),
        ignores,
        frozen,
        // Shells catch SIGINT with no trap, and bash catches every fatal signal for a trap on exit.
        traps: catches && signal !== 'SIGINT' && !has(process.caught, 'SIGXCPU'),
        told: wasSent && !(kind === 'shell' && ignores),
        // Background commands start out ignoring both. Programs often take SIGINT back, and bash always ignores SIGQUIT.
        inBackground:
          has(process.ignored, kind === 'shell' ? 'SIGINT' : 'SIGQUIT') && !has(parent?.ignored ?? 0n, 'SIGINT'),
        // A shell takes the output of `$(...)` on its first free descriptor.
        files: readOpenFiles(pid, kind === 'shell' ? 10 : 3),
        children,
      };
    };
    const pids = new Set(found.map(({ pid }) => pid));
    return { roots: found.filter(({ parentPid }) => !pids.has(parentPid)).map((root) => memberOf(root)), unread };
  }
}

function has(mask: bigint, signal: NodeJS.Signals): boolean {
  return (mask >> BigInt(constants.signals[signal] - 1)) % 2n === 1n;
}
