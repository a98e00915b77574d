// What a replay is given. Times are milliseconds from its start.
import { count, type History, MusterError, type Recovery } from '@muster/model';
import { seededRandom } from '../random.ts';

export interface ReplayJob {
  readonly submitMs: number;
  /** Of work, if nothing goes wrong. */
  readonly durationMs: number;
  readonly replicas: number;
  /** Of each pod. */
  readonly chips: number;
  readonly priority: number;
  readonly chipModels?: readonly string[];
  readonly spares?: number;
  readonly preload?: boolean;
  readonly restart?: Recovery['restart'];
}

export type Outage = Readonly<History['outages'][number]>;

export interface FaultTrace {
  readonly outages: readonly Outage[];
  /** How long the hosts were watched. */
  readonly spanMs: number;
}

export interface Scenario {
  readonly hosts: Readonly<History['hosts']>;
  readonly jobs: readonly ReplayJob[];
  readonly faults: FaultTrace;
  /** Without it, the replay ends with its last job. */
  readonly endMs?: number;
  /** What a reader of the results must know about where this came from. */
  readonly notes: readonly string[];
}

interface Traces {
  readonly hosts: number;
  readonly chipsPerHost: number;
  readonly jobs?: readonly ReplayJob[] | undefined;
  readonly faults?: FaultTrace | undefined;
  /** The size of the fleet that the faults were seen in. */
  readonly faultHosts?: number | undefined;
  /** These two make up the work when there are no jobs. */
  readonly gangHosts: number;
  readonly fillPercent: number;
}

export function scenarioOf(traces: Traces): Scenario {
  const size = { chips: traces.chipsPerHost, model: 'chip' };
  const hosts = Array.from({ length: traces.hosts }, (_, index) => ({ name: hostName(index), ...size }));
  const { faults, notes } = laidOver(traces);
  if (traces.jobs) {
    const unrelated =
      'The jobs and the faults come from separate traces. Unless both are of one fleet over the same days, this joins unrelated fleets, and shows what might happen rather than what did.';
    return { hosts, jobs: traces.jobs, faults, notes: traces.faults ? [unrelated, ...notes] : [] };
  }
  const filled = Math.max(Math.floor((traces.hosts * traces.fillPercent) / 100), 1);
  const replicas = Math.min(traces.gangHosts, filled);
  const gang = { submitMs: 0, durationMs: Infinity, replicas, chips: traces.chipsPerHost, priority: 0 };
  const jobs = Array.from({ length: Math.floor(filled / replicas) }, () => gang);
  const madeUp = `With no job trace, the work is made up: ${count(jobs.length, 'gang')} of ${count(replicas, 'host')}, running throughout.`;
  return { hosts, jobs, faults, endMs: faults.spanMs, notes: [madeUp, ...notes] };
}

function hostName(index: number): string {
  return `host-${index}`;
}

/** A trace names only the nodes that failed. They are scattered, so that a smaller fleet fails at the same rate. */
function laidOver({ faults, hosts, faultHosts }: Traces): { faults: FaultTrace; notes: string[] } {
  if (!faults) return { faults: { outages: [], spanMs: 0 }, notes: [] };
  const nodes = [...new Set(faults.outages.map(({ host }) => host))];
  const size = faultHosts ?? hosts;
  if (nodes.length > size) {
    const problem = `the fault trace names ${nodes.length} nodes, more than ${size}`;
    throw new MusterError('invalid', `${problem}; give the size of the fleet that it is from with --fault-hosts`);
  }
  const random = seededRandom(1);
  const places = Array.from({ length: size }, (_, index) => ({ index, order: random() })).sort(
    (a, b) => a.order - b.order,
  );
  const placeOf = new Map(nodes.map((node, at) => [node, places[at]?.index ?? Infinity]));
  const outages = faults.outages.flatMap((outage) => {
    const place = placeOf.get(outage.host) ?? Infinity;
    return place < hosts ? [{ ...outage, host: hostName(place) }] : [];
  });
  const from = `The faults are taken to be from a fleet of ${count(size, 'host')}, of which ${nodes.length} failed`;
  const surplus = size > hosts ? `; those of a random ${hosts} are used` : '';
  const shortfall = size < hosts ? `; the other ${hosts - size} here never fail` : '';
  return { faults: { ...faults, outages }, notes: [`${from}${surplus}${shortfall}.`] };
}
