// What users and operators do. To add something, add an entry to `WORKLOAD`.
import { clearFaults, confirmSharedCauses, deleteResource, injectFault, releaseHost as release } from '@muster/api';
import {
  type FleetView,
  type HostRecord,
  type JobRecord,
  type PodRecord,
  qualifiedName,
  type Rights,
  type QuotaRecord,
} from '@muster/fleet';
import { DEFAULT_NAMESPACE } from '@muster/model';
import { type Activity, onAny, randomJobSpec, rowsOf } from './activity.ts';
import { DRAIN_WORKLOAD } from './operations/drains.ts';
import { SET_WORKLOAD } from './operations/instance-sets.ts';
import { REPAIR_WORKLOAD } from './operations/repairs.ts';
import { POOL_WORKLOAD } from './pool-workload.ts';
import { applySpec, deleteNamed } from './requests.ts';
import type { World } from './world/world.ts';

/** Few, so that a name is often used again while the pods of its last job are still ending. */
const JOB_NAMES = 12;
const NAMESPACES = [DEFAULT_NAMESPACE, DEFAULT_NAMESPACE, 'guest'] as const;

const holders = rowsOf('pods', ({ holding }) => holding);
export const drilledHosts = rowsOf('hosts', ({ chips }) => chips.some(({ drill }) => drill !== null));
/** Those that failed so often that Muster keeps them, or a chip of theirs, out until an operator has looked. */
export const withheldHosts = rowsOf(
  'hosts',
  ({ quarantine, chips }) =>
    chips.every(({ present }) => present) && Boolean(quarantine ?? chips.some(({ latch }) => latch)),
);

export const WORKLOAD: readonly Activity[] = [
  { name: 'submit job', weight: 12, perform: submitJob },
  { name: 'edit job', weight: 1, perform: onAny(rowsOf('jobs'), editJob) },
  { name: 'delete job', weight: 3, perform: onAny(rowsOf('jobs'), deleteJob) },
  { name: 'delete pod', weight: 1.5, perform: onAny(holders, deletePod) },
  { name: 'delete host', weight: 0.7, perform: onAny(rowsOf('hosts'), deleteHost) },
  { name: 'start drill', weight: 1.5, perform: onAny(holders, startDrill) },
  { name: 'end drills', weight: 1.5, perform: onAny(drilledHosts, endDrills) },
  { name: 'release host', weight: 1, perform: onAny(withheldHosts, releaseHost) },
  { name: 'set quota', weight: 1, perform: setQuota },
  { name: 'delete quota', weight: 0.7, perform: onAny(rowsOf('quotas'), deleteQuota) },
  { name: 'reset breaker', weight: 2, perform: ({ coordinator }) => coordinator.resetBreaker() },
  { name: 'confirm shared causes', weight: 2, perform: confirmCauses },
  ...POOL_WORKLOAD,
  ...DRAIN_WORKLOAD,
  ...REPAIR_WORKLOAD,
  ...SET_WORKLOAD,
];

export function releaseHost({ coordinator }: World, { id }: HostRecord): boolean {
  // Its next fault may undo this at any time.
  return coordinator.request(release(id, undefined), { summary: `release host ${id}`, subject: `release of ${id}` });
}

function confirmCauses({ coordinator, stored }: World): boolean {
  const request = { summary: 'confirm the shared causes', subject: 'shared causes' };
  return stored.hostsByCondemnation.has('Withheld') && coordinator.request(confirmSharedCauses(), request);
}

function submitJob(world: World): boolean {
  const number = world.dice.between(1, JOB_NAMES);
  const metadata = { namespace: NAMESPACES[number % NAMESPACES.length] ?? DEFAULT_NAMESPACE, name: `job-${number}` };
  if (world.stored.jobsByName.has(qualifiedName(metadata))) return false;
  return applyJob(world, metadata, world.fit(randomJobSpec(world.dice)));
}

function editJob(world: World, { namespace, name, spec, foreign }: JobRecord): boolean {
  if (foreign) return false;
  const { dice } = world;
  const retries = Math.max(spec.recovery.retries, dice.between(0, 3));
  const recovery = {
    ...spec.recovery,
    mode: dice.pick(['grace', 'force']),
    graceSeconds: dice.pick([0, 2, 30]),
    retries,
  };
  const spares = spec.template.slice ? 0 : dice.between(0, 2);
  const priority = dice.between(0, 9);
  // An admin sets the even ones, and an operator with a limit the odd.
  const editor = priority % 2 === 0 ? {} : { maxPriority: priority % 3 };
  return applyJob(world, { namespace, name }, { ...spec, priority, spares, recovery }, editor);
}

export function applyJob(
  world: World,
  { namespace, name }: Pick<JobRecord, 'namespace' | 'name'>,
  spec: unknown,
  submitter?: Rights,
): boolean {
  const key = qualifiedName({ namespace, name });
  return applySpec(world, { kind: 'Job', namespace, name }, spec, (fleet) => fleet.jobsByName.get(key)[0], submitter);
}

export function deleteJob(world: World, { id, namespace, name }: JobRecord): boolean {
  return deleteNamed(world, { kind: 'Job', namespace, name }, (fleet) => !fleet.jobs.get(id));
}

function setQuota(world: World): boolean {
  const name = world.dice.pick(NAMESPACES);
  const spec = { chips: world.dice.pick([0, 2, 4, 8, 16]), borrow: world.dice.pick([0, 2, undefined]) };
  return applySpec(world, { kind: 'Quota', name }, spec, (fleet) => fleet.quotas.get(name));
}

export function deleteQuota(world: World, { id }: QuotaRecord): boolean {
  return deleteNamed(world, { kind: 'Quota', name: id }, (fleet) => !fleet.quotas.get(id));
}

export function deletePod({ coordinator }: World, { id, namespace, name, createdAt }: PodRecord): boolean {
  return coordinator.request(deleteResource({ kind: 'Pod', namespace, name }), {
    summary: `delete pod ${name}`,
    subject: `pod ${id}`,
    holds(fleet) {
      // A record made later is that of an unknown pod, found again after its host was removed.
      const pod = fleet.pods.get(id);
      return pod?.createdAt !== createdAt || pod.mustReplace !== null || pod.stop !== null;
    },
  });
}

function deleteHost(world: World, { id, uid }: HostRecord): boolean {
  return deleteNamed(world, { kind: 'Host', name: id }, (fleet) => fleet.hosts.get(id)?.uid !== uid);
}

/** A worker goes with its slice, which no user need have asked for, and a late create may bring another of its name. */
function wentWithSlice(fleet: FleetView, host: HostRecord | undefined): boolean {
  return host?.slice !== undefined && fleet.hosts.get(host.id)?.uid !== host.uid;
}

function startDrill({ coordinator, stored }: World, { host, chips: [chip = 0] }: PodRecord): boolean {
  const record = stored.hosts.get(host);
  const code = '80E01801';
  return coordinator.request(injectFault(host, { chip, code }), {
    summary: `drill on chip ${chip} of ${host}`,
    subject: `host ${host}`,
    holds: (fleet) =>
      wentWithSlice(fleet, record) || fleet.hosts.get(host)?.chips.find(({ id }) => id === chip)?.drill === code,
  });
}

export function endDrills({ coordinator }: World, host: HostRecord): boolean {
  const { id } = host;
  return coordinator.request(clearFaults(id, undefined), {
    summary: `end the drills of ${id}`,
    subject: `host ${id}`,
    holds: (fleet) =>
      wentWithSlice(fleet, host) || (fleet.hosts.get(id)?.chips.every(({ drill }) => drill === null) ?? false),
  });
}
