import type { Activity } from './activity.ts';
import type { Checker } from './checkers/checker.ts';
import { CHECKERS } from './checkers/index.ts';
import { whyNotEmpty, whyUnsettled } from './convergence.ts';
import { type Fault, FAULTS } from './faults.ts';
import { deleteClaim, deletePool, farOffClaims, mendProgram, userPools } from './pool-workload.ts';
import { randomWorld } from './random-world.ts';
import type { Dice } from './random.ts';
import { CALM, type Intensity, ROUGH, STORM } from './turmoil.ts';
import {
  deleteJob,
  deletePod,
  deleteQuota,
  drilledHosts,
  endDrills,
  releaseHost,
  withheldHosts,
  WORKLOAD,
} from './workload.ts';
import type { Tampering } from './world/tampering.ts';
import { World } from './world/world.ts';

/** One kind of world, with what happens in it and what must hold there. */
export interface Realm {
  readonly name: string;
  build(dice: Dice, tampering: Tampering): World;
  readonly workload: readonly Activity[];
  readonly faults: readonly Fault[];
  readonly checkers: readonly Checker[];
  /** Each seed picks one. */
  readonly intensities: readonly [Intensity, ...Intensity[]];
  /** Does what Muster leaves to an operator on purpose. Called once a second until the healed world has settled. */
  readonly tidyUp: (world: World) => void;
  readonly whyUnsettled: (world: World) => string | null;
  readonly deleteEverything: (world: World) => void;
  readonly whyNotEmpty: (world: World) => string | null;
}

/** A fixed fleet whose agents run the pods. */
export const HOSTS: Realm = {
  name: 'hosts',
  build: (dice, tampering) => new World(dice, randomWorld(dice, { withGpus: true }), tampering),
  workload: WORKLOAD,
  faults: FAULTS,
  checkers: CHECKERS,
  intensities: [CALM, ROUGH, STORM, STORM],
  tidyUp(world) {
    for (const host of drilledHosts(world)) endDrills(world, host);
    for (const host of withheldHosts(world)) releaseHost(world, host);
    for (const quota of world.stored.quotas.values()) deleteQuota(world, quota);
    for (const pool of userPools(world)) mendProgram(world, pool);
    for (const claim of farOffClaims(world)) deleteClaim(world, claim);
    for (const pod of world.stored.pods.values()) if (pod.stray && !pod.stop) deletePod(world, pod);
  },
  whyUnsettled,
  deleteEverything(world) {
    for (const job of world.stored.jobs.values()) deleteJob(world, job);
    for (const claim of world.stored.claims.values()) deleteClaim(world, claim);
    for (const pool of userPools(world)) deletePool(world, pool);
  },
  whyNotEmpty,
};
