import type { Activity } from './activity.ts';
import type { Checker } from './checkers/checker.ts';
import { CHECKERS } from './checkers/index.ts';
import { whyNotEmpty, whyUnsettled } from './convergence.ts';
import { CALM, type Intensity, ROUGH, STORM } from './fault-phase.ts';
import { CHIP_FAULTS } from './faults/chips.ts';
import type { Fault } from './faults/fault.ts';
import { CLONED_FOLDER, LOST_RECORDS } from './faults/folders.ts';
import { NETWORK_FAULTS } from './faults/network.ts';
import { PROGRAM_FAULTS } from './faults/programs.ts';
import { confirmClock, MAKE_TOKEN, WRONG_CLOCK } from './operations/clocks.ts';
import { WIDE_FAULTS } from './faults/wide.ts';
import { liftFinishedCordons } from './operations/drains.ts';
import { deleteSet, mendSet } from './operations/instance-sets.ts';
import { mendBurnIn } from './operations/repairs.ts';
import { ADOPT, adoptAll, FORGED_MARK, RESTORE, ROLLBACK } from './operations/restores.ts';
import { deleteClaim, deletePool, isFarOff, mendProgram } from './pool-workload.ts';
import type { Dice } from './random.ts';
import { deleteJob, deleteQuota, drilledHosts, endDrills, releaseHost, withheldHosts, WORKLOAD } from './workload.ts';
import { randomWorld, type Tampering, World } from './world/world.ts';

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

export const FAULTS: readonly Fault[] = [
  ...CHIP_FAULTS,
  ...WIDE_FAULTS,
  ...NETWORK_FAULTS,
  ...PROGRAM_FAULTS,
  WRONG_CLOCK,
  CLONED_FOLDER,
];

/** A fixed fleet whose agents run the pods. */
export const HOSTS: Realm = {
  name: 'hosts',
  build: (dice, tampering) => new World(dice, randomWorld(dice, { withGpus: true }), tampering),
  workload: [...WORKLOAD, ADOPT, MAKE_TOKEN],
  faults: [...FAULTS, RESTORE, ROLLBACK, FORGED_MARK, LOST_RECORDS],
  checkers: CHECKERS,
  intensities: [CALM, ROUGH, STORM, STORM],
  tidyUp(world) {
    for (const host of drilledHosts(world)) endDrills(world, host);
    for (const host of withheldHosts(world)) releaseHost(world, host);
    for (const quota of world.stored.quotas.values()) deleteQuota(world, quota);
    for (const pool of world.stored.pools.values()) mendProgram(world, pool);
    for (const claim of world.stored.claims.values()) if (isFarOff(world, claim)) deleteClaim(world, claim);
    for (const set of world.stored.instanceSets.values()) mendSet(world, set);
    mendBurnIn(world);
    liftFinishedCordons(world);
    confirmClock(world);
    adoptAll(world);
  },
  whyUnsettled,
  deleteEverything(world) {
    for (const set of world.stored.instanceSets.values()) deleteSet(world, set);
    for (const job of world.stored.jobs.values()) deleteJob(world, job);
    for (const claim of world.stored.claims.values()) deleteClaim(world, claim);
    for (const pool of world.stored.pools.values()) deletePool(world, pool);
  },
  whyNotEmpty,
};
