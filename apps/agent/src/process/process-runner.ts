import { readdirSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import {
  type Assignment,
  hostPathOf,
  idSchema,
  type Logger,
  messageOf,
  type Peer,
  type PodOrder,
  type Readiness,
  type StopSignal,
} from '@muster/model';
import type {
  LaunchedPod,
  LogSlice,
  PodCommand,
  PodRunner,
  Prepare,
  ProgressFile,
  RunStatus,
} from '@muster/supervisor';
import { attempt } from '../attempt.ts';
import { hasRunningAgent } from '../data-dir.ts';
import { LeaseFile, leasePathsIn } from '../lease/lease-file.ts';
import type { PodUploads } from '../uploads/pod-uploads.ts';
import { checkExec, checkHttp, checkTcp } from './checks.ts';
import { ForgottenPods, readShortfall } from './forgotten-pods.ts';
import { Launcher, type LauncherOptions } from './launcher.ts';
import { findHeldRecords } from './lost-pods.ts';
import { makePodsDir, PodFolder } from './pod-folder.ts';
import { maskLog, readLog } from './pod-log.ts';
import type { NamespaceUsersOptions } from './namespace-users.ts';
import { isRoot, type PodUsers } from './pod-user.ts';
import { ProcessPod } from './process-pod.ts';
import { readBootId } from './process-table.ts';
import { lookAtProgress } from './progress-file.ts';

const CGROUP_SWEEP_DELAY_MS = 1000;
const SHUTDOWN_POLL_MS = 20;

export interface ProcessRunnerOptions extends NamespaceUsersOptions, Omit<LauncherOptions, 'podsDir' | 'leasePaths'> {
  /** Absolute, and spelt the same on every start. */
  dataDir: string;
  logger: Logger;
  users: PodUsers;
  uploads?: PodUploads;
  /** Names the fleet and the host, by which its pods are known even to an agent with a new folder. */
  host: string;
  /** Room was made on a disk that lacked it. */
  onReclaimed?: () => void;
}

/** Runs pods as plain processes or in containers, each under a wrapper that outlives the agent. */
export class ProcessRunner implements PodRunner {
  readonly #options: ProcessRunnerOptions;
  readonly #podsDir: string;
  readonly #stopLease: LeaseFile;
  readonly #launcher: Launcher;
  readonly #forgotten: ForgottenPods;
  readonly #bootId = readBootId();
  readonly #pods = new Map<string, ProcessPod>();
  #cgroupSweep: NodeJS.Timeout | undefined;
  #onChange: ((id: string, status: RunStatus) => void) | undefined;

  constructor(options: ProcessRunnerOptions) {
    const { dataDir, logger, tools, uploads } = options;
    this.#options = options;
    uploads?.keepFor(() => [...this.#pods.values()].map(({ order }) => order));
    this.#podsDir = join(dataDir, 'pods');
    const leasePaths = leasePathsIn(dataDir);
    this.#stopLease = new LeaseFile(leasePaths.stop, logger);
    this.#launcher = new Launcher({ ...options, podsDir: this.#podsDir, leasePaths });
    this.#forgotten = new ForgottenPods({
      ...options,
      toolPath: tools.path,
      readShortfall: () => readShortfall(dataDir),
    });
    makePodsDir(this.#podsDir);
  }

  adopt(onChange: (id: string, status: RunStatus) => void): LaunchedPod[] {
    this.#restoreLostFolders();
    for (const { folder, changedAtMs } of this.#foldersOldestFirst()) {
      const record = folder.readRecord();
      if (record === null) {
        this.#forgotten.add(folder, { sinceMs: changedAtMs });
        continue;
      }
      const pod = this.#track(record.order, folder.readAssignment());
      if (record.bootId === this.#bootId)
        pod.adopt((slowStart) => this.#launcher.start(folder, record.order, slowStart));
      else pod.endAfterReboot();
      // That agent may have died between recording the assignment and waking the pod.
      const { assignment } = pod;
      if (assignment !== null) pod.assign(assignment, () => this.#launcher.deliver(folder, pod.order, assignment));
    }
    this.#onChange = onChange;
    // Not before: the last agent's shell may still be reading the variables of a pod that is launched again above.
    this.#launcher.preforkedShell.start();
    this.#removeOldCgroups();
    return [...this.#pods.values()].map(({ order, identity, assignment, status, stopping }) => ({
      order: { ...order, identity, deferred: order.deferred && assignment === null },
      status,
      ...(stopping && { stopping }),
    }));
  }

  hasRun(id: string): boolean {
    return this.#folderOf(id).hasRun();
  }

  hasExited(id: string): boolean {
    return this.#folderOf(id).readFacts().exitCode !== null;
  }

  preparationOf(order: PodOrder): Prepare | undefined {
    return this.#forgotten.before(this.#uploadPreparationOf(order));
  }

  #uploadPreparationOf(order: PodOrder): Prepare | undefined {
    if (order.upload === undefined) return undefined;
    try {
      return this.#options.uploads?.preparationOf(order, this.#options.users.of(order, this.#options));
    } catch {
      // No wait will make the user exist, so this is left for `start` to fail with.
      return undefined;
    }
  }

  start(order: PodOrder, peers: Peer[], rankTable?: string): void {
    const pod = this.#track(order, null);
    this.#forgotten.reuse(pod.folder);
    pod.launch((slowStart) => {
      const user = this.#options.users.of(order, this.#options);
      this.#options.uploads?.moveInto(pod.folder, order);
      if (order.refusal !== undefined) throw new Error(order.refusal);
      pod.folder.create({ order, bootId: this.#bootId, user, host: this.#options.host }, peers, rankTable);
      return this.#launcher.start(pod.folder, order, slowStart);
    });
  }

  assign(assignment: Assignment, peers: Peer[], rankTable?: string): void {
    const pod = this.#pods.get(assignment.identity.id);
    if (!pod?.order.deferred || pod.assignment !== null) return;
    pod.assign(assignment, () => {
      pod.folder.setPeers(peers, rankTable);
      pod.folder.recordAssignment(assignment);
      this.#launcher.deliver(pod.folder, pod.order, assignment);
    });
  }

  stop(id: string, signal: StopSignal): void {
    this.#pods.get(id)?.stop(signal);
  }

  setPeers(id: string, peers: Peer[], rankTable?: string): void {
    this.#attempt('update the peers of a pod', () => this.#folderOf(id).setPeers(peers, rankTable));
  }

  forget(id: string): void {
    const folder = this.#folderOf(id);
    const pod = this.#pods.get(id);
    if (pod?.order.container && pod.status.exit?.cause === 'vanished')
      this.#options.engine?.containers?.remove(pod.order);
    this.#pods.delete(id);
    // The values go with the pod's record.
    const mask = pod?.mask;
    if (mask) this.#attempt("mask the secrets in a pod's log", () => maskLog(folder.logPath, mask));
    this.#attempt('forget a pod', () => folder.forget());
    this.#options.uploads?.removeUnchanged(folder);
    this.#forgotten.add(folder, { owner: pod?.identity.owner.uid });
    if (this.#cgroupSweep !== undefined) return;
    // Pods are forgotten in the middle of a recovery, which comes first.
    this.#cgroupSweep = setTimeout(() => this.#removeOldCgroups(), CGROUP_SWEEP_DELAY_MS).unref();
  }

  renewLease(remainingMs: number): void {
    this.#stopLease.renew(() => remainingMs);
  }

  check(id: string, { exec, tcp, http }: Readiness, done: (ready: boolean) => void): () => void {
    const pod = this.#pods.get(id);
    try {
      if (pod && exec) return checkExec(this.#launcher.runBeside(pod, exec, 'check'), done);
      if (pod && tcp) return checkTcp(tcp.port ?? pod.identity.port, done);
      if (pod && http) return checkHttp({ port: http.port ?? pod.identity.port, path: http.path }, done);
    } catch (error) {
      this.#options.logger.warn({ id, reason: messageOf(error) }, 'cannot run a readiness check');
    }
    const immediate = setImmediate(done, false);
    return () => clearImmediate(immediate);
  }

  exec(id: string, command: string[]): PodCommand {
    const pod = this.#pods.get(id);
    if (!pod) throw new Error('this host has no such pod');
    return this.#launcher.runBeside(pod, command, 'exec');
  }

  runsAsRoot(id: string): boolean {
    return isRoot(this.#folderOf(id).user);
  }

  lookAtProgress(id: string, done: (file: ProgressFile | null) => void): void {
    const pod = this.#pods.get(id);
    if (!pod) return;
    const path = pod.folder.progressPath(pod.order);
    const onHost = hostPathOf(path, pod.order.container?.mounts ?? []) ?? path;
    void lookAtProgress(onHost, pod.folder.readOrderedAtMs()).then(done);
  }

  readLog(id: string, range: { offset: number; maxBytes: number }): LogSlice | null {
    const pod = this.#pods.get(id);
    return readLog(this.#folderOf(id).logPath, range, pod && { mask: pod.mask, open: pod.status.state !== 'ended' });
  }

  /** For a host that is shutting down. Resolves once the pods that it has now have ended. */
  async endWithHost(): Promise<void> {
    const pods = [...this.#pods.values()];
    for (const pod of pods) pod.endWithHost();
    while (pods.some(({ status }) => status.state !== 'ended')) await sleep(SHUTDOWN_POLL_MS);
  }

  /** Stops following the pods, and leaves them running. */
  close(): void {
    for (const pod of this.#pods.values()) pod.close();
    this.#launcher.preforkedShell.close();
    this.#forgotten.close();
  }

  /** For this host's pods that still run, though their folders were deleted or belong to an agent that is gone. */
  #restoreLostFolders(): void {
    for (const held of findHeldRecords()) {
      const { order, host, path = '' } = held.record;
      const folder = this.#folderOf(order.identity.id);
      const isOurs = path === folder.path || (host === this.#options.host && !hasRunningAgent(dirname(dirname(path))));
      if (!isOurs || folder.isWhole) continue;
      this.#options.logger.warn({ pod: order.identity.name, path }, 'found a pod that runs without its folder');
      // Without this its chips would be given out again, so an agent that cannot do it does not start.
      folder.restore(held);
    }
  }

  #removeOldCgroups(): void {
    this.#cgroupSweep = undefined;
    this.#options.cgroups.removeAllBut((id) => this.#pods.has(id));
  }

  #track(order: PodOrder, assignment: Assignment | null): ProcessPod {
    const { id } = order.identity;
    const onChange = (status: RunStatus): void => this.#onChange?.(id, status);
    const ranOutOfMemory = (): boolean => this.#options.cgroups.ranOutOfMemory(id);
    const folder = this.#folderOf(id);
    const { logger, tools, engine } = this.#options;
    const findEngineProblem = order.container && engine && (() => engine.findProblem());
    const pod = new ProcessPod({
      logger,
      toolPath: tools.path,
      order,
      assignment,
      folder,
      ranOutOfMemory,
      findEngineProblem,
      onChange,
    });
    this.#pods.set(id, pod);
    return pod;
  }

  #folderOf(id: string): PodFolder {
    return new PodFolder(join(this.#podsDir, id));
  }

  #foldersOldestFirst(): { folder: PodFolder; changedAtMs: number }[] {
    return readdirSync(this.#podsDir)
      .filter((name) => idSchema.safeParse(name).success)
      .map((id) => this.#folderOf(id))
      .map((folder) => ({ folder, changedAtMs: statSync(folder.path, { throwIfNoEntry: false })?.mtimeMs ?? 0 }))
      .toSorted((a, b) => a.changedAtMs - b.changedAtMs);
  }

  #attempt(what: string, write: () => void): void {
    attempt(this.#options.logger, what, write, 'error');
  }
}
