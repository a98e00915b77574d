// What the engine needs from the outside world.
import type { Readable, Writable } from 'node:stream';
import type { Change, EventRecord, PodRecord, Snapshot } from '@muster/fleet';
import type { ExecResult, ExecStart, LogChunk } from '@muster/model';

export interface Store {
  load(): Snapshot;
  /** Makes all the changes durable before it returns, or throws having made none. */
  commit(revision: number, changes: readonly Change[], events: readonly EventRecord[], at: number): void;
}

/** Acts on the world outside. It is told only of committed state, and reports back through the engine's inbox. */
export interface Driver {
  /** Brings its part in line with the fleet. `changes` only says where to look. */
  converge(changes: readonly Change[]): void;
}

/** A command to run in a pod. */
export interface Exec extends ExecStart {
  /** The users that the pod may have asked to run as; null for any. */
  users: string[] | null;
  stdin: Readable;
  stdout: Writable;
  stderr: Writable;
  /** Kills the command. */
  signal: AbortSignal;
}

/** Runs pods. */
export interface Runtime extends Driver {
  /** Has a host's chips read afresh, unless that was asked for at `notBefore` or later. */
  readChips(host: string, notBefore: number): void;
  /** `mayReadSecrets`: the reader could have a pod print its namespace's Kubernetes Secrets anyway. */
  readLog(pod: PodRecord, offset: number, mayReadSecrets: boolean): Promise<LogChunk>;
  /** Settles once all the output has been given to the streams. */
  exec(pod: PodRecord, exec: Exec): Promise<ExecResult>;
}

export interface Account {
  /** Empty for the fleet's own: `capacity` and `unavailable`. */
  readonly namespace: string;
  readonly use: 'running' | 'starting' | 'lost' | 'waiting' | 'claimed' | 'standby' | 'capacity' | 'unavailable';
  readonly cause: string;
}
