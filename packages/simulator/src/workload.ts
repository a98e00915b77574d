// What users and operators do. To add something, add an entry to `WORKLOAD`.
import { applyManifests, clearFaults, deleteResource, injectFault, releaseHost as release } from '@muster/engine';
import {
  type FleetView,
  type HostRecord,
  type JobRecord,
  type PodRecord,
  qualifiedName,
  type QuotaRecord,
} from '@muster/fleet';
import {
  API_VERSION,
  DEFAULT_NAMESPACE,
  type JobManifest,
  jobManifestSchema,
  parse,
  quotaManifestSchema,
} from '@muster/model';
import { type Activity, onAny, randomTemplate, textOf } from './activity.ts';
import { POOL_WORKLOAD } from './pool-workload.ts';
import type { Dice } from './random.ts';
import { CRASH_CODES } from './world/program.ts';
import type { World } from './world/world.ts';

/** Few, so that a name is often used again while the pods of its last job are still ending. */
const JOB_NAMES = 12;
const NAMESPACES = [DEFAULT_NAMESPACE, DEFAULT_NAMESPACE, 'guest'] as const;

export const WORKLOAD: readonly Activity[] = [
  { name: 'submit job', weight: 12, perform: submitJob },
  { name: 'edit job', weight: 1, perform: onAny(({ stored }) => stored.jobs.values(), editJob) },
  { name: 'delete job', weight: 3, perform: onAny(({ stored }) => stored.jobs.values(), deleteJob) },
  { name: 'delete pod', weight: 1.5, perform: onAny(holders, deletePod) },
  { name: 'delete host', weight: 0.7, perform: onAny(({ stored }) => stored.hosts.values(), deleteHost) },
  { name: 'start drill', weight: 1.5, perform: onAny(holders, startDrill) },
  { name: 'end drills', weight: 1.5, perform: onAny(drilledHosts, endDrills) },
  { name: 'release host', weight: 1, perform: onAny(withheldHosts, releaseHost) },
  { name: 'set quota', weight: 1, perform: setQuota },
  { name: 'delete quota', weight: 0.7, perform: onAny(({ stored }) => stored.quotas.values(), deleteQuota) },
  { name: 'reset breaker', weight: 2, perform: ({ coordinator }) => coordinator.resetBreaker() },
  ...POOL_WORKLOAD,
];

function holders({ stored }: World): PodRecord[] {
  return [...stored.pods.values()].filter(({ holding }) => holding);
}

export function drilledHosts({ stored }: World): HostRecord[] {
  return [...stored.hosts.values()].filter(({ chips }) => chips.some(({ drill }) => drill !== null));
}

/** Those that failed so often that Muster keeps them, or a chip of theirs, out until an operator has looked. */
export function withheldHosts({ stored }: World): HostRecord[] {
  return [...stored.hosts.values()].filter(
    ({ quarantine, chips }) =>
      chips.every(({ present }) => present) && (quarantine ?? chips.some(({ latch }) => latch)),
  );
}

export function releaseHost({ coordinator }: World, { id }: HostRecord): boolean {
  // Its next fault may undo this at any time.
  return coordinator.request(
    { summary: `release host ${id}`, subject: `release of ${id}`, holds: () => true },
    release(id, undefined),
  );
}

function randomSpec(dice: Dice): unknown {
  const program = {
    runMs: dice.chance(0.5) ? null : dice.spread(100, 40_000),
    bugChance: dice.pick([0, 0, 0, 0.3, 1]),
    crashesAtStart: dice.chance(0.04),
    needsPeers: dice.chance(0.6),
    missesFinishedPeers: dice.chance(0.25),
  };
  return {
    replicas: dice.pick([1, 1, 2, 2, 3, 4]),
    priority: dice.pick([0, 0, 5]),
    spares: dice.pick([0, 0, 0, 1, 1, 2]),
    completion: dice.pick(['all', 'all', 'leader']),
    template: randomTemplate(dice, program, dice.chance(0.3)),
    topology: dice.chance(0.2) ? { domain: 'rack', required: dice.chance(0.7) } : undefined,
    // Long enough for any program here, unless a fault gets in the way.
    readyTimeoutSeconds: dice.pick([6, 1800]),
    recovery: {
      restart: dice.pick(['job', 'job', 'job', 'pod', 'pod', 'never']),
      widen: dice.chance(0.7),
      mode: dice.pick(['grace', 'force']),
      graceSeconds: dice.pick([0, 2, 5, 30]),
      retries: dice.pick([0, 1, 3]),
      // A bug strikes sooner than this, or its job would never end.
      resetAfterSeconds: dice.pick([0, 25, 1800]),
      failOn: dice.chance(0.25) ? [dice.pick(CRASH_CODES)] : [],
      onDisconnect: dice.pick(['keep', 'stop']),
    },
  };
}

function submitJob(world: World): boolean {
  const number = world.dice.between(1, JOB_NAMES);
  const metadata = { namespace: NAMESPACES[number % NAMESPACES.length] ?? DEFAULT_NAMESPACE, name: `job-${number}` };
  if (world.stored.jobsByName.has(qualifiedName(metadata))) return false;
  return apply(world, manifestOf(metadata, world.fit(randomSpec(world.dice))));
}

function editJob(world: World, { namespace, name, spec }: JobRecord): boolean {
  const { dice } = world;
  const retries = Math.max(spec.recovery.retries, dice.between(0, 3));
  const recovery = {
    ...spec.recovery,
    mode: dice.pick(['grace', 'force']),
    graceSeconds: dice.pick([0, 2, 30]),
    retries,
  };
  return apply(
    world,
    manifestOf(
      { namespace, name },
      { ...spec, priority: dice.between(0, 9), spares: spec.template.slice ? 0 : dice.between(0, 2), recovery },
    ),
  );
}

function manifestOf(metadata: { namespace: string; name: string }, spec: unknown): JobManifest {
  return parse(jobManifestSchema, { apiVersion: API_VERSION, kind: 'Job', metadata, spec });
}

function apply({ coordinator }: World, manifest: JobManifest): boolean {
  const key = qualifiedName(manifest.metadata);
  const spec = JSON.stringify(manifest.spec);
  return coordinator.request(
    {
      summary: `apply job ${key} ${spec}`,
      subject: `job ${key}`,
      holds: (fleet) => textOf(fleet.jobsByName.get(key)[0]?.spec) === spec,
    },
    applyManifests([manifest]),
  );
}

export function deleteJob({ coordinator }: World, { namespace, name }: JobRecord): boolean {
  const key = qualifiedName({ namespace, name });
  return coordinator.request(
    { summary: `delete job ${key}`, subject: `job ${key}`, holds: (fleet) => !fleet.jobsByName.has(key) },
    deleteResource({ kind: 'Job', namespace, name }),
  );
}

function setQuota({ coordinator, dice }: World): boolean {
  const name = dice.pick(NAMESPACES);
  const spec = { chips: dice.pick([0, 2, 4, 8, 16]), borrow: dice.pick([0, 2, undefined]) };
  const manifest = parse(quotaManifestSchema, { apiVersion: API_VERSION, kind: 'Quota', metadata: { name }, spec });
  return coordinator.request(
    {
      summary: `apply quota ${name} ${textOf(manifest.spec)}`,
      subject: `quota ${name}`,
      holds: (fleet) => textOf(fleet.quotas.get(name)?.spec) === textOf(manifest.spec),
    },
    applyManifests([manifest]),
  );
}

export function deleteQuota({ coordinator }: World, { id }: QuotaRecord): boolean {
  return coordinator.request(
    { summary: `delete quota ${id}`, subject: `quota ${id}`, holds: (fleet) => !fleet.quotas.get(id) },
    deleteResource({ kind: 'Quota', name: id }),
  );
}

export function deletePod({ coordinator }: World, { id, namespace, name, createdAt }: PodRecord): boolean {
  return coordinator.request(
    {
      summary: `delete pod ${name}`,
      subject: `pod ${id}`,
      holds(fleet) {
        // A record made later is that of a stray, found again after its host was removed.
        const pod = fleet.pods.get(id);
        return pod?.createdAt !== createdAt || pod.doomed !== null || pod.stop !== null;
      },
    },
    deleteResource({ kind: 'Pod', namespace, name }),
  );
}

function deleteHost({ coordinator }: World, { id, uid }: HostRecord): boolean {
  return coordinator.request(
    { summary: `delete host ${id}`, subject: `host ${id}`, holds: (fleet) => fleet.hosts.get(id)?.uid !== uid },
    deleteResource({ kind: 'Host', name: id }),
  );
}

/** A worker goes with its slice, which no user need have asked for, and a late create may bring another of its name. */
function wentWithSlice(fleet: FleetView, host: HostRecord | undefined): boolean {
  return host?.slice !== undefined && fleet.hosts.get(host.id)?.uid !== host.uid;
}

function startDrill({ coordinator, stored }: World, { host, chips: [chip = 0] }: PodRecord): boolean {
  const record = stored.hosts.get(host);
  const code = '80E01801';
  return coordinator.request(
    {
      summary: `drill on chip ${chip} of ${host}`,
      subject: `host ${host}`,
      holds: (fleet) =>
        wentWithSlice(fleet, record) || fleet.hosts.get(host)?.chips.find(({ id }) => id === chip)?.drill === code,
    },
    injectFault(host, { chip, code }),
  );
}

export function endDrills({ coordinator }: World, host: HostRecord): boolean {
  const { id } = host;
  return coordinator.request(
    {
      summary: `end the drills of ${id}`,
      subject: `host ${id}`,
      holds: (fleet) =>
        wentWithSlice(fleet, host) || (fleet.hosts.get(id)?.chips.every(({ drill }) => drill === null) ?? false),
    },
    clearFaults(id, undefined),
  );
}
