import { breakerOf, type ControlPlane } from '@muster/api';
import { FLEET, type FleetView, incidentView, isOffered, isSchedulable, oldAgentsOf } from '@muster/fleet';
import { DAY_MS, type FleetProblem, type FleetStatus, WHOLE_CHIP } from '@muster/model';
import { type Caller, reaches } from '../access/caller.ts';
import { mayRead } from '../access/visibility.ts';
import { doubtsOf } from './doubts.ts';
import { problemsOf } from './problems.ts';

const PROBLEMS_LISTED = 200;
const INCIDENTS_LISTED = 10;

/** Only what is in the namespaces that the caller reaches is named or counted, apart from hosts and their chips. */
export function statusOf(plane: ControlPlane, caller: Caller, now: number): FleetStatus {
  const { fleet, revision, automation, commitError } = plane.engine;
  const breaker = breakerOf(plane);
  const ofFleet = (message: string): FleetProblem => ({ ...FLEET, message, needsPerson: true });
  const oldAgents = oldAgentsOf(fleet);
  const problems = [
    ...doubtsOf(fleet),
    ...(commitError === null ? [] : [ofFleet(commitError)]),
    ...(breaker.open
      ? [
          ofFleet(
            `the breaker is open, so these hosts' work stays in place until the cause clears or muster breaker reset: ${breaker.reason}`,
          ),
        ]
      : []),
    ...problemsOf(fleet, now).filter((problem) => mayRead(caller, fleet, problem)),
    ...(oldAgents ? [{ ...ofFleet(`has ${oldAgents}; see muster host upgrade`), needsPerson: false }] : []),
  ].sort((a, b) => Number(b.needsPerson) - Number(a.needsPerson));

  const jobs = { Pending: 0, Running: 0, Recovering: 0, Succeeded: 0, Failed: 0 };
  for (const { phase, namespace } of fleet.jobs.values()) if (reaches(caller, namespace)) jobs[phase]++;
  return {
    revision,
    automation,
    breaker,
    ...countHardware(fleet),
    jobs,
    problemCount: problems.length,
    needingPerson: problems.filter(({ needsPerson }) => needsPerson).length,
    problems: problems.slice(0, PROBLEMS_LISTED),
    incidents: [...fleet.incidents.values()]
      .filter(({ openedAt, namespace }) => now - openedAt < DAY_MS && reaches(caller, namespace))
      .sort((a, b) => b.openedAt - a.openedAt)
      .slice(0, INCIDENTS_LISTED)
      .map(incidentView),
  };
}

function countHardware(fleet: FleetView): Pick<FleetStatus, 'hosts' | 'chips'> {
  const hosts = { Ready: 0, Suspect: 0, Lost: 0 };
  const health = { Healthy: 0, SubHealthy: 0, Degraded: 0, Unhealthy: 0 };
  let [total, simulated, allocated, free] = [0, 0, 0, 0];
  for (const host of fleet.hosts.values()) {
    hosts[host.state]++;
    const [usage, schedulable] = [fleet.capacity.usage(host.id), isSchedulable(host)];
    for (const chip of host.chips) {
      const share = Math.min(usage.chipShare(chip.id), WHOLE_CHIP);
      total++;
      health[chip.health]++;
      simulated += Number(chip.simulated);
      allocated += share;
      if (schedulable && isOffered(chip)) free += WHOLE_CHIP - share;
    }
  }
  return { hosts, chips: { total, simulated, health, allocated: allocated / WHOLE_CHIP, free: free / WHOLE_CHIP } };
}
