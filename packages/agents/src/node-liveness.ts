import type { Engine } from '@muster/engine';
import type { NodeStatus, Settings } from '@muster/fleet';
import { Liveness, nodeLost, type Verdict } from '@muster/health';
import type { Breaker, Clock } from '@muster/model';

type State = NodeStatus['state'] | undefined;

/**
 * Takes a Kubernetes node that is not ready for a silent one, with the clocks and the breaker that agents have.
 * Nodes are counted apart: an outage of the control plane silences every kubelet and no agent.
 */
export class NodeLiveness {
  readonly #engine: Engine;
  readonly #clock: Clock;
  readonly #liveness: Liveness;
  readonly #ready = new Set<string>();

  constructor(engine: Engine, clock: Clock, settings: Settings) {
    this.#engine = engine;
    this.#clock = clock;
    this.#liveness = new Liveness(settings, clock.now(), (host) => engine.fleet.hosts.get(host)?.slice);
    for (const { id, nodeStatus } of engine.fleet.hosts.values()) this.follow(id, undefined, nodeStatus?.state);
  }

  get breaker(): Breaker {
    const { breaker } = this.#liveness;
    return { ...breaker, reason: `${breaker.silentHosts} of ${breaker.hosts} Kubernetes nodes not ready` };
  }

  follow(host: string, before: State, after: State): void {
    if (before === after) return;
    const now = this.#clock.now();
    this.#ready.delete(host);
    if (after === undefined || after === 'Gone') return this.#liveness.forget(host);
    const isNew = before === undefined || before === 'Gone';
    if (isNew) this.#liveness.expect({ host, state: after === 'NotReady' ? 'Lost' : 'Suspect', reason: '' }, now);
    if (after === 'Ready') this.#ready.add(host);
    if (after === 'Ready' || (after === 'Suspect' && !isNew)) this.#liveness.heard(host, now);
  }

  sweep(now: number): void {
    for (const host of this.#ready) this.#liveness.heard(host, now);
    this.#report(this.#liveness.sweep(now));
  }

  resetBreaker(now: number): void {
    this.#report(this.#liveness.resetBreaker(now));
  }

  #report(verdicts: Verdict[]): void {
    for (const { host, state } of verdicts)
      if (state === 'Lost') this.#engine.report(`node state ${host}`, nodeLost(host));
  }
}
