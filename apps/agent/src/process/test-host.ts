// A data folder with a runner of real processes on it, for one test.
import { randomBytes } from 'node:crypto';
import { existsSync, mkdtempSync, readFileSync, rmSync, symlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Assignment, Peer, PodExit, PodOrder } from '@muster/model';
import type { LaunchedPod, RunStatus } from '@muster/supervisor';
import { onTestFinished, vi } from 'vitest';
import type { EngineWatch } from '../container/engine-watch.ts';
import { PodCgroups } from './pod-cgroups.ts';
import { PodFolder } from './pod-folder.ts';
import { PodUsers } from './pod-user.ts';
import { ProcessRunner } from './process-runner.ts';
import { readProcessTable } from './process-table.ts';
import { marksOf } from './process-tree.ts';
import { findTools } from './tools.ts';

export function orderOf(command: string | string[], changes: Partial<PodOrder> = {}): PodOrder {
  const id = randomBytes(8).toString('hex');
  const owner = { kind: 'Job', name: 'train', uid: id } as const;
  const demand = { chipShare: 0, milliCpu: 0, memoryMiB: 0 };
  return {
    identity: { id, name: 'train-0', namespace: 'default', owner, rank: 0, attempt: 1, chips: [], demand, port: 1 },
    command: typeof command === 'string' ? ['sh', '-c', command] : command,
    env: {},
    stopOnDisconnect: false,
    preload: false,
    deferred: false,
    after: [],
    ...changes,
  };
}

export function assignmentOf(id: string, env: PodOrder['env']): Assignment {
  return { identity: { ...orderOf('true').identity, id, name: 'train-3', rank: 3 }, env, after: [] };
}

export function until(condition: () => unknown): Promise<unknown> {
  return vi.waitUntil(condition, { timeout: 20_000, interval: 5 });
}

export class TestHost {
  readonly dataDir = mkdtempSync(join(tmpdir(), 'muster-runner-'));
  readonly statuses = new Map<string, RunStatus>();
  readonly #options: { sh: string; logLimitBytes: number; engine: EngineWatch | undefined };
  runner: ProcessRunner;
  /** What the latest agent found. */
  adopted: LaunchedPod[] = [];

  constructor({
    sh = '/bin/sh',
    logLimitBytes = 2 ** 20,
    engine,
  }: { sh?: string; logLimitBytes?: number; engine?: EngineWatch } = {}) {
    // By the name that hosts give it: called `bash`, and with a socket for input, it would run ~/.bashrc.
    this.#options = { sh: join(this.dataDir, 'sh'), logLimitBytes, engine };
    symlinkSync(sh, this.#options.sh);
    this.runner = this.#newRunner();
    onTestFinished(() => this.#cleanUp());
  }

  restartAgent(): void {
    this.runner.close();
    this.runner = this.#newRunner();
  }

  start(command: string | string[], changes: Partial<PodOrder> = {}): string {
    const order = orderOf(command, changes);
    this.statuses.set(order.identity.id, { state: 'starting', exit: null });
    this.runner.start(order, []);
    return order.identity.id;
  }

  assign(id: string, env: PodOrder['env'], peers: Peer[] = []): void {
    this.runner.assign(assignmentOf(id, env), peers);
  }

  async reaches(id: string, state: RunStatus['state']): Promise<void> {
    await until(() => this.statuses.get(id)?.state === state);
  }

  folder(id: string): PodFolder {
    return new PodFolder(join(this.dataDir, 'pods', id));
  }

  log(id: string): string {
    return this.runner.readLog(id, { offset: 0, maxBytes: 2 ** 20 })?.bytes.toString() ?? '';
  }

  async printed(id: string, text: string): Promise<void> {
    await until(() => this.log(id).includes(text));
  }

  async exit(id: string): Promise<PodExit | null | undefined> {
    await this.reaches(id, 'ended');
    return this.statuses.get(id)?.exit;
  }

  /** The pids that the pod wrote to `pids` in its working folder, each with whether it is still alive. */
  liveness(id: string): boolean[] {
    const file = join(this.folder(id).workPath, 'pids');
    const { processes } = readProcessTable();
    const pids = existsSync(file) ? readFileSync(file, 'utf8').trim().split('\n').map(Number) : [];
    return pids.map((pid) => processes.some((each) => each.pid === pid && each.alive));
  }

  /** The wrapper, log writer and watchdog included. */
  countProcesses(id: string): number {
    const marks: unknown[] = Object.values(marksOf(this.folder(id).path));
    const table = readProcessTable();
    return table.processes.filter(({ pid, alive }) => alive && marks.includes(table.markOf(pid))).length;
  }

  #newRunner(): ProcessRunner {
    const logger = { info() {}, warn() {}, error() {} };
    const tools = { ...findTools(), sh: this.#options.sh };
    const runner = new ProcessRunner({
      dataDir: this.dataDir,
      host: this.dataDir,
      logger,
      tools,
      users: new PodUsers(tools),
      cgroups: new PodCgroups([], logger),
      agentEnv: { PATH: '/usr/bin:/bin', LC_TIME: 'C', MUSTER_TOKEN: 'secret', ASCEND_RT_VISIBLE_DEVICES: '7' },
      engine: this.#options.engine,
      logLimitBytes: this.#options.logLimitBytes,
    });
    this.statuses.clear();
    this.adopted = runner.adopt((id, status) => this.statuses.set(id, status));
    for (const { order, status } of this.adopted) this.statuses.set(order.identity.id, status);
    return runner;
  }

  async #cleanUp(): Promise<void> {
    this.restartAgent();
    for (const id of this.statuses.keys()) {
      this.runner.stop(id, 'SIGKILL');
      await this.exit(id);
      await until(() => this.countProcesses(id) === 0);
    }
    rmSync(this.dataDir, { recursive: true });
  }
}
