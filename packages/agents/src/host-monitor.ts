import type { Engine } from '@muster/engine';
import type { HostRecord, Settings } from '@muster/fleet';
import { Liveness, hostUpdated, type Verdict } from '@muster/health';
import type { Breaker, CancelTimer, Clock, Logger } from '@muster/model';
import { NodeLiveness } from './node-liveness.ts';

/** A sweep this late means that the coordinator was not running. */
const STALL_MS = 3000;

/** Runs the liveness clocks, and puts their verdicts in the engine's inbox. */
export class HostMonitor {
  readonly #engine: Engine;
  readonly #clock: Clock;
  readonly #log: Logger;
  readonly #liveness: Liveness;
  readonly #nodes: NodeLiveness;
  #cancelSweep: CancelTimer;
  #breakerWasOpen = false;

  constructor(engine: Engine, { clock, settings, log }: { clock: Clock; settings: Settings; log: Logger }) {
    this.#engine = engine;
    this.#clock = clock;
    this.#log = log;
    this.#liveness = new Liveness(settings, clock.now(), (host) => engine.fleet.hostsInSlices.get(host)[0]?.slice);
    this.#nodes = new NodeLiveness(engine, clock, settings);
    for (const host of engine.fleet.hosts.values()) if (!host.agentless) this.#expectAfterRestart(host);
    engine.onCommit(({ changes }) => {
      for (const change of changes) if (change.table === 'hosts') this.#follow(change.id, change.before, change.after);
    });
    this.#cancelSweep = this.#scheduleSweep();
  }

  get breaker(): Breaker {
    const [ofAgents, ofNodes] = [this.#liveness.breaker, this.#nodes.breaker];
    return ofNodes.open && !ofAgents.open ? ofNodes : ofAgents;
  }

  heard(host: string): void {
    this.#report(this.#liveness.heard(host, this.#clock.now()));
  }

  resetBreaker(): void {
    this.#report(this.#liveness.resetBreaker(this.#clock.now()));
    this.#nodes.resetBreaker(this.#clock.now());
  }

  stop(): void {
    this.#cancelSweep();
  }

  #expectAfterRestart({ id, state, reason, confirmedDown }: HostRecord): void {
    const verdict =
      state === 'Lost'
        ? { state, reason, confirmedDown }
        : { state: 'Suspect' as const, reason: 'not heard from since the coordinator started' };
    this.#liveness.expect({ host: id, ...verdict }, this.#clock.now());
    this.#engine.report(`restart ${id}`, hostUpdated(id, { ...verdict, connected: false }));
  }

  #follow(host: string, before: HostRecord | undefined, after: HostRecord | undefined): void {
    this.#nodes.follow(host, before?.nodeStatus?.state, after?.nodeStatus?.state);
    if (before?.uid === after?.uid) return;
    this.#engine.contact.forget(host);
    if (after && !after.agentless)
      this.#liveness.expect({ host, state: after.state, reason: after.reason }, this.#clock.now());
    else this.#liveness.forget(host);
  }

  #scheduleSweep(): CancelTimer {
    const dueAt = this.#clock.now() + this.#liveness.sweepEveryMs;
    return this.#clock.after(this.#liveness.sweepEveryMs, () => {
      const now = this.#clock.now();
      if (now - dueAt > STALL_MS) this.#engine.contact.listeningSince = now;
      this.#report(this.#liveness.sweep(now));
      this.#nodes.sweep(now);
      const { open, reason } = this.breaker;
      if (open !== this.#breakerWasOpen) this.#log.warn({}, `the breaker ${open ? 'opened' : 'closed'}: ${reason}`);
      this.#breakerWasOpen = open;
      this.#cancelSweep = this.#scheduleSweep();
    });
  }

  #report(verdicts: Verdict[]): void {
    for (const { host, state, reason, confirmedDown } of verdicts)
      this.#engine.report(`state ${host}`, hostUpdated(host, { state, reason, confirmedDown }));
  }
}
