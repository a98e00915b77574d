// Linux's view of the running processes, read from /proc.
import { closeSync, openSync, readdirSync, readFileSync, readlinkSync, readSync } from 'node:fs';
import { quietly } from '@muster/model';
import { readText } from '../files.ts';

/** A pid alone may be reused; with the start time it names one process until the host restarts. */
export interface ProcessId {
  pid: number;
  startTicks: number;
}

export interface ProcessInfo extends ProcessId {
  parentPid: number;
  groupId: number;
  sessionId: number;
  /** False for a zombie, which holds nothing but its pid. */
  alive: boolean;
}

export interface ProcessTable {
  processes: ProcessInfo[];
  /** The soft limit on file locks; null when there is none. */
  markOf(pid: number): number | null;
}

/** A host that never stops forking must not keep the agent listing for ever. */
const MOST_LISTINGS = 4;
const KTHREADD_PID = 2;

const buffer = Buffer.alloc(4096);

/** Several times cheaper than `readFileSync`, which counts on a host with thousands of processes. */
function readProcFile(pid: number, name: string): string {
  let fd: number | undefined;
  try {
    fd = openSync(`/proc/${pid}/${name}`, 'r');
    return buffer.toString('latin1', 0, readSync(fd, buffer));
  } catch {
    return '';
  } finally {
    if (fd !== undefined) closeSync(fd);
  }
}

/** From the third on. The program's name comes before them, and may itself hold spaces and brackets. */
function statFields(line: string, count: number): string[] {
  return line.slice(line.lastIndexOf(')') + 2).split(' ', count);
}

/** Null unless the text is a whole line of /proc/PID/stat. */
export function parseStat(line: string): ProcessInfo | null {
  if (!line.endsWith('\n')) return null;
  const fields = statFields(line, 20);
  if (fields.length < 20) return null;
  const [state, parentPid, groupId, sessionId] = fields;
  const threads = Number(fields[17]);
  return {
    pid: Number.parseInt(line),
    startTicks: Number(fields[19]),
    parentPid: Number(parentPid),
    groupId: Number(groupId),
    sessionId: Number(sessionId),
    // The first thread shows as a zombie while the others still hold the chips.
    alive: (state !== 'Z' && state !== 'X') || threads > 1,
  };
}

export function isAlive({ pid, startTicks }: ProcessId): boolean {
  const found = parseStat(readProcFile(pid, 'stat'));
  return found !== null && found.alive && found.startTicks === startTicks;
}

/** The exit status shows from when a process begins to die, before its parent can learn it. */
export function readEnding({ pid, startTicks }: ProcessId): 'running' | 'succeeded' | 'failed' | 'gone' {
  const line = readProcFile(pid, 'stat');
  const found = parseStat(line);
  if (found?.startTicks !== startTicks) return 'gone';
  const fields = statFields(line, 50);
  // A stopped process shows its signal there.
  if (Number(fields[49]) > 0 && !/[Tt]/.test(fields[0] ?? '')) return 'failed';
  return found.alive ? 'running' : 'succeeded';
}

export interface Traits {
  name: string;
  /** The path of its executable; empty if that cannot be read. */
  program: string;
  /** Masks of signals. */
  caught: bigint;
  ignored: bigint;
  pending: bigint;
  /** Whether it is the first process of a container. */
  isInit: boolean;
  frozen: boolean;
}

/** Null once the process has gone. */
export function readTraits(pid: number): Traits | null {
  const status = readText(`/proc/${pid}/status`);
  if (!status) return null;
  const field = (name: string): string => new RegExp(`^${name}:\\t(.*)`, 'm').exec(status)?.[1] ?? '0';
  return {
    name: field('Name'),
    program: readLink(pid, 'exe'),
    caught: BigInt(`0x${field('SigCgt')}`),
    ignored: BigInt(`0x${field('SigIgn')}`),
    pending: BigInt(`0x${field('ShdPnd')}`),
    isInit: field('NSpid').endsWith('\t1'),
    frozen: field('State').startsWith('T'),
  };
}

/** What its first `count` descriptors are open on, such as `pipe:[12]`. Empty for those that are closed, or on a device. */
export function readOpenFiles(pid: number, count: number): string[] {
  return Array.from({ length: count }, (_, fd) => readLink(pid, `fd/${fd}`).replace(/^\/dev\/.*/s, ''));
}

function readLink(pid: number, name: string): string {
  return quietly(() => readlinkSync(`/proc/${pid}/${name}`)) ?? '';
}

export function readProcessTable(): ProcessTable {
  const found = new Map<number, ProcessInfo | null>();
  // A process may fork and exit between being listed and being read, so list again until nothing is new.
  for (let listing = 0; listing < MOST_LISTINGS; listing++) {
    const pids = readdirSync('/proc')
      .map(Number)
      .filter((pid) => pid > 0 && !found.has(pid));
    if (pids.length === 0) break;
    if (listing === 0) for (const pid of kernelThreadsAmong(pids)) found.set(pid, null);
    for (const pid of pids) if (!found.has(pid)) found.set(pid, parseStat(readProcFile(pid, 'stat')));
  }
  const marks = new Map<number, number | null>();
  return {
    processes: [...found.values()].filter((entry) => entry !== null),
    markOf(pid) {
      if (!marks.has(pid)) marks.set(pid, readMark(pid));
      return marks.get(pid) ?? null;
    },
  };
}

/** They are most of a large host's processes, and their parent names them all in one read. */
function kernelThreadsAmong(pids: number[]): number[] {
  // In a container that pid is an ordinary process.
  if (readProcFile(KTHREADD_PID, 'comm') !== 'kthreadd\n') return [];
  const threads = new Set(readText(`/proc/${KTHREADD_PID}/task/${KTHREADD_PID}/children`)?.split(' ').map(Number));
  return pids.filter((pid) => threads.has(pid));
}

export function readMark(pid: number): number | null {
  const digits = /^Max file locks +(\d+)/m.exec(readProcFile(pid, 'limits'))?.[1];
  return digits === undefined ? null : Number(digits);
}

/** One of this process's hard limits, by its name in /proc. Undefined when there is none. */
export function readHardLimit(name: string): bigint | undefined {
  const digits = new RegExp(`^Max ${name} +\\S+ +(\\d+)`, 'm').exec(readProcFile(process.pid, 'limits'))?.[1];
  return digits === undefined ? undefined : BigInt(digits);
}

const readers = new Set<(table: ProcessTable) => void>();

/** Pods that are stopped together share one pass over /proc. */
export function readProcessTableSoon(reader: (table: ProcessTable) => void): void {
  if (readers.size === 0) {
    setImmediate(() => {
      const due = [...readers];
      readers.clear();
      const table = readProcessTable();
      for (const each of due) each(table);
    });
  }
  readers.add(reader);
}

/** A negative pid names a process group. One that has just gone, or is another user's, is left to the next look. */
export function sendSignal(pid: number, signal: NodeJS.Signals): void {
  quietly(() => process.kill(pid, signal));
}

export function readBootId(): string {
  return readFileSync('/proc/sys/kernel/random/boot_id', 'utf8').trim();
}

export function readUptimeMs(): number {
  return Number.parseFloat(readFileSync('/proc/uptime', 'utf8')) * 1000;
}
