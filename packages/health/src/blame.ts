// A host can be bad in ways that no probe sees. It shows as different programs crashing there and nowhere else.
import { createHash } from 'node:crypto';
import {
  type FleetView,
  historyOf,
  type HostRecord,
  type IncidentRecord,
  type JobRecord,
  type Plan,
  type PodRecord,
  put,
  type Strike,
  type World,
} from '@muster/fleet';
import { HOST_NAME_LABEL } from '@muster/model';

/** Someone who submits one broken program under five names has not shown a bad host. */
function programOf({ namespace, spec }: JobRecord): string {
  return createHash('sha256')
    .update(JSON.stringify([namespace, spec.template.command]))
    .digest('hex')
    .slice(0, 16);
}

/** The program ended on purpose, which no host makes it do. */
function isExplained({ finalExit, faults }: IncidentRecord): boolean {
  return finalExit !== undefined || faults[0]?.reason === 'LeftEarly';
}

/** For a crash that no hardware fault explains. One that also happens elsewhere is taken back from every host. */
export function blameHost({ fleet, now }: World, job: JobRecord, crash: IncidentRecord): Plan {
  if (job.phase === 'Succeeded' || isExplained(crash)) return [];
  const program = programOf(job);
  const crashedOn = historyOf(fleet, job.id).flatMap((incident) =>
    incident.external || isExplained(incident) ? [] : (incident.faults[0]?.host ?? []),
  );
  const suspects = new Set([...crashedOn, ...fleet.hostsByCrashedProgram.get(program).map(({ id }) => id)]);
  const guilty = suspects.size === 1 && !(HOST_NAME_LABEL in job.spec.template.hostSelector);
  // Every namespace can read a host.
  const strike = { at: now, program, reason: `a job's ${crash.faults[0]?.message}` };
  return editStrikes(fleet, suspects, ({ strikes }) => [
    ...strikes.filter((other) => other.program !== program),
    ...(guilty ? [strike] : []),
  ]);
}

/** A job that ran to its end speaks for its hosts. */
export function acquitHosts(fleet: FleetView, pods: readonly PodRecord[]): Plan {
  const hosts = new Set(pods.map(({ host }) => host));
  return editStrikes(fleet, hosts, ({ strikes }) => strikes.filter(({ program }) => program === null));
}

function editStrikes(fleet: FleetView, names: Set<string>, edit: (host: HostRecord) => Strike[]): Plan {
  return [...names].flatMap((name) => {
    const host = fleet.hosts.get(name);
    const strikes = host ? edit(host) : [];
    const same = strikes.length === host?.strikes.length && strikes.every((strike) => host.strikes.includes(strike));
    return host && !same ? [put('hosts', { ...host, strikes })] : [];
  });
}
