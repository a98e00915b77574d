import type { CancelTimer, Peer, PodOrder } from '@muster/model';
import type { PodRunner, RunStatus } from '@muster/supervisor';
import type { Context } from './events.ts';
import type { Lifetime } from './lifetime.ts';
import { PodProcess } from './pod-process.ts';
import { Watchdogs } from './watchdogs.ts';

/** What a machine keeps of its pods with no agent running: their processes, their folders and the lease. */
export class ProcessTable {
  /** The pods that the agent has not forgotten. */
  readonly records = new Map<string, PodProcess>();
  readonly everStarted = new Set<string>();
  readonly watchdogs: Watchdogs;
  readonly #context: Context;
  readonly #host: string;
  #cancelLeaseEnd: CancelTimer | null = null;

  constructor(context: Context, host: string) {
    this.#context = context;
    this.#host = host;
    this.watchdogs = new Watchdogs(context, () => this.records.values());
  }

  start(order: PodOrder, peers: Peer[]): PodProcess {
    const process = new PodProcess(this.#context, this.#host, order, peers);
    this.records.set(process.id, process);
    this.everStarted.add(process.id);
    if (!this.watchdogs.hasLease) process.freeze();
    this.#context.emit({ type: 'processStarted', process });
    if (order.stopOnDisconnect && !this.#cancelLeaseEnd) process.loseLease();
    return process;
  }

  /** Returns whether there were any. */
  loseFolders(): boolean {
    for (const process of this.records.values()) process.loseFolder();
    return this.records.size > 0;
  }

  renewLease(remainingMs: number): void {
    this.#cancelLeaseEnd?.();
    this.#cancelLeaseEnd = this.#context.clock.after(remainingMs, () => {
      this.#cancelLeaseEnd = null;
      for (const process of this.records.values()) if (process.order.stopOnDisconnect) process.loseLease();
    });
  }
}

const CHECK_MS = 5;
/** How long after its start a program first passes its readiness check. */
const WARM_UP_MS = 1500;

/** One agent's view of the process table. A dead agent hears nothing and does nothing. */
export function simulatedRunner(table: ProcessTable, agent: Lifetime): PodRunner {
  let onChange: ((id: string, status: RunStatus) => void) | undefined;

  // Like the real runner it looks when prompted, so it may miss a state that did not last.
  function follow(process: PodProcess): void {
    let known = process.status;
    process.onStatus = () =>
      agent.after(1, () => {
        if (known === process.status) return;
        known = process.status;
        onChange?.(process.id, known);
      });
  }

  return {
    adopt(listener) {
      onChange = listener;
      const processes = [...table.records.values()];
      processes.forEach(follow);
      return processes.map(({ order, status, wasSignalled }) => ({ order, status, stopping: wasSignalled }));
    },
    hasRun: (id) => table.everStarted.has(id),
    start: (order, peers) => agent.effect(() => follow(table.start(order, peers))),
    assign: (assignment, peers) =>
      agent.effect(() => table.records.get(assignment.identity.id)?.assign(assignment, peers)),
    stop: (id, signal) => agent.effect(() => table.records.get(id)?.signal(signal)),
    setPeers: (id, peers) =>
      agent.effect(() => {
        const process = table.records.get(id);
        if (process) process.peers = peers;
      }),
    forget: (id) => agent.effect(() => table.records.delete(id)),
    renewLease(remainingMs) {
      if (agent.alive) table.renewLease(remainingMs);
    },
    check: (id, _readiness, done) =>
      agent.after(CHECK_MS, () => {
        const { ending, runningSince } = table.records.get(id) ?? {};
        done(ending === null && agent.now() - agent.clockErrorMs - (runningSince ?? Infinity) >= WARM_UP_MS);
      }),
    readLog: () => null,
  };
}
