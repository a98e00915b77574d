import type { Readable, Writable } from 'node:stream';
import type { Assignment, Peer, PodOrder, PodReport, Readiness, StopSignal } from '@muster/model';

/** What a runner knows of a pod. `ended` is final and always has an `exit`. */
export type RunStatus = Pick<
  PodReport,
  'state' | 'exit' | 'trouble' | 'finishedProcesses' | 'folderLost' | 'stranded'
> & { frozen?: boolean };

export interface LaunchedPod {
  /** Once the pod is assigned, this has its new identity and is no longer `deferred`. */
  order: PodOrder;
  status: RunStatus;
  /** It has been told to stop. */
  stopping?: boolean;
}

export interface LogSlice {
  bytes: Buffer;
  /** Past the offset asked for when older output was dropped. */
  offset: number;
  /** Nothing has been written after these bytes. */
  atEnd: boolean;
}

export interface ProgressFile {
  /** Differs after every change. */
  version: string;
  /** By the file's own time. */
  ageMs: number;
  /** False for a file that an earlier pod left. */
  changedSinceStart: boolean;
}

/** A command that runs beside a pod's own, and ends with the pod if not before. */
export interface PodCommand {
  stdin: Writable;
  stdout: Readable;
  stderr: Readable;
  /** Rejects if it could not be started. */
  exitCode: Promise<number>;
  /** Kills its process group. */
  kill: () => void;
}

/** One try at getting a pod what it needs: `done` gets why it failed, or null. Returns how to undo or abandon it. */
export type Prepare = (done: (trouble: string | null) => void) => () => void;

/**
 * Runs pods, and keeps all that must outlive the agent. No method throws, and no callback fires before the call
 * that causes it has returned.
 */
export interface PodRunner {
  /** Called once, first. Returns every pod that is not forgotten; `onChange` then follows those and all new ones. */
  adopt(onChange: (id: string, status: RunStatus) => void): LaunchedPod[];
  /** Whether this pod was ever started here, as far back as logs are kept. */
  hasRun(id: string): boolean;
  /** Whether its command has exited, which its status may take a moment longer to show. */
  hasExited?(id: string): boolean;
  /** What must succeed before `start`, if anything. It may overlap the pods that this one comes after. */
  preparationOf?(order: PodOrder): Prepare | undefined;
  /** The pod is now `starting`. A failure to start arrives as its exit. */
  start(order: PodOrder, peers: Peer[], rankTable?: string): void;
  /**
   * Gives a deferred pod its identity, peers and variables, at any time after `start`. The pod is `running` once its
   * command has started, and a failure arrives as its exit. A pod that is assigned or stopping ignores it.
   */
  assign(assignment: Assignment, peers: Peer[], rankTable?: string): void;
  /** Safe to repeat: a program that catches the signal hears it once, even across restarts of the agent. */
  stop(id: string, signal: StopSignal): void;
  /** Without a `rankTable`, the last one stays. */
  setPeers(id: string, peers: Peer[], rankTable?: string): void;
  /** Drops the record of an ended pod. Its log may stay. */
  forget(id: string): void;
  /**
   * Pods with `stopOnDisconnect` are killed this long from now unless it is called again, whether or not the agent
   * is still running. Always called before such a pod starts.
   */
  renewLease(remainingMs: number): void;
  /** Runs a readiness check once. Returns how to abandon it, after which `done` is ignored. */
  check(id: string, readiness: Readiness, done: (ready: boolean) => void): () => void;
  /** Looks at the file that the order's `progress` names; null when there is none. Without this no pod ever stalls. */
  lookAtProgress?(id: string, done: (file: ProgressFile | null) => void): void;
  /** Runs a command as the pod's user, in its folder and environment. This one throws if it cannot. */
  exec?(id: string, command: string[]): PodCommand;
  runsAsRoot?(id: string): boolean;
  /** Null when the log is no longer kept. */
  readLog(id: string, range: { offset: number; maxBytes: number }): LogSlice | null;
}
