// A supervisor whose clock, coordinator, probe and pods are all moved by hand.
import {
  type AgentMessage,
  type AgentMessageOf,
  type CancelTimer,
  type ChipReading,
  type Clock,
  type CoordinatorMessage,
  type CoordinatorMessageOf,
  type KubeletListing,
  type PodOrder,
  PROTOCOL_VERSION as v,
} from '@muster/model';
import type { HostCheck, News } from '@muster/probes';
import type { LaunchedPod, PodRunner, RunStatus } from './pod-runner.ts';
import { startSupervisor, type Supervisor } from './supervisor.ts';
import type { LinkEvents } from './transport.ts';

export const JOB_UID = 'f'.repeat(16);

export function orderOf(id: string, changes: Partial<PodOrder> = {}): PodOrder {
  const owner = { kind: 'Job', name: 'train', uid: JOB_UID } as const;
  const demand = { chipShare: 0, milliCpu: 0, memoryMiB: 0 };
  const identity = { id, name: id, namespace: 'default', owner, rank: 0, attempt: 1, chips: [], demand, port: 1 };
  const switches = { stopOnDisconnect: false, preload: false, deferred: false };
  return { identity, command: ['train'], env: {}, ...switches, after: [], ...changes };
}

export function chipOf(reportedHealth: string, temperatureC = 40): ChipReading {
  const place = { vendor: 'ascend', card: 0, chip: 0, logicId: 0, physicalId: null, busId: null } as const;
  const use = { powerW: null, utilizationPercent: null, memoryUsedMb: null, memoryTotalMb: null };
  return { ...place, ...use, model: '910B3', reportedHealth, networkUp: null, simulated: true, temperatureC };
}

class ManualClock implements Clock {
  #nowMs = 0;
  readonly #timers = new Set<{ atMs: number; callback: () => void }>();

  get pending(): number {
    return this.#timers.size;
  }

  now(): number {
    return this.#nowMs;
  }

  after(delayMs: number, callback: () => void): CancelTimer {
    const timer = { atMs: this.#nowMs + delayMs, callback };
    this.#timers.add(timer);
    return () => this.#timers.delete(timer);
  }

  async advance(byMs: number): Promise<void> {
    const untilMs = this.#nowMs + byMs;
    for (;;) {
      await new Promise(setImmediate);
      const [next] = [...this.#timers].toSorted((a, b) => a.atMs - b.atMs);
      if (next === undefined || next.atMs > untilMs) break;
      this.#timers.delete(next);
      this.#nowMs = next.atMs;
      next.callback();
    }
    this.#nowMs = untilMs;
  }
}

interface Dial {
  atMs: number;
  events: LinkEvents;
  sent: AgentMessage[];
  closed: boolean;
}

interface Reading {
  signal: AbortSignal;
  resolve: (chips: ChipReading[]) => void;
  reject: (error: Error) => void;
}

export class TestBench {
  readonly clock = new ManualClock();
  readonly dials: Dial[] = [];
  readonly readings: Reading[] = [];
  readonly checks: { done: (ready: boolean) => void; abandoned: boolean }[] = [];
  /** What the runner was told, such as `start a`. */
  readonly calls: string[] = [];
  readonly warnings: object[] = [];
  readonly supervisor: Supervisor;
  /** While true, every heartbeat is acknowledged. */
  answering = true;
  changePod: (id: string, status: RunStatus) => void = () => {};
  progressFile: { changedAtMs: number; changedSinceStart: boolean } | null = null;
  hintAtChange: () => void = () => {};
  listKubelet: (listing: KubeletListing) => void = () => {};
  tellNews: (news: News) => void = () => {};

  constructor(adopted: LaunchedPod[] = [], hostChecks?: HostCheck[]) {
    this.supervisor = startSupervisor({
      clock: this.clock,
      random: () => 0.5,
      logger: { info() {}, error() {}, warn: (fields) => this.warnings.push(fields) },
      transport: {
        dial: (events) => {
          const dial: Dial = { atMs: this.clock.now(), events, sent: [], closed: false };
          this.dials.push(dial);
          return { send: (message) => this.#hear(dial, message), close: () => (dial.closed = true) };
        },
      },
      runner: this.#runner(adopted),
      probe: {
        read: (signal) => new Promise((resolve, reject) => this.readings.push({ signal, resolve, reject })),
        subscribe: (onChange, onNews) => {
          this.hintAtChange = onChange;
          this.tellNews = onNews;
          return () => {};
        },
      },
      kubelet: {
        watch: (onListing) => {
          this.listKubelet = onListing;
          return () => {};
        },
      },
      leases: {
        peers: { port: { port: 7463, key: 'k'.repeat(43) }, serve() {}, ask() {} },
        store: { load: () => null, save: () => true },
      },
      probeIntervalMs: 2000,
      probeTimeoutMs: 5000,
      checks: hostChecks && { list: () => hostChecks, intervalMs: 10_000 },
      host: { agentVersion: '1', labels: {}, milliCpu: 1000, memoryMiB: 1024 },
    });
  }

  static async connected(adopted: LaunchedPod[] = [], hostChecks?: HostCheck[]): Promise<TestBench> {
    const bench = new TestBench(adopted, hostChecks);
    await bench.finishReading([chipOf('OK')]);
    bench.welcome();
    await bench.clock.advance(0);
    return bench;
  }

  get link(): Dial {
    return last(this.dials);
  }

  welcome(): void {
    this.link.events.opened('10.0.0.7');
    this.tell({ v, type: 'welcome', heartbeatMs: 1000, leaseMs: 8000 });
  }

  async reconnect(): Promise<void> {
    this.link.events.closed('reset');
    await this.clock.advance(100);
    this.welcome();
  }

  tell(message: CoordinatorMessage): void {
    this.link.events.received(message);
  }

  order(orders: Partial<CoordinatorMessageOf<'orders'>>): void {
    this.tell({ v, type: 'orders', stop: [], peers: [], start: [], assign: [], forget: [], ...orders });
  }

  /** On the latest connection. */
  sent<T extends AgentMessage['type']>(type: T): AgentMessageOf<T>[] {
    return this.link.sent.filter((message): message is AgentMessageOf<T> => message.type === type);
  }

  async finishReading(result: ChipReading[] | Error): Promise<void> {
    if (result instanceof Error) last(this.readings).reject(result);
    else last(this.readings).resolve(result);
    await this.clock.advance(0);
  }

  #hear(dial: Dial, message: AgentMessage): void {
    dial.sent.push(message);
    if (message.type !== 'heartbeat' || message.quiet || !this.answering) return;
    this.clock.after(0, () => dial.events.received({ v, type: 'ack', sentAt: message.sentAt }));
  }

  #runner(adopted: LaunchedPod[]): PodRunner {
    return {
      adopt: (onChange) => {
        this.changePod = onChange;
        return adopted;
      },
      hasRun: (id) => this.calls.includes(`forget ${id}`),
      start: ({ identity }, peers) =>
        this.calls.push(['start', identity.id, ...peers.map(({ host }) => host)].join(' ')),
      assign: ({ identity }, peers) =>
        this.calls.push(['assign', identity.id, `rank ${identity.rank}`, ...peers.map(({ host }) => host)].join(' ')),
      stop: (id, signal) => this.calls.push(`${signal} ${id}`),
      setPeers: (id, peers) => this.calls.push(['peers', id, ...peers.map(({ host }) => host)].join(' ')),
      forget: (id) => this.calls.push(`forget ${id}`),
      renewLease: (remainingMs) => this.calls.push(`lease until ${this.clock.now() + remainingMs}`),
      check: (_id, _readiness, done) => {
        const check = { done, abandoned: false };
        this.checks.push(check);
        return () => (check.abandoned = true);
      },
      lookAtProgress: (_id, done) => {
        const file = this.progressFile;
        const seen = file && { ...file, version: String(file.changedAtMs), ageMs: this.clock.now() - file.changedAtMs };
        queueMicrotask(() => done(seen));
      },
      readLog: (id, { offset }) => (id === 'gone' ? null : { bytes: Buffer.from('hi'), offset, atEnd: offset > 0 }),
    };
  }
}

function last<T>(items: T[]): T {
  const item = items.at(-1);
  if (item === undefined) throw new Error('there has not been one yet');
  return item;
}
