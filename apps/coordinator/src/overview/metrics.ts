// Prometheus metrics. No label holds a name that a user chose, so the number of series does not follow the fleet.
import { type ControlPlane, poolView } from '@muster/api';
import type { Commit } from '@muster/engine';
import { causeOf, countStanding, historyOf, isWarm, needOf, needsReplacing } from '@muster/fleet';
import { type FaultReason, faultReasonSchema, sum, VERSION } from '@muster/model';
import { AggregatorRegistry, Counter, Gauge, Histogram, Registry } from 'prom-client';
import { type Caller, reaches } from '../access/caller.ts';
import { statusOf } from './status.ts';

interface Sample {
  help: string;
  label?: string;
  value: number | Record<string, number>;
}

/** The job is back in the queue, and its wait says nothing about recovery. */
function isQueueing(cause: FaultReason): boolean {
  return cause === 'Preempted' || cause === 'NotReady';
}

interface WorkMetrics {
  registry: Registry;
  incidents: Counter;
  failedJobs: Counter;
  recovery: Histogram;
}

/** What is counted for each namespace, and added up over those that a token reaches. */
function workMetrics(): WorkMetrics {
  const registry = new Registry();
  const registers = [registry];
  const incidents = new Counter({
    name: 'muster_incidents_total',
    help: 'Incidents opened',
    labelNames: ['cause'],
    registers,
  });
  // A series that first appears at 1 shows no increase.
  for (const cause of faultReasonSchema.options) incidents.inc({ cause }, 0);
  const failedJobs = new Counter({ name: 'muster_jobs_failed_total', help: 'Jobs that failed for good', registers });
  const recovery = new Histogram({
    name: 'muster_recovery_seconds',
    help: 'From a fault until every rank was ready again, leaving out preemption and start timeouts',
    buckets: [0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000, 3000],
    registers,
  });
  return { registry, incidents, failedJobs, recovery };
}

/** Returns how to take a scrape. */
export function startMetrics(plane: ControlPlane): (caller: Caller) => Promise<{ contentType: string; text: string }> {
  const lasting = new Registry();
  const registers = [lasting];
  const byNamespace = new Map<string, WorkMetrics>();
  const none = workMetrics();
  const metricsOf = ({ namespace }: { namespace: string }): WorkMetrics => {
    const found = byNamespace.get(namespace) ?? workMetrics();
    byNamespace.set(namespace, found);
    return found;
  };
  const batches = new Histogram({
    name: 'muster_engine_batch_seconds',
    help: 'One batch that changed something: its pass and its durable commit',
    buckets: [0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3],
    registers,
  });
  const cpu = new Counter({ name: 'process_cpu_seconds_total', help: 'User and system CPU time', registers });

  plane.engine.onCommit(({ changes, durationMs }: Commit) => {
    batches.observe(durationMs / 1000);
    for (const { table, before, after } of changes) {
      if (table === 'jobs' && after?.phase === 'Failed' && before?.phase !== 'Failed')
        metricsOf(after).failedJobs.inc();
      if (table !== 'incidents' || !after) continue;
      const cause = causeOf(after);
      if (!before) metricsOf(after).incidents.inc({ cause });
      if (after.recoveredAt !== null && !before?.recoveredAt && !isQueueing(cause)) {
        metricsOf(after).recovery.observe((after.recoveredAt - after.openedAt) / 1000);
      }
    }
  });

  return async (caller) => {
    const { user, system } = process.cpuUsage();
    cpu.reset();
    cpu.inc((user + system) / 1e6);
    const current = new Registry();
    for (const [name, { help, label, value }] of Object.entries(samplesOf(plane, caller, Date.now()))) {
      const gauge = new Gauge({ name, help, labelNames: label ? [label] : [], registers: [current] });
      if (typeof value === 'number') gauge.set(value);
      else for (const [key, each] of Object.entries(value)) gauge.labels(key).set(each);
    }
    const reached = [...byNamespace].flatMap(([namespace, each]) => (reaches(caller, namespace) ? [each] : []));
    const counts = await Promise.all([none, ...reached].map(({ registry }) => registry.getMetricsAsJSON()));
    const work = AggregatorRegistry.aggregate(counts);
    return {
      contentType: lasting.contentType,
      text: await Registry.merge([current, work as Registry, lasting]).metrics(),
    };
  };
}

function samplesOf(plane: ControlPlane, caller: Caller, now: number): Record<string, Sample> {
  const { fleet, commitError } = plane.engine;
  const { hosts, chips, jobs, breaker, automation, needingPerson } = statusOf(plane, caller, now);
  const own = <T extends { namespace: string }>(rows: Iterable<T>): T[] =>
    [...rows].filter(({ namespace }) => reaches(caller, namespace));
  const queued = own(fleet.queuedJobs());
  const oldestQueuedAt = queued.reduce(
    (oldest, job) => (job.attempt === 0 ? Math.min(oldest, job.createdAt) : oldest),
    now,
  );
  const oldestFaultAt = own(fleet.jobs.values())
    .flatMap(({ id, phase }) => (phase === 'Recovering' ? historyOf(fleet, id).slice(0, 1) : []))
    .reduce((oldest, incident) => (isQueueing(causeOf(incident)) ? oldest : Math.min(oldest, incident.openedAt)), now);
  const pools = own(fleet.pools.values());
  return {
    muster_build_info: { help: 'Always 1', label: 'version', value: { [VERSION]: 1 } },
    muster_hosts: { help: 'Hosts by state', label: 'state', value: hosts },
    muster_hosts_quarantined: { help: 'Hosts in quarantine', value: fleet.quarantinedHosts().length },
    muster_chips: { help: 'Chips by health', label: 'health', value: chips.health },
    muster_chips_allocated: { help: 'Chips held by pods, with shares added up', value: chips.allocated },
    muster_chips_free: { help: 'Chips that new work could have', value: chips.free },
    muster_chips_simulated: { help: 'Chips that do not exist', value: chips.simulated },
    muster_jobs: { help: 'Jobs by phase', label: 'phase', value: jobs },
    muster_queue_jobs: { help: 'Jobs that wait for room', value: queued.length },
    muster_queue_chips: {
      help: 'Chips that they ask for',
      value: sum(queued.map(({ spec }) => spec.replicas * spec.template.chips)),
    },
    muster_queue_oldest_seconds: {
      help: 'The longest wait of a job that has yet to start',
      value: (now - oldestQueuedAt) / 1000,
    },
    muster_recovering_oldest_seconds: {
      help: 'The longest that a job has now been down since a fault',
      value: (now - oldestFaultAt) / 1000,
    },
    muster_pool_pods: {
      help: "Pods of all pools by state; spare counts jobs' warm spares",
      label: 'state',
      value: {
        available: sum(pools.map((pool) => poolView(fleet, pool).status.available)),
        starting: sum(pools.map((pool) => countStanding(fleet, pool, 'cold'))),
        claimed: sum(pools.map((pool) => countStanding(fleet, pool, 'claimed', 'claimedCold'))),
        spare: own(fleet.spares()).filter((pod) => isWarm(pod) && !needsReplacing(pod)).length,
      },
    },
    muster_claim_pods_awaited: {
      help: 'Pods that claims wait for',
      value: sum(own(fleet.claims.values()).map(needOf)),
    },
    muster_problems_needing_person: { help: 'What `muster status` says that Muster cannot mend', value: needingPerson },
    muster_breaker_open: {
      help: '1 while work is kept on hosts that fell silent or failed together',
      value: Number(breaker.open),
    },
    muster_automation_running: {
      help: '0 while paused or only observing',
      value: Number(automation.state === 'Running'),
    },
    muster_database_writable: { help: '0 while the database refuses writes', value: Number(commitError === null) },
    process_resident_memory_bytes: { help: 'Resident memory', value: process.memoryUsage.rss() },
  };
}
