import { podReported } from '@muster/agents';
import { Engine } from '@muster/engine';
import {
  type Change,
  chipsHeldBy,
  currentPods,
  hasEnded,
  historyOf,
  type JobRecord,
  type PodRecord,
  resolveSettings,
} from '@muster/fleet';
import { hostUpdated } from '@muster/health';
import { type CancelTimer, type Clock, type HostCondition, sum, WHOLE_CHIP } from '@muster/model';
import { MemoryStore } from '../memory-store.ts';
import { seededRandom } from '../random.ts';
import { manifestOf } from '../requests.ts';
import { hostArrival, manifestApplied, THROWING_LOG } from '../stand-ins.ts';
import { VirtualClock } from '../virtual-clock.ts';
import { Ledger, noUse, type Use } from './ledger.ts';
import type { Outage, ReplayJob, Scenario } from './scenario.ts';
import type { ReplaySettings } from './settings.ts';

const FAILED_CHECK: HostCondition = { name: 'replay', severity: 'Failed', message: 'the trace has a fault here' };

export interface JobOutcome {
  readonly job: ReplayJob;
  /** Until it was first placed; undefined if it never was. */
  waitMs?: number;
  /** By faults and by preemption. */
  interruptions: number;
  failed: boolean;
}

interface Progress extends JobOutcome {
  /** What the chips that it holds are doing. */
  use: 'useful' | 'undetected' | 'restarting';
  /** In thousandths. */
  chipsHeld: number;
  savedMs: number;
  workingSince: number;
  cancelFinish?: CancelTimer | undefined;
}

/** One scenario under one set of settings, on the real engine. Nothing happens between events, so a year takes seconds. */
export function runScenario(scenario: Scenario, settings: ReplaySettings): { ledger: Ledger; outcomes: JobOutcome[] } {
  const { hosts, jobs, faults } = scenario;
  const ledger = new Ledger();
  const outcomes: JobOutcome[] = [];
  /** By the job's name, until it ends. */
  const active = new Map<string, Progress>();
  /** By host, as faults overlap. */
  const openFaults = new Map<string, number>();
  const totalChips = sum(hosts.map(({ chips }) => chips));
  let spareChips = 0;

  const time = new VirtualClock();
  const clock: Clock = {
    now: () => time.now(),
    after: (delayMs, callback) =>
      time.after(delayMs, () => {
        account();
        callback();
      }),
  };
  const engine = new Engine({
    store: { load: () => new MemoryStore().load(), commit: () => {} },
    clock,
    random: seededRandom(1),
    settings: resolveSettings({ preemption: settings.preemption, reserveAfterMs: settings.reserveAfterMs }),
    log: THROWING_LOG,
  });
  const { fleet } = engine;
  engine.drive({ converge: follow });

  // A trace's repair times already include whatever its operators did about hosts that kept failing.
  const policy = manifestOf('HealthPolicy', { name: 'default' }, { quarantine: { faults: 0 }, suspectJobs: false });
  engine.report('policy', manifestApplied(policy));
  for (const host of hosts) {
    for (const [step, fact] of hostArrival({ ...host, milliCpu: 0, memoryMiB: 0 }).entries())
      engine.report(`${host.name} ${step}`, fact);
    // It tells of each fault unasked, so the breaker has nothing to wait for.
    engine.contact.noteReading(host.name, Infinity);
  }
  engine.flush();
  inTurn(faults.outages, ({ startMs }) => startMs, failHost);
  inTurn(jobs, ({ submitMs }) => submitMs, submit);

  const isOver = (): boolean => scenario.endMs === undefined && outcomes.length === jobs.length && active.size === 0;
  while (!isOver() && time.step(scenario.endMs ?? Infinity));
  if (scenario.endMs !== undefined) account();
  engine.stop();
  return { ledger, outcomes };

  /** Keeps one timer set, however long the trace. */
  function inTurn<T>(items: readonly T[], timeOf: (item: T) => number, act: (item: T) => void): void {
    const left = items.toSorted((a, b) => timeOf(a) - timeOf(b)).reverse();
    const actOnDue = (): void => {
      for (let next = left.at(-1); next !== undefined; next = left.at(-1)) {
        const delayMs = timeOf(next) - clock.now();
        if (delayMs > 0) return void clock.after(delayMs, actOnDue);
        left.pop();
        act(next);
      }
    };
    actOnDue();
  }

  function submit(job: ReplayJob): void {
    const name = `job-${outcomes.length}`;
    const progress: Progress = {
      job,
      interruptions: 0,
      failed: false,
      use: 'restarting',
      chipsHeld: 0,
      savedMs: 0,
      workingSince: 0,
    };
    outcomes.push(progress);
    active.set(name, progress);
    const { replicas, priority, chips, chipModels } = job;
    const { spares, preload = job.preload, restart = job.restart } = settings;
    const spec = {
      replicas,
      priority,
      spares: replicas > 1 ? (spares ?? job.spares) : job.spares,
      readyTimeoutSeconds: 0,
      template: { command: ['true'], chips, chipModels, preload },
      recovery: { restart },
    };
    engine.report(name, manifestApplied(manifestOf('Job', { name }, spec)));
  }

  function failHost({ host, startMs, endMs }: Outage): void {
    const { detectMs } = settings;
    const tell = (conditions: HostCondition[]): void => engine.report(host, hostUpdated(host, { conditions }));
    openFaults.set(host, (openFaults.get(host) ?? 0) + 1);
    for (const { owner, stop } of fleet.holdersByHost.get(host)) {
      const progress = owner.kind === 'Job' && !stop ? active.get(owner.name) : undefined;
      if (progress) interrupt(progress, 'undetected', 'redoneAfterFault');
    }
    // Each is the host's own, and real, however many come together.
    clock.after(detectMs, () => tell([{ ...FAILED_CHECK, name: `${host} ${FAILED_CHECK.name}` }]));
    // Even the briefest fault is seen, and ends the work on its host.
    clock.after(Math.max(endMs - startMs, detectMs + 1), () => {
      const open = (openFaults.get(host) ?? 0) - 1;
      if (open > 0) return void openFaults.set(host, open);
      openFaults.delete(host);
      tell([]);
    });
  }

  function follow(changes: readonly Change[]): void {
    for (const { table, before, after } of changes) {
      if (table === 'jobs' && after) followJob(before, after);
      if (table !== 'pods') continue;
      countHeld(before, -1);
      countHeld(after, 1);
      if (after) followPod(before, after);
    }
  }

  function followJob(before: JobRecord | undefined, job: JobRecord): void {
    const progress = active.get(job.name);
    if (!progress) return;
    if (job.attempt > 0) progress.waitMs ??= clock.now() - job.createdAt;
    if (job.phase === before?.phase) return;
    if (job.phase === 'Running') return work(progress, job);
    if (hasEnded(job)) {
      progress.failed = job.phase === 'Failed';
      active.delete(job.name);
    } else if (job.phase === 'Recovering') {
      const isPreempted = historyOf(fleet, job.id)[0]?.faults[0]?.reason === 'Preempted';
      interrupt(progress, 'restarting', isPreempted ? 'redoneAfterPreemption' : 'redoneAfterFault');
    }
  }

  /** Stands in for every agent: a pod takes the assumed time to start, and ends as soon as it is told to. */
  function followPod(before: PodRecord | undefined, pod: PodRecord): void {
    if (pod.state === 'ended') return;
    if (pod.stop) return endPod(pod, 143);
    const { restartMs, takeoverMs } = settings;
    if (pod.owner.kind !== 'Job') {
      if (!before) startPod(restartMs, pod, 'waiting');
    } else if (!before) {
      // A job's recorded duration includes its first start.
      startPod(pod.attempt === 1 ? 0 : restartMs, pod, 'running');
    } else if (before.owner.kind !== 'Job') {
      startPod(Math.max(pod.createdAt + restartMs - clock.now(), takeoverMs), pod, 'running');
    }
  }

  function startPod(delayMs: number, { id, owner, host }: PodRecord, state: 'waiting' | 'running'): void {
    const report = (): void => {
      const pod = fleet.pods.get(id);
      if (pod?.owner.kind === owner.kind && !pod.stop)
        engine.report(`${state} ${id}`, podReported(host, { id, state, ready: state === 'running', exit: null }));
    };
    if (delayMs > 0) clock.after(delayMs, report);
    else report();
  }

  function endPod({ id, host }: PodRecord, code: number): void {
    const exit = { cause: 'exited', code, logTail: '' } as const;
    engine.report(`ended ${id}`, podReported(host, { id, state: 'ended', ready: false, exit }));
  }

  function work(progress: Progress, job: JobRecord): void {
    const pods = currentPods(fleet, job);
    progress.use = pods.some(({ host }) => openFaults.has(host)) ? 'undetected' : 'useful';
    progress.workingSince = clock.now();
    const leftMs = progress.job.durationMs - progress.savedMs;
    if (progress.use !== 'useful' || leftMs === Infinity) return;
    progress.cancelFinish = clock.after(leftMs, () => {
      progress.savedMs = progress.job.durationMs;
      progress.use = 'restarting';
      for (const pod of pods) endPod(pod, 0);
    });
  }

  function interrupt(progress: Progress, use: Progress['use'], lostAs: Use): void {
    if (progress.use === 'useful') {
      const { job, workingSince } = progress;
      const workedMs = clock.now() - workingSince;
      const lostMs = settings.checkpointMs > 0 ? workedMs % settings.checkpointMs : 0;
      progress.cancelFinish?.();
      progress.savedMs += workedMs - lostMs;
      progress.interruptions++;
      ledger.countAsLost(lostMs * job.replicas * job.chips, lostAs);
    }
    progress.use = use;
  }

  function countHeld(pod: PodRecord | undefined, sign: 1 | -1): void {
    if (!pod?.holding) return;
    const progress = active.get(pod.owner.name);
    if (pod.owner.kind === 'Spares') spareChips += sign * chipsHeldBy(pod);
    else if (progress) progress.chipsHeld += sign * chipsHeldBy(pod);
  }

  /** Runs before anything happens at a new instant, so the fleet is as it has been since the last. */
  function account(): void {
    if (time.now() === ledger.untilMs) return;
    const freeOn = (host: string): number =>
      fleet.holdersByHost
        .get(host)
        .reduce((free, pod) => free - chipsHeldBy(pod) / WHOLE_CHIP, fleet.hosts.get(host)?.chips.length ?? 0);
    const chips = { ...noUse(), spares: spareChips / WHOLE_CHIP };
    for (const { use, chipsHeld } of active.values()) chips[use] += chipsHeld / WHOLE_CHIP;
    for (const host of openFaults.keys()) chips.down += freeOn(host);
    for (const host of new Set(fleet.reservingJobs().flatMap(({ reservedHosts = [] }) => reservedHosts))) {
      if (!openFaults.has(host)) chips.reserved += freeOn(host);
    }
    const queue = fleet.queuedJobs();
    chips[queue.length > 0 ? 'fragmented' : 'idle'] = Object.values(chips).reduce((a, b) => a - b, totalChips);
    const waiting = queue.reduce((sum, { spec }) => sum + spec.replicas * spec.template.chips, 0);
    ledger.advance(time.now(), chips, waiting);
  }
}
