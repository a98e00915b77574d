// What users do with pools and claims.
import { applyManifests, evictPod, releasePods, renewClaim } from '@muster/api';
import type { Command } from '@muster/engine';
import {
  claimedNames,
  type ClaimRecord,
  datesOf,
  type FleetView,
  isCurrent,
  isEarlyPod,
  type PodRecord,
  type PoolRecord,
} from '@muster/fleet';
import type { Capacity } from '@muster/model';
import { type Activity, onAny, randomTemplate, rowsOf } from './activity.ts';
import type { Dice } from './random.ts';
import { applySpec, defaultKeyOf, deleteNamed, manifestOf } from './requests.ts';
import { commandOf, programOf } from './world/program.ts';
import type { World } from './world/world.ts';

/** Few, so that names are used again, and claims outlive their pool and meet its namesake. */
const POOL_NAMES = 2;
const CLAIM_NAMES = 3;
/** Only claims with this in their name are given a time to expire. */
const EXPIRING = 'expiring';
const LONGEST_TTL_MS = 60_000;

const pools = rowsOf('pools');
const poolPods = rowsOf('pods', (pod) => pod.owner.kind !== 'Job' && isCurrent(pod));
const claims = rowsOf('claims');
const filledClaims = rowsOf('claims', (claim) => claimedNames(claim).length > 0);

export const POOL_WORKLOAD: readonly Activity[] = [
  { name: 'create pool', weight: 6, perform: createPool },
  { name: 'edit template', weight: 1.5, perform: onAny(pools, editTemplate) },
  { name: 'edit capacity', weight: 1.5, perform: onAny(pools, editCapacity) },
  { name: 'delete pool', weight: 0.6, perform: onAny(pools, deletePool) },
  { name: 'evict pod', weight: 1.5, perform: onAny(poolPods, evict) },
  { name: 'create claim', weight: 8, perform: createClaim },
  { name: 'resize claim', weight: 2, perform: onAny(claims, resizeClaim) },
  { name: 'move claim', weight: 0.7, perform: onAny(claims, moveClaim) },
  { name: 'release pods', weight: 3, perform: onAny(filledClaims, releaseSome) },
  { name: 'renew claim', weight: 1, perform: onAny(rowsOf('claims', expires), renew) },
  { name: 'delete claim', weight: 3, perform: onAny(claims, deleteClaim) },
];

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
  if (stored.poolsByName.has(defaultKeyOf(name))) return false;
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

/** A claim that was renewed by a fast clock keeps that end. */
export function isFarOff({ clock }: World, { spec }: ClaimRecord): boolean {
  return Date.parse(spec.expireTime ?? '') > clock.now() + LONGEST_TTL_MS;
}

/** A pool whose program ends by itself is refilled for ever, so it cannot settle until someone corrects it. */
export function mendProgram(world: World, { name, spec }: PoolRecord): void {
  const program = programOf(spec.template);
  if (program.runMs === null && program.bugChance === 0 && !program.crashesAtStart) return;
  const command = commandOf({ ...program, runMs: null, bugChance: 0, crashesAtStart: false });
  applyPool(world, name, { ...spec, template: { ...spec.template, command } });
}

function applyPool(world: World, name: string, spec: unknown): boolean {
  return applySpec(world, { kind: 'Pool', name }, spec, (fleet) => fleet.poolsByName.get(defaultKeyOf(name))[0]);
}

export function deletePool(world: World, { namespace, name }: PoolRecord): boolean {
  return deleteNamed(world, { kind: 'Pool', namespace, name }, (fleet) => !fleet.poolsByName.has(defaultKeyOf(name)));
}

function evict({ coordinator }: World, { id, namespace, name }: PodRecord): boolean {
  return coordinator.request(evictPod({ kind: 'Pod', namespace, name }), {
    summary: `evict pod ${name}`,
    subject: `eviction of ${id}`,
    holds(fleet) {
      const pod = fleet.pods.get(id);
      return !pod || !isCurrent(pod) || (isEarlyPod(pod) && pod.evicted !== undefined);
    },
  });
}

function expires({ name }: { name: string }): boolean {
  return name.startsWith(EXPIRING);
}

function createClaim(world: World): boolean {
  const { clock, dice, stored } = world;
  const name = `${dice.pick(['claim', EXPIRING])}-${dice.between(1, CLAIM_NAMES)}`;
  if (stored.claimsByName.has(defaultKeyOf(name))) return false;
  const pool = (dice.chance(0.8) && dice.pick(pools(world))?.name) || randomPoolName(dice);
  const takesNoEnv = pools(world).some((each) => each.name === pool && !each.spec.template.preload);
  return applyClaim(world, name, {
    pool,
    replicas: dice.pick([0, 1, 1, 1, 2, 2, 3]),
    // Tells a process which of the claims of this name it was handed to.
    env: takesNoEnv ? {} : { CLAIMED_AT: String(clock.now()) },
    expireTime: expires({ name }) ? new Date(clock.now() + dice.spread(500, LONGEST_TTL_MS)).toISOString() : undefined,
  });
}

function resizeClaim(world: World, { name, spec }: ClaimRecord): boolean {
  return applyClaim(world, name, { ...spec, replicas: Math.max(spec.replicas + world.dice.pick([-1, 1, 1, 2]), 0) });
}

function moveClaim(world: World, { name, spec }: ClaimRecord): boolean {
  return applyClaim(world, name, { ...spec, pool: spec.pool === '' ? randomPoolName(world.dice) : '' });
}

function applyClaim(world: World, name: string, spec: Partial<ClaimRecord['spec']>): boolean {
  const command = applyManifests([manifestOf('Claim', { name }, spec)]);
  const shows: ClaimTest = (stored) => stored.pool === spec.pool && stored.replicas === spec.replicas;
  return editClaim(world, name, command, `apply claim ${name} ${JSON.stringify(spec)}`, shows);
}

function releaseSome(world: World, claim: ClaimRecord): boolean {
  const { namespace, name } = claim;
  const pods = claimedNames(claim).filter(() => world.dice.chance(0.6));
  if (pods.length === 0) return false;
  const command = releasePods({ kind: 'Claim', namespace, name }, pods);
  const shows: ClaimTest = ({ release }) => pods.every((pod) => release.includes(pod));
  return editClaim(world, name, command, `release ${pods.join(', ')} of ${name}`, shows);
}

function renew(world: World, { namespace, name }: ClaimRecord): boolean {
  const ttlMs = world.dice.spread(500, LONGEST_TTL_MS);
  let earliest = Infinity;
  const command: Command<unknown> = (state) => {
    earliest = Math.floor(datesOf(state).latest + ttlMs);
    return renewClaim({ kind: 'Claim', namespace, name }, ttlMs)(state);
  };
  const shows: ClaimTest = ({ expireTime = '' }) => Date.parse(expireTime) >= earliest;
  return editClaim(world, name, command, `renew ${name} for ${ttlMs} ms`, shows);
}

type ClaimTest = (spec: ClaimRecord['spec']) => boolean;

function editClaim(world: World, name: string, command: Command<unknown>, summary: string, shows: ClaimTest): boolean {
  const holds = (fleet: FleetView): boolean => {
    // That it did not expire early is checked with the claims.
    const [claim] = fleet.claimsByName.get(defaultKeyOf(name));
    return claim ? shows(claim.spec) : expires({ name });
  };
  return world.coordinator.request(command, { summary, subject: `claim ${name}`, holds });
}

export function deleteClaim(world: World, { namespace, name }: ClaimRecord): boolean {
  return deleteNamed(world, { kind: 'Claim', namespace, name }, (fleet) =>
    fleet.claimsByName.get(defaultKeyOf(name)).every(({ terminating }) => terminating),
  );
}
