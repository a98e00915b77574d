import type { PodRunner, RunStatus } from '@muster/supervisor';
import type { Lifetime } from './lifetime.ts';
import type { PodProcess } from './pod-process.ts';
import type { ProcessTable } from './process-table.ts';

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
      return processes.map(({ order, status }) => ({ order, status }));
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
        const process = table.records.get(id);
        done(
          process?.ending === null &&
            agent.now() - agent.clockErrorMs - (process.runningSince ?? Infinity) >= WARM_UP_MS,
        );
      }),
    readLog: () => null,
  };
}
