import { chipModelsOf, type FleetView, gangOf, type JobRecord, oldAgentsOf, Usage } from '@muster/fleet';
import { count } from '@muster/model';
import { fit } from './fit.ts';
import { whyNeverFits } from './never-fits.ts';
import { hostsIn, outerScopeOf, requestIn, type Scope, scopesFor } from './scopes.ts';

/** Warns when the fleet could not make up for a fault in this job even if it ran nothing else. */
export function headroomWarnings(fleet: FleetView, job: JobRecord): string[] {
  const { spec } = job;
  const never = whyNeverFits(fleet, job);
  if (never) return [never];
  // A slice is replaced whole, and may not have been created yet.
  if (spec.template.slice !== undefined) return [];
  let room = 0;
  for (const scope of scopesFor(fleet, job)) {
    let found = 0;
    for (const here of roomsWhenEmpty(fleet, job, scope)) {
      // Spares sit on other hosts than the ranks, so for them room on the same host does not count.
      if (found >= spec.replicas || (found + here > spec.replicas && spec.spares === 0)) return [];
      found += here;
    }
    room = Math.max(room, found);
  }
  if (canChangeModel(fleet, job)) return [];
  const oldAgents = oldAgentsOf(fleet, spec);
  if (room < spec.replicas)
    return [
      `the fleet as it is has room for ${room} of its ${count(spec.replicas, 'pod')} even when empty, so it will wait`,
      ...(oldAgents ? [`the fleet has ${oldAgents}; see muster host upgrade`] : []),
    ];
  if (room > spec.replicas)
    return ['no host could replace a rank with a spare: its ranks need every host that fits it'];
  return spec.recovery.restart === 'never'
    ? []
    : ['no host could replace a rank: it needs all the room that the fleet has for it'];
}

/** Whether two models of one vendor could each hold it, so that a restart of all ranks could go to the other. */
function canChangeModel(fleet: FleetView, job: JobRecord): boolean {
  if (job.spec.template.chips === 0 || job.spec.spares > 0 || job.spec.recovery.restart !== 'job') return false;
  const outer = outerScopeOf(fleet, job);
  const vendors = chipModelsOf(fleet)
    .filter(({ vendor }) => vendor === (job.chipModel?.vendor ?? vendor))
    .filter((chips) => holds(fleet, job, { ...outer, chips }, job.spec.replicas))
    .map(({ vendor }) => vendor);
  return new Set(vendors).size < vendors.length;
}

/** If not, no victims could make room, and the search for them can be saved. */
export function fitsEmptyFleet(fleet: FleetView, job: JobRecord): boolean {
  // Ranks that still run may sit on hosts that take no new pod.
  const { vacant } = gangOf(fleet, job);
  return scopesFor(fleet, job).some((scope) => holds(fleet, job, scope, vacant));
}

function holds(fleet: FleetView, job: JobRecord, scope: Scope, pods: number): boolean {
  let room = 0;
  for (const here of roomsWhenEmpty(fleet, job, scope)) if ((room += here) >= pods) return true;
  return false;
}

/** For each host that could take any of the job's pods, how many, up to one more than it has. */
function* roomsWhenEmpty(fleet: FleetView, job: JobRecord, scope: Scope): Iterable<number> {
  const { spec } = job;
  const request = requestIn(fleet, job, scope);
  for (const host of hostsIn(fleet, scope)) {
    const usage = new Usage();
    while (usage.pods <= spec.replicas) {
      const result = fit(host, usage, request);
      if ('misfit' in result) break;
      usage.add({ chips: result.chips, demand: request.demand }, 1);
    }
    if (usage.pods > 0) yield usage.pods;
  }
}
