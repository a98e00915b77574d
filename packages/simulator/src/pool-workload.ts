// What users do with pools and claims.
import { applyManifests, type Command, deleteResource, evictPod, releasePods, renewClaim } from '@muster/engine';
import { type ClaimRecord, heldBy, isCurrent, type PodRecord, type PoolRecord, qualifiedName } from '@muster/fleet';
import {
  API_VERSION,
  type Capacity,
  claimManifestSchema,
  DEFAULT_NAMESPACE,
  parse,
  poolManifestSchema,
} from '@muster/model';
import { type Activity, onAny, randomTemplate, textOf } from './activity.ts';
import type { Dice } from './random.ts';
import { commandOf, programOf } from './world/program.ts';
import type { World } from './world/world.ts';

/** Few, so that names are used again, and claims outlive their pool and meet its namesake. */
const POOL_NAMES = 2;
const CLAIM_NAMES = 3;
/** Only claims with this in their name are given a time to expire. */
const EXPIRING = 'expiring';
const LONGEST_TTL_MS = 60_000;

export const POOL_WORKLOAD: readonly Activity[] = [
  { name: 'create pool', weight: 6, perform: createPool },
  { name: 'edit template', weight: 1.5, perform: onAny(userPools, editTemplate) },
  { name: 'edit capacity', weight: 1.5, perform: onAny(userPools, editCapacity) },
  { name: 'delete pool', weight: 0.6, perform: onAny(userPools, deletePool) },
  { name: 'evict pod', weight: 1.5, perform: onAny(poolPods, evict) },
  { name: 'create claim', weight: 8, perform: createClaim },
  { name: 'resize claim', weight: 2, perform: onAny(claims, resizeClaim) },
  { name: 'move claim', weight: 0.7, perform: onAny(claims, moveClaim) },
  {
    name: 'release pods',
    weight: 3,
    perform: onAny((world) => claims(world).filter((claim) => heldBy(claim).length > 0), releaseSome),
  },
  { name: 'renew claim', weight: 1, perform: onAny((world) => claims(world).filter(expires), renew) },
  { name: 'delete claim', weight: 3, perform: onAny(claims, deleteClaim) },
];

export function userPools({ stored }: World): PoolRecord[] {
  return [...stored.pools.values()].filter(({ jobId }) => jobId === null);
}

function claims({ stored }: World): ClaimRecord[] {
  return [...stored.claims.values()];
}

function poolPods({ stored }: World): PodRecord[] {
  return [...stored.pods.values()].filter((pod) => pod.owner.kind !== 'Job' && isCurrent(pod));
}

function keyOf(name: string): string {
  return qualifiedName({ namespace: DEFAULT_NAMESPACE, name });
}

function randomPoolName(dice: Dice): string {
  return `pool-${dice.between(1, POOL_NAMES)}`;
}

function randomCapacity(dice: Dice): Capacity {
  const bufferMin = dice.pick([0, 1, 1, 2]);
  const bufferMax = bufferMin + dice.pick([0, 0, 1, 3]);
  return { bufferMin, bufferMax, poolMin: dice.pick([0, 0, 1, 4]), poolMax: dice.pick([0, 2, 3, 5, 5, 8, 8]) };
}

function randomPods(dice: Dice): object {
  const recycle = dice.pick(['Delete', 'Restart', 'Noop']);
  const program = {
    runMs: dice.chance(0.85) ? null : dice.spread(100, 40_000),
    bugChance: dice.pick([0, 0, 0, 0.3]),
    crashesAtStart: dice.chance(0.15),
    needsPeers: false,
  };
  return { recycle, template: randomTemplate(dice, program, recycle !== 'Noop' && dice.chance(0.5)) };
}

function createPool(world: World): boolean {
  const { dice, stored } = world;
  const name = randomPoolName(dice);
  if (stored.poolsByName.has(keyOf(name))) return false;
  const pace = (): unknown => ({ maxUnavailable: dice.pick([0, 2, '25%', '100%']) });
  return applyPool(world, name, {
    ...world.fit(randomPods(dice)),
    capacity: randomCapacity(dice),
    restart: { retryIntervalSeconds: dice.pick([0.5, 5]), maxRetries: dice.pick([1, 3]) },
    scaleStrategy: pace(),
    updateStrategy: pace(),
    graceSeconds: dice.pick([0, 2, 30]),
  });
}

function editTemplate(world: World, { name, spec }: PoolRecord): boolean {
  return applyPool(world, name, { ...spec, ...world.fit(randomPods(world.dice)) });
}

function editCapacity(world: World, { name, spec }: PoolRecord): boolean {
  return applyPool(world, name, { ...spec, capacity: randomCapacity(world.dice) });
}

/** A clock that was set back has put off their end by as much. */
export function farOffClaims(world: World): ClaimRecord[] {
  return claims(world).filter(
    ({ spec }) => Date.parse(spec.expireTime ?? '') > world.coordinator.now() + LONGEST_TTL_MS,
  );
}

/** A pool whose program ends by itself is refilled for ever, so it cannot settle until someone corrects it. */
export function mendProgram(world: World, { name, spec }: PoolRecord): void {
  const program = programOf(spec.template);
  if (program.runMs === null && program.bugChance === 0 && !program.crashesAtStart) return;
  const command = commandOf({ ...program, runMs: null, bugChance: 0, crashesAtStart: false });
  applyPool(world, name, { ...spec, template: { ...spec.template, command } });
}

function applyPool({ coordinator }: World, name: string, spec: unknown): boolean {
  const manifest = parse(poolManifestSchema, { apiVersion: API_VERSION, kind: 'Pool', metadata: { name }, spec });
  const text = JSON.stringify(manifest.spec);
  return coordinator.request(
    {
      summary: `apply pool ${name} ${text}`,
      subject: `pool ${name}`,
      holds: (fleet) => textOf(fleet.poolsByName.get(keyOf(name))[0]?.spec) === text,
    },
    applyManifests([manifest]),
  );
}

export function deletePool({ coordinator }: World, { namespace, name }: PoolRecord): boolean {
  return coordinator.request(
    { summary: `delete pool ${name}`, subject: `pool ${name}`, holds: (fleet) => !fleet.poolsByName.has(keyOf(name)) },
    deleteResource({ kind: 'Pool', namespace, name }),
  );
}

function evict({ coordinator }: World, { id, namespace, name }: PodRecord): boolean {
  return coordinator.request(
    {
      summary: `evict pod ${name}`,
      subject: `eviction of ${id}`,
      holds(fleet) {
        const pod = fleet.pods.get(id);
        return !pod || !isCurrent(pod) || pod.evicted !== null;
      },
    },
    evictPod({ kind: 'Pod', namespace, name }),
  );
}

function expires({ name }: { name: string }): boolean {
  return name.startsWith(EXPIRING);
}

function createClaim(world: World): boolean {
  const { clock, coordinator, dice, stored } = world;
  const name = `${dice.pick(['claim', EXPIRING])}-${dice.between(1, CLAIM_NAMES)}`;
  if (stored.claimsByName.has(keyOf(name))) return false;
  const pool = (dice.chance(0.8) && dice.pick(userPools(world))?.name) || randomPoolName(dice);
  const takesNoEnv = userPools(world).some((each) => each.name === pool && !each.spec.template.preload);
  return applyClaim(world, name, {
    pool,
    replicas: dice.pick([0, 1, 1, 1, 2, 2, 3]),
    // Tells a process which of the claims of this name it was handed to.
    env: takesNoEnv ? {} : { CLAIMED_AT: String(clock.now()) },
    expireTime: expires({ name })
      ? new Date(coordinator.now() + dice.spread(500, LONGEST_TTL_MS)).toISOString()
      : undefined,
  });
}

function resizeClaim(world: World, { name, spec }: ClaimRecord): boolean {
  return applyClaim(world, name, { ...spec, replicas: Math.max(spec.replicas + world.dice.pick([-1, 1, 1, 2]), 0) });
}

function moveClaim(world: World, { name, spec }: ClaimRecord): boolean {
  return applyClaim(world, name, { ...spec, pool: spec.pool === '' ? randomPoolName(world.dice) : '' });
}

function applyClaim(world: World, name: string, spec: unknown): boolean {
  const manifest = parse(claimManifestSchema, { apiVersion: API_VERSION, kind: 'Claim', metadata: { name }, spec });
  const { pool, replicas } = manifest.spec;
  return editClaim(world, name, applyManifests([manifest]), {
    summary: `apply claim ${name} ${JSON.stringify(manifest.spec)}`,
    shows: (claim) => claim.spec.pool === pool && claim.spec.replicas === replicas,
  });
}

function releaseSome(world: World, claim: ClaimRecord): boolean {
  const { namespace, name } = claim;
  const pods = heldBy(claim).filter(() => world.dice.chance(0.6));
  if (pods.length === 0) return false;
  return editClaim(world, name, releasePods({ kind: 'Claim', namespace, name }, pods), {
    summary: `release ${pods.join(', ')} of ${name}`,
    shows: ({ spec }) => pods.every((pod) => spec.release.includes(pod)),
  });
}

function renew(world: World, { namespace, name }: ClaimRecord): boolean {
  const ttlMs = world.dice.spread(500, LONGEST_TTL_MS);
  const earliest = Math.floor(world.coordinator.now() + ttlMs);
  return editClaim(world, name, renewClaim({ kind: 'Claim', namespace, name }, ttlMs), {
    summary: `renew ${name} for ${ttlMs} ms`,
    shows: ({ spec }) => Date.parse(spec.expireTime ?? '') >= earliest,
  });
}

function editClaim(
  { coordinator }: World,
  name: string,
  command: Command<unknown>,
  { summary, shows }: { summary: string; shows: (claim: ClaimRecord) => boolean },
): boolean {
  return coordinator.request(
    {
      summary,
      subject: `claim ${name}`,
      holds(fleet) {
        // That it did not expire early is checked with the claims.
        const [claim] = fleet.claimsByName.get(keyOf(name));
        return claim ? shows(claim) : expires({ name });
      },
    },
    command,
  );
}

export function deleteClaim({ coordinator }: World, { namespace, name }: ClaimRecord): boolean {
  return coordinator.request(
    {
      summary: `delete claim ${name}`,
      subject: `claim ${name}`,
      holds: (fleet) => fleet.claimsByName.get(keyOf(name)).every(({ terminating }) => terminating),
    },
    deleteResource({ kind: 'Claim', namespace, name }),
  );
}
