import {
  type FleetView,
  jobAsSeenFrom,
  jobOfRank,
  type JobRecord,
  oldAgentsOf,
  podsHoldingName,
  priorityAgainst,
  reasonOf,
  rolesOf,
  type World,
} from '@muster/fleet';
import { count, type JobSpec, sum, WHOLE_CHIP, type Why } from '@muster/model';
import { isShutOut } from '../admission.ts';
import { roomsWithin, surveyFor } from '../explain.ts';
import { whyUnsuited } from '../fit.ts';
import { draftFor, placeGang } from '../gang.ts';
import { fitsEmptyFleet } from '../headroom.ts';
import { listed, whyNeverFits } from '../never-fits.ts';
import { hostsIn, outerScopeOf, requestIn, type Scope, scopesFor } from '../scopes.ts';
import { vacanciesOf } from '../vacancies.ts';
import { inQueueOrder } from './order.ts';
import { chipsWanted, excessOf } from './quotas.ts';
import { hostsToWaitFor, reserversAhead } from './reservation.ts';

const HIGHEST_PRIORITY = 2 ** 31 - 1;

const RELAXATIONS: Record<string, (spec: JobSpec) => JobSpec> = {
  'drop template.hostSelector': (spec) => ({ ...spec, template: { ...spec.template, hostSelector: {} } }),
  'drop template.chipModels': (spec) => ({ ...spec, template: { ...spec.template, chipModels: [] } }),
  'ask for less template.cpu': (spec) => ({ ...spec, template: { ...spec.template, cpu: 0 } }),
  'ask for less template.memory': (spec) => ({ ...spec, template: { ...spec.template, memory: 0 } }),
  'set topology.required to false': (spec) => ({
    ...spec,
    topology: spec.topology && { ...spec.topology, required: false },
  }),
};

export function explainJob(given: World, job: JobRecord): Why {
  const world: World = { ...given, isTrial: true };
  const { fleet } = world;
  const { phase } = job;
  const reason = reasonOf(fleet, job);
  if (!job.queued) return { phase, reason, queue: null };
  const queue = inQueueOrder(fleet, fleet.queuedJobs());
  const needed = vacanciesOf(fleet, job).length;
  const { outcomes, roomByHost } = surveyFor(fleet, draftFor(fleet, job, outerScopeOf(fleet, job)), needed);
  const roomIn = (scope: Scope): number =>
    sum([...roomsWithin(draftFor(fleet, job, scope, fleet.spares()), roomByHost).values()]);
  const fitting = Math.max(...scopesFor(fleet, job).map(roomIn));
  return {
    phase,
    reason,
    queue: {
      position: queue.indexOf(job) + 1,
      length: queue.length,
      hosts: outcomes,
      reservedHosts: [...(job.reservedHosts ?? [])],
      remedies: [...changesToFleet(world, job), ...changesToJob(world, job, Math.min(fitting, needed - 1))],
    },
  };
}

function changesToFleet(world: World, job: JobRecord): string[] {
  const { fleet } = world;
  const namesakes = podsHoldingName(fleet, job);
  if (namesakes.length > 0)
    return [`wait for ${listed(namesakes.map(({ name }) => name))} to end, or use another name`];
  const excess = excessOf(fleet, job.namespace, chipsWanted(fleet, job));
  if (excess > 0) {
    const chips = count(Math.ceil(excess / WHOLE_CHIP), 'chip');
    return [`raise the quota of namespace ${job.namespace} by ${chips}, or end as much of its other work`];
  }
  const refusal = job.admission?.refusal;
  if (refusal && isShutOut(fleet, job))
    return [
      refusal.needsPerson ? 'correct the job, or what refuses it in Kubernetes' : 'wait until Kubernetes admits it',
    ];
  const placement = placeGang(world, job);
  if ('plan' in placement || !placement.lacksRoom) return [];
  const hosts = job.reservedHosts?.length ? job.reservedHosts : hostsToWaitFor(fleet, job, []);
  const shared = hosts.length === 0 ? hostsTakenByOthers(fleet, job) : [];
  if (shared.length > 0)
    return [`wait for room on ${listed(shared)}, held by pods that Muster did not place, which no priority preempts`];
  if (hosts.length === 0) {
    const never = whyNeverFits(fleet, job) ?? 'it would not fit even if every other job ended';
    const oldAgents = oldAgentsOf(fleet, job.spec);
    return [
      ...(oldAgents ? [`run muster host upgrade for the ${oldAgents}`] : []),
      `add, uncordon or bring back hosts that suit it: ${never}`,
    ];
  }
  const others = inTheWay(fleet, job, hosts).map((other) => jobAsSeenFrom(job.namespace, other));
  return [`wait for room on ${listed(hosts)}, held by ${listed([...new Set(others)]) || 'pods that are stopping'}`];
}

/** None, unless the job would fit without other people's Kubernetes pods. */
function hostsTakenByOthers(fleet: FleetView, job: JobRecord): string[] {
  if (!fitsEmptyFleet(fleet, job)) return [];
  const scope = outerScopeOf(fleet, job);
  const request = requestIn(fleet, job, scope);
  return [...hostsIn(fleet, scope)]
    .filter((host) => {
      const { chips = [], milliCpu = 0, memoryMiB = 0 } = host.node?.taken ?? {};
      const { demand } = request;
      return (
        !whyUnsuited(host, request) &&
        chips.length * request.chipCount + milliCpu * demand.milliCpu + memoryMiB * demand.memoryMiB > 0
      );
    })
    .map(({ id }) => id)
    .sort();
}

function inTheWay(fleet: FleetView, job: JobRecord, hosts: readonly string[]): JobRecord[] {
  const holders = hosts.flatMap((host) => fleet.holdersByHost.get(host));
  return [
    ...holders.flatMap((pod) => (pod.owner.uid === job.id ? [] : (jobOfRank(fleet, pod) ?? []))),
    ...reserversAhead(fleet, job).filter(({ reservedHosts }) => reservedHosts?.some((host) => hosts.includes(host))),
  ];
}

/** Each is tried on the allocator. Only the priority of a job that has run can change. */
function changesToJob(world: World, job: JobRecord, fewer: number): string[] {
  const fits = (spec: JobSpec): boolean => 'plan' in placeGang(world, { ...job, spec, roles: rolesOf(spec) });
  const remedies: string[] = [];
  const urgent = (priority: number): JobRecord[] | undefined => {
    const spec = { ...job.spec, priority };
    const placement = placeGang(world, { ...job, spec }, { mayPreempt: world.settings.preemption });
    return 'plan' in placement ? placement.victims : undefined;
  };
  const victims = urgent(HIGHEST_PRIORITY);
  if (victims) {
    const passed = [...victims, ...reserversAhead(world.fleet, job)].map((other) => priorityAgainst(job, other));
    const priority = Math.min(Math.max(job.spec.priority, ...passed) + 1, HIGHEST_PRIORITY);
    const preempted = urgent(priority)?.length;
    const effect = preempted ? `, which preempts ${count(preempted, 'job')}` : '';
    if (preempted !== undefined) remedies.push(`raise its priority to ${priority}${effect}`);
  }
  if (job.attempt > 0) return remedies;
  for (const [remedy, relax] of Object.entries(RELAXATIONS)) if (fits(relax(job.spec))) remedies.push(remedy);
  if (fewer > 0 && job.spec.template.slice === undefined && fits({ ...job.spec, replicas: fewer })) {
    remedies.push(`ask for ${count(fewer, 'replica')}`);
  }
  return remedies;
}
