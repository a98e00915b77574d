import { ChildProcess } from 'node:child_process';
import { type FSWatcher, watch } from 'node:fs';
import {
  type Assignment,
  type CancelTimer,
  limits,
  type Logger,
  messageOf,
  MusterError,
  type PodExit,
  type PodIdentity,
  type PodOrder,
  type StopSignal,
  systemClock,
  TROUBLE_CHARACTERS,
} from '@muster/model';
import type { RunStatus } from '@muster/supervisor';
import { attempt } from '../attempt.ts';
import { readText } from '../files.ts';
import { GracefulStop } from '../stop/graceful-stop.ts';
import { FolderLoss } from './folder-loss.ts';
import { hostFaultIn } from './host-faults.ts';
import { ExitReader } from './pod-exit.ts';
import type { Facts, PodFolder } from './pod-folder.ts';
import { parseStat, type ProcessTable, readProcessTable, readProcessTableSoon, sendSignal } from './process-table.ts';
import { ProcessTree } from './process-tree.ts';
import { SecretMask } from './secret-mask.ts';

/** Events do the work. This catches what they miss, such as an adopted wrapper being killed. */
const POLL_MS = 1000;
/** Nothing announces that another's child has died, so an ending pod is looked at again, ever less often. */
const FIRST_RECHECK_MS = 1;
const LONGEST_RECHECK_MS = 250;
/** A wrapper ends this soon after its command, and a pass over /proc before then would only have to be repeated. */
const WRAPPER_ENDS_MS = 20;
/** How long leftover processes may delay the news that the command has exited. */
const EARLY_EXIT_MS = 1000;
/** The log writer never finishes if the pod handed its output to a process outside it. */
const DRAIN_MS = 2000;
/** What `env` exits with when it cannot start a command. */
const COULD_NOT_START = 125;

const STOPPED = 143;
const WRAPPER_GAVE_UP = 'its wrapper gave up; the host may be out of processes, files or disk';

/**
 * For a start that takes time, as when an image is pulled. It is aborted when the pod is stopped, and says meanwhile
 * what it waits for. It outlasts a lost connection, which a `Prepare`, being for a pod not yet recorded, does not.
 */
export interface SlowStart {
  signal: AbortSignal;
  explain: (trouble: string) => void;
}

/** Gives the pod's wrapper. */
type Start = (slowStart: SlowStart) => ChildProcess | Promise<ChildProcess>;

export interface ProcessPodOptions {
  order: PodOrder;
  /** One that an earlier agent recorded. */
  assignment: Assignment | null;
  folder: PodFolder;
  logger: Logger;
  toolPath: string;
  ranOutOfMemory: () => boolean;
  /** For a pod in a container. */
  findEngineProblem: (() => Promise<string | undefined>) | undefined;
  onChange(status: RunStatus): void;
}

/** Follows one pod from launch until its last process is gone. Every event only prompts a fresh look at its folder. */
export class ProcessPod {
  readonly order: PodOrder;
  readonly folder: PodFolder;
  readonly #options: ProcessPodOptions;
  readonly #exit: ExitReader;
  readonly #loss: FolderLoss;
  #status: RunStatus = { state: 'starting', exit: null };
  #assignment: Assignment | null;
  #tree: ProcessTree | null = null;
  /** The wrapper that this agent spawned, if it did. */
  #child: ChildProcess | null = null;
  #preparing: AbortController | null = null;
  #stopping = false;
  #gracefulStop: GracefulStop | undefined;
  #killing = false;
  #engineQuestion: 'unasked' | 'asked' | 'answered' = 'unasked';
  #finishedProcesses: number[] = [];
  #exitedAtMs: number | null = null;
  #emptyAtMs: number | null = null;
  #unclaimedAtMs: number | null = null;
  #sweptAtMs = -Infinity;
  #recheckMs = FIRST_RECHECK_MS;
  #cancelLook: CancelTimer | undefined;
  #watcher: FSWatcher | undefined;
  #closed = false;

  constructor(options: ProcessPodOptions) {
    this.order = options.order;
    this.folder = options.folder;
    this.#assignment = options.assignment;
    this.#options = options;
    this.#loss = new FolderLoss(options.folder, options.logger);
    this.#exit = new ExitReader(options.order, options.folder.logPath, options.ranOutOfMemory, () => this.mask);
  }

  get status(): RunStatus {
    return this.#status;
  }

  get stopping(): boolean {
    return this.#stopping;
  }

  get assignment(): Assignment | null {
    return this.#assignment;
  }

  get mask(): SecretMask | null {
    return SecretMask.of(this.order, this.#assignment);
  }

  get identity(): PodIdentity {
    return (this.#assignment ?? this.order).identity;
  }

  launch(start: Start): void {
    const preparing = (this.#preparing = new AbortController());
    const explain = (trouble: string): void => {
      if (this.#preparing && !this.#closed)
        this.#publish({ state: 'starting', exit: null, trouble: trouble.slice(0, TROUBLE_CHARACTERS) });
    };
    const fail = (error: unknown): void =>
      void setImmediate(() =>
        this.#stopping ? this.#failToStart('it was stopped first', STOPPED) : this.#failToStart(error),
      );
    if (this.#stopping) preparing.abort();
    try {
      const wrapper = start({ signal: preparing.signal, explain });
      if (wrapper instanceof ChildProcess) return this.#follow(wrapper);
      wrapper.then((child) => this.#follow(child), fail);
      preparing.signal.addEventListener('abort', fail);
    } catch (error) {
      fail(error);
    }
  }

  /** Takes over from an earlier agent. The status is right when this returns. */
  adopt(start: Start): void {
    const facts = this.folder.readFacts();
    if (facts.stopping) this.#beginStop();
    const tree = this.#findTree();
    if (facts.lost || (tree?.isWrapperAlive() && this.folder.isApartFrom(tree.wrapper))) {
      // Its helpers know only the path that it was started in.
      const isElsewhere = this.folder.readRecord()?.path !== this.folder.path;
      this.#loss.note({ stranded: isElsewhere || (this.order.deferred && this.#assignment === null) });
    }
    if (tree !== null) {
      this.#exit.vanished = facts.exitCode === null && !tree.isWrapperAlive();
      this.#watch();
      if (hasExited(facts, tree)) this.#sweep(readProcessTable());
      else this.#look();
    } else if (facts.exitCode !== null) {
      this.#end(this.#exitOf(facts));
    } else {
      // That agent died while launching it. Should its wrapper turn up after all, only one of the two will run.
      this.launch(start);
    }
  }

  /** For a pod from before the host restarted, whose pids now belong to others. */
  endAfterReboot(): void {
    const facts = this.folder.readFacts();
    this.#stopping = facts.stopping;
    // Agents stop before pods do, so an exit that none saw is one of the shutdown's.
    this.#exit.vanished = facts.exitCode === null || !facts.exitSeen;
    this.#end(this.#exitOf(facts));
  }

  /** `handOver` must be safe to repeat. A pod that it fails for is killed, or it would wait for ever. */
  assign(assignment: Assignment, handOver: () => void): void {
    if (this.#closed || this.#stopping || this.#loss.status.stranded) return;
    this.#assignment = assignment;
    try {
      handOver();
      this.#lookAfter(0);
    } catch (error) {
      this.#exit.failure = `muster: the pod could not be given its assignment: ${messageOf(error)}\n`;
      this.#exit.hostFault = hostFaultIn(error);
      this.stop('SIGKILL');
    }
  }

  stop(signal: StopSignal): void {
    if (this.#closed) return;
    if (signal === 'SIGKILL') this.#killing = true;
    if (!this.#stopping) {
      if (this.order.processes !== undefined) this.#noteFinished(this.folder.readFacts());
      this.#beginStop();
      this.#record(() => this.folder.mark('stopping'));
    }
    if (this.#preparing) return this.#preparing.abort();
    this.#recheckMs = FIRST_RECHECK_MS;
    readProcessTableSoon(this.#sweep);
  }

  /** Does what the system would do next, while there is still an agent to keep the lease. */
  endWithHost(): void {
    if (this.#closed || this.#stopping) return;
    this.#record(() => this.folder.mark('shutdown'));
    for (const { pid } of this.#findTree()?.findProcesses(readProcessTable()).members ?? []) sendSignal(pid, 'SIGTERM');
  }

  /** Stops following the pod, and leaves it running. */
  close(): void {
    this.#closed = true;
    this.#preparing?.abort();
    this.#cancelLook?.();
    this.#watcher?.close();
    this.#loss.close();
    this.#gracefulStop?.close();
  }

  #beginStop(): void {
    this.#stopping = true;
    if (this.#killing) return;
    this.#gracefulStop = new GracefulStop({
      signal: this.order.gracefulSignal ?? 'SIGTERM',
      toolPath: this.#options.toolPath,
      told: this.folder.readTold(),
      recordTold: (process) => this.#record(() => this.folder.recordTold(process)),
      onReady: () => readProcessTableSoon(this.#sweep),
    });
  }

  #follow(child: ChildProcess): void {
    this.#preparing = null;
    this.#child = child;
    child.on('error', (error) => this.#failToStart(error));
    child.on('exit', () => this.#wake());
    child.unref();
    this.#watch();
    this.#lookAfter(0);
  }

  #watch(): void {
    const fallBack = (error: unknown): void =>
      this.#options.logger.warn({ reason: messageOf(error) }, 'cannot watch the folder of a pod; polling it instead');
    this.#watcher?.close();
    try {
      this.#watcher = watch(this.folder.path, () => this.#wake()).on('error', fallBack);
    } catch (error) {
      fallBack(error);
    }
  }

  /** Events come in bursts, which share one look. */
  #wake(): void {
    this.#recheckMs = FIRST_RECHECK_MS;
    this.#lookAfter(0);
  }

  /** Cheap while the command runs: only a pod that is ending costs a pass over every process of the host. */
  #look(): void {
    if (this.#closed || this.#preparing) return;
    const tree = this.#findTree();
    if (tree === null) return this.#awaitClaim();
    const facts = this.#readFacts(tree);
    this.#requireWatchdog(facts, tree);
    const ending = this.#killing || this.#stopping || facts.disconnected || hasExited(facts, tree);
    if (ending && performance.now() - this.#sweptAtMs < WRAPPER_ENDS_MS && tree.isWrapperAlive())
      return this.#recheck();
    if (ending) return readProcessTableSoon(this.#sweep);
    this.#lookAfter(POLL_MS);
    this.#publish(this.#statusOf(facts));
  }

  readonly #sweep = (table: ProcessTable): void => {
    if (this.#closed) return;
    // A table from before the wrapper was known may be missing it, and would show the pod as gone.
    const tree = this.#tree;
    if (tree === null) return this.#look();
    const processes = tree.findProcesses(table);
    const facts = this.#readFacts(tree);
    const exited = hasExited(facts, tree);
    const now = (this.#sweptAtMs = performance.now());
    this.#askEngine(facts);

    // A command that its lease killed records no exit while it is stuck in a driver, but its job must hear of it.
    this.#exitedAtMs = exited || facts.disconnected ? (this.#exitedAtMs ?? now) : null;
    const isOverdue = this.#exitedAtMs !== null && now - this.#exitedAtMs >= EARLY_EXIT_MS;
    // When one of several processes fails, the others wait for the job's stop, as ranks on other hosts do.
    const othersRunOn = this.#exit.failedProcess(facts) !== undefined;
    const awaitsLog = this.#exit.mayNameProcess(facts) && !isOverdue;
    // Once a pod is stopping, what its command leaves behind keeps its grace.
    if (facts.disconnected || (exited && !this.#stopping && !othersRunOn && !awaitsLog)) this.#killing = true;
    if (this.#killing) {
      this.#gracefulStop?.close();
      tree.kill(processes);
    } else if (!facts.frozen) {
      this.#gracefulStop?.advance(processes.members, { commandRuns: !exited });
    }

    if (this.#engineQuestion === 'asked' && !this.#stopping) return this.#recheck();
    this.#emptyAtMs = exited && processes.members.length === 0 ? (this.#emptyAtMs ?? now) : null;
    if (this.#emptyAtMs !== null && (processes.helpers.length === 0 || now - this.#emptyAtMs >= DRAIN_MS)) {
      tree.dismissHelpers();
      if (this.#hasWrapperGivenUp(facts)) this.#exit.hostFault ??= WRAPPER_GAVE_UP;
      return this.#end(this.#exitOf(facts), this.#statusOf(facts));
    }
    this.#recheck();
    const status = this.#statusOf(facts);
    this.#publish(isOverdue || othersRunOn ? { ...status, state: 'running', exit: this.#exitOf(facts) } : status);
  };

  /** A container that fails without a word from inside may have ended with its engine, which is no fault of the pod's. */
  #askEngine({ exitCode, exitedInside }: Facts): void {
    const { findEngineProblem } = this.#options;
    const isUnexplained = Boolean(exitCode) && !exitedInside && !this.#stopping && !this.#killing;
    if (!findEngineProblem || !isUnexplained || this.#engineQuestion !== 'unasked') return;
    this.#engineQuestion = 'asked';
    void findEngineProblem().then((problem) => {
      this.#engineQuestion = 'answered';
      this.#exit.engineProblem = problem;
    });
  }

  /** Makes up for what a deleted folder no longer says. */
  #readFacts(tree: ProcessTree): Facts {
    const facts = this.folder.readFacts();
    const wasRunning = this.#status.state === 'running';
    const { isWhole } = this.folder;
    // The FIFO that would wake it is gone.
    if (facts.lost || !isWhole) this.#loss.note({ stranded: this.order.deferred && !wasRunning });
    if (!isWhole) this.#restoreSoon(tree.wrapper.pid);
    return { ...facts, started: facts.started || wasRunning || this.#loss.status.folderLost === true };
  }

  /** Without it the pod would run on beside its replacement, should the host be cut off. */
  #requireWatchdog({ watchdogPid, disconnected }: Facts, tree: ProcessTree): void {
    if (watchdogPid === undefined || this.#killing || disconnected || isRunning(watchdogPid)) return;
    // It also ends with its pod, which may have been just now.
    if (hasExited(this.folder.readFacts(), tree)) return;
    this.#exit.vanished = true;
    this.#exit.failure = 'muster: the pod was killed, as the watchdog of its lease had died\n';
    this.#killing = true;
  }

  #restoreSoon(wrapperPid: number): void {
    this.#loss.restoreSoon(wrapperPid, () => {
      if (this.#stopping) this.#record(() => this.folder.mark('stopping'));
      this.#watch();
      this.#wake();
    });
  }

  /** A shell exits when it cannot fork or make a file. */
  #hasWrapperGivenUp({ started, exitCode }: Facts): boolean {
    return !started && exitCode === null && !this.#stopping && typeof this.#child?.exitCode === 'number';
  }

  /** A process that exits with code 0 because it was asked to has not finished. */
  #noteFinished({ finishedProcesses, shutdown }: Facts): void {
    if (!this.#stopping && !shutdown) this.#finishedProcesses = finishedProcesses;
  }

  #statusOf(facts: Facts): RunStatus {
    const { started, waiting, frozen } = facts;
    this.#noteFinished(facts);
    const hasVariables = !this.order.deferred || (this.#assignment !== null && this.#exit.failure === '');
    if (!started || !hasVariables) return { state: waiting ? 'waiting' : 'starting', exit: null };
    const finishedProcesses = this.#finishedProcesses;
    return {
      state: 'running',
      exit: null,
      ...(frozen && { frozen }),
      ...(finishedProcesses.length > 0 && { finishedProcesses }),
    };
  }

  #findTree(): ProcessTree | null {
    if (this.#tree !== null) return this.#tree;
    const wrapper = this.folder.readWrapper();
    if (wrapper === null) return null;
    const justLaunched = wrapper.pid === this.#child?.pid;
    this.#tree = new ProcessTree(wrapper, this.folder.marks, { justLaunched });
    return this.#tree;
  }

  /** When this agent's wrapper has gone without a claim, a rival still gets a moment to finish writing its own. */
  #awaitClaim(): void {
    const gone = this.#child !== null && (this.#child.exitCode ?? this.#child.signalCode) !== null;
    // Its claim may have been deleted before it was read.
    if (!gone && this.#child?.pid && this.folder.readRecord() === null) this.#restoreSoon(this.#child.pid);
    if (!gone) return this.#lookAfter(POLL_MS);
    this.#unclaimedAtMs ??= performance.now();
    if (performance.now() - this.#unclaimedAtMs < POLL_MS) this.#recheck();
    else
      this.#failToStart(
        new MusterError('unavailable', `its wrapper could not write to ${this.folder.path}; the disk may be full`),
      );
  }

  #recheck(): void {
    this.#lookAfter(this.#recheckMs);
    this.#recheckMs = Math.min(LONGEST_RECHECK_MS, this.#recheckMs * 1.5);
  }

  #lookAfter(delayMs: number): void {
    this.#cancelLook?.();
    this.#cancelLook = systemClock.after(delayMs, () => this.#look());
  }

  #exitOf(facts: Facts): PodExit {
    return this.#exit.read(facts, this.identity, this.#child?.signalCode);
  }

  #failToStart(error: unknown, code = COULD_NOT_START): void {
    if (this.#closed) return;
    const logTail = `muster: the pod could not start: ${messageOf(error)}\n`.slice(0, limits.logTailBytes);
    const hostFault = hostFaultIn(error);
    this.#record(() => this.folder.recordFailureToStart(code, logTail, hostFault !== undefined));
    this.#end({ cause: 'exited', code, logTail, ...(hostFault !== undefined && { hostFault }) });
  }

  #record(write: () => void): void {
    attempt(this.#options.logger, 'write to the folder of a pod', write);
  }

  #end(exit: PodExit, last?: RunStatus): void {
    this.close();
    if (exit.cause === 'exited') this.#record(() => this.folder.mark('seen'));
    this.#publish({ ...last, state: 'ended', exit });
  }

  #publish(seen: RunStatus): void {
    const status = { ...seen, ...this.#loss.status };
    const { state, exit, trouble, frozen, folderLost, finishedProcesses = [] } = this.#status;
    const isNews = (status.finishedProcesses?.length ?? 0) > finishedProcesses.length || (status.exit && !exit);
    const isSame = status.trouble === trouble && status.frozen === frozen && status.folderLost === folderLost;
    if (status.state === state && isSame && !isNews) return;
    this.#status = status;
    this.#options.onChange(status);
  }
}

function hasExited({ exitCode }: Facts, tree: ProcessTree): boolean {
  return exitCode !== null || !tree.isWrapperAlive();
}

function isRunning(pid: number): boolean {
  return parseStat(readText(`/proc/${pid}/stat`) ?? '')?.alive === true;
}
