import { chmodSync, chownSync, existsSync, mkdirSync, readdirSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import {
  type Assignment,
  assignmentSchema,
  limits,
  MIB,
  parseJson,
  type Peer,
  type PodOrder,
  podOrderSchema,
  quietly,
  withoutStartDefaults,
} from '@muster/model';
import * as z from 'zod';
import { readText, replaceFile, writeFileFor } from '../files.ts';
import { Handover } from './handover.ts';
import { writeLog } from './pod-log.ts';
import { type PodUser, podUserSchema } from './pod-user.ts';
import { parseStat, type ProcessId } from './process-table.ts';
import { type Marks, marksOf } from './process-tree.ts';

/** The script that starts a process for each chip adds a line to it for each that succeeds. */
export const FINISHED = 'finished';
const RANK_TABLE = 'hccl.json';
/** More than the variables of any program that Linux will start. */
const MOST_BYTES_FROM_SETUP = 8 * MIB;

const recordSchema = z.object({
  order: podOrderSchema,
  bootId: z.string(),
  user: podUserSchema.nullish(),
  /** Where its folder was made, which its marks come from. */
  path: z.string().optional(),
  /** The fleet and the host that it was started for. */
  host: z.string().optional(),
});
export type PodRecord = z.infer<typeof recordSchema>;

export function parseRecord(text: string | null | undefined): PodRecord | null {
  return recordSchema.safeParse(parseJson(text ?? null)).data ?? null;
}

/** What a pod's helpers hold open: its record, and the texts of `pid` and `assigned.json`. */
export interface HeldRecords {
  record: PodRecord;
  wrapper: string;
  assignment: string | undefined;
}

/** What the names of the folder's files say. All but `stopping` and `exitSeen` are written by wrapper.sh, run-setup.sh or inside.sh. */
export interface Facts {
  /** Some wrapper has created the `pid` file, though it may not have filled it yet. */
  claimed: boolean;
  /** The pod has come to wait for its assignment, which it may have got since. */
  waiting: boolean;
  started: boolean;
  stopping: boolean;
  disconnected: boolean;
  frozen: boolean;
  watchdogPid: number | undefined;
  /** The host began to shut down while the pod ran. */
  shutdown: boolean;
  /** With a process for each chip: the ranks of those that have exited with code 0. */
  finishedProcesses: number[];
  exitCode: number | null;
  /** That code came from inside a container, and not from its engine. */
  exitedInside: boolean;
  /** An agent saw the pod end. */
  exitSeen: boolean;
  /** The folder was deleted, and has been put back. */
  lost: boolean;
  /** It could not start, and that was its host's fault. */
  hostFault: boolean;
}

/**
 * One pod's files: all that the agent and the pod's wrapper know of each other. Only writing throws.
 * A pod that runs as another user can create nothing here but in `work`, so the agent can trust every name.
 */
export class PodFolder {
  readonly path: string;
  /** Apart from the other files, so that output does not wake whoever watches those. */
  readonly logPath: string;
  readonly workPath: string;
  readonly containerScriptPath: string;
  readonly peersPath: string;
  readonly handover: Handover;
  #user: PodUser | null | undefined;
  #marks: Marks | undefined;

  constructor(path: string) {
    this.path = path;
    this.logPath = this.#file('log');
    this.workPath = this.#file('work');
    this.containerScriptPath = this.#file('container.sh');
    this.peersPath = this.#file('peers.json');
    this.handover = new Handover(path);
  }

  /** Null when the pod runs as the agent's own user. */
  get user(): PodUser | null {
    if (this.#user === undefined) this.#user = this.readRecord()?.user ?? null;
    return this.#user;
  }

  get marks(): Marks {
    return (this.#marks ??= marksOf(this.readRecord()?.path ?? this.path));
  }

  progressPath({ progress, workingDir }: PodOrder): string {
    if (progress?.file === undefined) return join(this.workPath, '.muster-progress');
    return resolve(workingDir ?? this.workPath, progress.file);
  }

  /** The variables that name the files about the pod's gang. A rank table that `env` names is the job's own, and wins. */
  gangVariables({ env, rankTable }: PodOrder): PodOrder['env'] {
    const table = this.#file(RANK_TABLE);
    if (!existsSync(table)) return { MUSTER_PEERS: this.peersPath };
    const asked = rankTable && env.RANK_TABLE_FILE === undefined;
    return { MUSTER_PEERS: this.peersPath, MUSTER_RANK_TABLE: table, ...(asked && { RANK_TABLE_FILE: table }) };
  }

  /** Nothing is synced: after a power cut the pod is gone anyway. */
  create(record: PodRecord, peers: Peer[], rankTable?: string): void {
    const { order, user = null } = record;
    makePodsDir(dirname(this.path));
    this.#marks = marksOf(this.path);
    this.#makeFolders(user);
    if (order.deferred) this.#writePrivate('assigned.json', '');
    writeFileFor('everyone', this.peersPath, JSON.stringify(peers));
    if (rankTable !== undefined) writeFileFor('everyone', this.#file(RANK_TABLE), rankTable);
    if (order.setup !== undefined) {
      writeFileFor(user?.uid, this.#file('setup.sh'), order.setup);
      writeFileSync(this.#file('environment'), '', { mode: 0o600 });
      // Written over in place, which needs no free block.
      writeFileSync(this.#file('setup.steps'), '--', { mode: 0o600 });
    }
    if (order.processes !== undefined) writeFileFor(user?.uid, this.#file(FINISHED), '');
    this.handover.prepare(order, { ...withoutStartDefaults(order.env), ...this.gangVariables(order) }, user?.uid);
    // Last, so that a folder with a record is complete.
    this.#writePrivate('pod.json', JSON.stringify({ ...record, path: this.path }));
  }

  /** Puts back enough of a folder that was deleted to follow its pod to the end. */
  restore({ record, wrapper, assignment }: HeldRecords): void {
    makePodsDir(dirname(this.path));
    this.#marks = marksOf(record.path ?? this.path);
    this.#makeFolders(record.user ?? null);
    this.mark('lost');
    this.#writePrivate('pid', wrapper);
    if (assignment !== undefined) this.#writePrivate('assigned.json', assignment);
    this.#writePrivate('pod.json', JSON.stringify(record));
  }

  get isWhole(): boolean {
    return existsSync(this.#file('pod.json')) && existsSync(this.#file('pid'));
  }

  /** Whether the process works in another folder than this. False once it has gone. */
  isApartFrom({ pid }: ProcessId): boolean {
    const [here, there] = [this.path, `/proc/${pid}/cwd`].map((path) => quietly(() => statSync(path)));
    return there !== undefined && (there.ino !== here?.ino || there.dev !== here.dev);
  }

  /** See preforked-shell.ts. */
  leaveWrapperVariables(exports: string): void {
    writeFileSync(this.#file('wrapper.env'), exports, { mode: 0o600 });
  }

  /** Null for a pod that is forgotten, or whose folder was never finished. */
  readRecord(): PodRecord | null {
    return parseRecord(readText(this.#file('pod.json')));
  }

  /** From here on the pod is assigned: should this agent die, the next one delivers it. */
  recordAssignment(assignment: Assignment): void {
    // In place, as the helpers hold this file. Part of it is no JSON, and so no assignment.
    this.#writePrivate('assigned.json', JSON.stringify(assignment));
  }

  readAssignment(): Assignment | null {
    return assignmentSchema.safeParse(parseJson(readText(this.#file('assigned.json')))).data ?? null;
  }

  /** When the pod was assigned, or else ordered, by the clock that stamps files. */
  readOrderedAtMs(): number {
    const timeOf = (name: string): number | undefined => statSync(this.#file(name), { throwIfNoEntry: false })?.mtimeMs;
    return quietly(() => timeOf('assigned.json') ?? timeOf('pod.json')) ?? Infinity;
  }

  readFacts(): Facts {
    const names = this.#list();
    const steps = names.includes('setup.steps') ? this.#readFromSetup('setup.steps') : '';
    const finished = names.includes(FINISHED) ? this.#readFromSetup(FINISHED).split('\n', limits.chipsPerHost) : [];
    // A container gives its command's own code, before its engine gives that of the whole.
    const inside = /x(\d{1,3})\./.exec(steps)?.[1];
    const exit = inside ?? /^exit\.(\d+)$/m.exec(names.join('\n'))?.[1];
    return {
      claimed: names.includes('pid'),
      waiting: steps.includes('w') || allWait(names),
      started: names.includes('started') || steps.includes('s'),
      stopping: names.includes('stopping'),
      disconnected: names.includes('disconnected'),
      frozen: names.includes('frozen'),
      watchdogPid: Number(/^watchdog\.(\d+)$/m.exec(names.join('\n'))?.[1]) || undefined,
      shutdown: names.includes('shutdown'),
      finishedProcesses: finished.filter((line) => /^\d{1,9}$/.test(line)).map(Number),
      exitCode: exit === undefined ? null : Number(exit),
      exitedInside: inside !== undefined,
      exitSeen: names.includes('seen'),
      lost: names.includes('lost'),
      hostFault: names.includes('host-fault'),
    };
  }

  readWrapper(): ProcessId | null {
    return parseStat(readText(this.#file('pid')) ?? '');
  }

  /** The variables as `setup` left them; null for a pod without one. */
  readEnvironment(): PodOrder['env'] | null {
    const entries = [...this.#readFromSetup('environment').matchAll(/(?<=^|\0)([^=\0]+)=([^\0]*)\0/g)];
    return entries.length > 0 ? Object.fromEntries(entries.map(([, name = '', value = '']) => [name, value])) : null;
  }

  hasRun(): boolean {
    if (!existsSync(this.path)) return false;
    const { claimed, exitCode } = this.readFacts();
    return claimed || exitCode !== null;
  }

  setPeers(peers: Peer[], rankTable?: string): void {
    // The table first, so that a program which waits for the peers to change finds it up to date.
    if (rankTable !== undefined) update(this.#file(RANK_TABLE), rankTable);
    update(this.peersPath, JSON.stringify(peers));
  }

  /** See `Facts`. */
  mark(fact: 'stopping' | 'shutdown' | 'seen' | 'lost' | 'host-fault'): void {
    writeFileSync(this.#file(fact), '');
  }

  recordTold({ pid, startTicks }: ProcessId): void {
    writeFileSync(this.#file(`told.${pid}.${startTicks}`), '');
  }

  /** The processes that have been sent a graceful stop's signal. */
  readTold(): ProcessId[] {
    const names = this.#list().join('\n');
    const told = [...names.matchAll(/^told\.(\d+)\.(\d+)$/gm)];
    return told.map(([, pid, startTicks]) => ({ pid: Number(pid), startTicks: Number(startTicks) }));
  }

  recordFailureToStart(exitCode: number, explanation: string, isHostFault: boolean): void {
    mkdirSync(this.logPath, { recursive: true, mode: 0o700 });
    if (isHostFault) this.mark('host-fault');
    writeFileSync(this.#file(`exit.${exitCode}`), '');
    writeLog(this.logPath, explanation);
  }

  /** Deleting works on a full disk, and takes the pod's variables off it. */
  forget(): void {
    const names = ['pod.json', 'assigned.json', 'wrapper.env', 'environment', 'setup.sh', 'container.sh'];
    const assignments = this.#list().filter((name) => /^assignment.*\.json$/.test(name));
    const paths = [...names, ...assignments].map((name) => this.#file(name));
    for (const path of [...paths, this.handover.launchPath]) rmSync(path, { force: true });
  }

  #makeFolders(user: PodUser | null): void {
    this.#user = user;
    mkdirSync(this.logPath, { recursive: true, mode: 0o700 });
    mkdirSync(this.workPath, { recursive: true, mode: 0o700 });
    if (user === null) return;
    chmodSync(this.path, 0o711);
    chownSync(this.workPath, user.uid, user.gid);
  }

  #writePrivate(name: string, text: string): void {
    writeFileSync(this.#file(name), text, { mode: 0o600 });
  }

  /** The pod's own script has these files open, and could fill them. */
  #readFromSetup(name: string): string {
    const size = quietly(() => statSync(this.#file(name)).size) ?? Infinity;
    return size > MOST_BYTES_FROM_SETUP ? '' : (readText(this.#file(name)) ?? '');
  }

  #list(): string[] {
    return quietly(() => readdirSync(this.path)) ?? [];
  }

  #file(name: string): string {
    return `${this.path}/${name}`;
  }
}

/** Pods that run as other users pass through it to their own folders. */
export function makePodsDir(path: string): void {
  mkdirSync(path, { recursive: true, mode: 0o711 });
  chmodSync(path, 0o711);
}

/** With a process for each chip, each has a FIFO of its own to come and wait at. */
function allWait(names: string[]): boolean {
  const count = (pattern: RegExp): number => names.filter((name) => pattern.test(name)).length;
  return count(/^waiting/) >= Math.max(count(/^assignment.*\.fifo$/), 1);
}

function update(path: string, text: string): void {
  if (readText(path) !== text) replaceFile(path, text, { reader: 'everyone' });
}
