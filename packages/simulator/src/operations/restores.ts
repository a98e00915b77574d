// Going back to a backup, and what docs/operations.md then has the operator do.
import { adopt, confirm, unconfirmedOf } from '@muster/api';
import { type Command, planRestore } from '@muster/engine';
import {
  Fleet,
  grantOf,
  isCurrent,
  LINEAGE_ID,
  type Plan,
  put,
  qualifiedName,
  remove,
  type Snapshot,
  TABLE_NAMES,
} from '@muster/fleet';
import type { Activity } from '../activity.ts';
import type { Fault, Mend } from '../faults/fault.ts';
import { applyJob, deletePod } from '../workload.ts';
import type { Machine } from '../world/machine.ts';
import type { World } from '../world/world.ts';

/** It lasts from the backup to the restore. */
export const RESTORE: Fault = {
  name: 'restore from a backup',
  isOutage: true,
  weight: 0.3,
  reach: 'fleet',
  lastsMs: [1000, 40_000],
  briefMs: [100, 20_000],
  inject: (world) => backUp(world, (backup) => restore(world, backup)),
};

/** The data folder is put back from a snapshot. Only an agent that has heard of something later can tell. */
export const ROLLBACK: Fault = {
  ...RESTORE,
  name: 'silent rollback',
  weight: 0.6,
  briefMs: [5000, 20_000],
  inject(world) {
    const earlier = new Set(world.machines.map(({ mark }) => mark));
    return backUp(world, (backup) => {
      const isLater = ({ mark }: Machine): boolean => {
        const [revision, , generation] = (mark ?? '').split(' ').map(Number);
        return (
          !earlier.has(mark) && Number(revision) > backup.revision && generation === backup.lineages[0]?.generation
        );
      };
      return world.machines.every(isLater) && rollBack(world, backup);
    });
  },
};

export const FORGED_MARK: Fault = {
  name: 'agent makes up a revision',
  weight: 0.2,
  lastsMs: [50, 5000],
  inject({ hasBackup }, machine) {
    if (hasBackup || !machine.agent || machine.mark === null) return null;
    machine.crashAgent();
    machine.mark = machine.mark.replace(/^\d+/, '999999');
    return () => machine.startAgent();
  },
};

function backUp(world: World, putBack: (backup: Snapshot) => boolean | void): Mend | null {
  if (world.hasBackup) return null;
  world.hasBackup = true;
  const backup = world.store.load();
  world.emit({ type: 'backedUp' });
  return () => {
    world.hasBackup = false;
    return putBack(backup);
  };
}

export const ADOPT: Activity = { name: 'adopt', weight: 15, perform: adoptAll };

/** As `muster restore` does. */
export function restore(world: World, backup: Snapshot): void {
  rewrite(world, backup, planRestore);
  world.coordinator.start();
}

export function rollBack(world: World, backup: Snapshot): void {
  rewrite(world, backup, () => []);
  world.emit({ type: 'rolledBack' });
  // One loss at a time, so the next waits until this one has been found.
  let isFound = false;
  world.hasBackup = true;
  world.listen(() => {
    if (isFound || world.stored.lineages.get(LINEAGE_ID)?.generation === backup.lineages[0]?.generation) return;
    isFound = true;
    world.hasBackup = false;
  });
  world.coordinator.start();
}

/** The store is rewritten in place, since the checkers keep hold of it. */
function rewrite(world: World, backup: Snapshot, prepare: (fleet: Fleet) => Plan): void {
  const { coordinator, store } = world;
  coordinator.crash();
  const fleet = new Fleet(store.load());
  for (const table of TABLE_NAMES) {
    for (const { id } of world.stored[table].values()) fleet.apply(remove(table, id));
    for (const row of backup[table]) fleet.apply(put(table, row));
  }
  const plan = prepare(fleet);
  for (const action of plan) if (action.type === 'write') fleet.apply(action);
  for (const job of world.stored.jobs.values()) if (!fleet.jobs.get(job.id) && !job.instance) world.lostJobs.push(job);
  for (const pod of fleet.pods.values())
    if (grantOf(pod)?.claimId !== grantOf(world.stored.pods.get(pod.id))?.claimId) world.podsInDoubt.add(pod.id);
  // This write is not the coordinator's, so it neither fails nor counts as a commit.
  const { failing, onCommit } = store;
  Object.assign(store, { failing: false, onCommit: undefined });
  coordinator.store.commit(backup.revision + Math.sign(plan.length), fleet.pendingChanges(), [], backup.committedAt);
  Object.assign(store, { failing, onCommit });
  world.emit({ type: 'restored' });
}

/** One step of the operator's work, which is called until nothing is held. Returns whether it came to `muster adopt`. */
export function adoptAll(world: World): boolean {
  const { coordinator, stored, processes, machines } = world;
  const inDoubt = unconfirmedOf(stored);
  if (inDoubt.hosts.length > 0)
    coordinator.request(confirm({ ...inDoubt, clock: false }), { summary: 'confirm hosts --all', subject: 'hosts' });
  const pods = [...stored.pods.values()];
  const unknown = pods.filter(({ kind, stop, state }) => kind === 'unknown' && !stop && state !== 'ended');
  if (stored.restoreHolds.size + unknown.length === 0) return false;
  // Until every host is back, a job that looks idle may be running.
  if (!machines.every(({ name }) => world.isListed(name)) || !coordinator.serving) return false;

  const lost = world.lostJobs.splice(0).filter(({ id }) => unknown.some(({ owner }) => owner.uid === id));
  for (const job of lost) if (!stored.jobsByName.has(qualifiedName(job))) applyJob(world, job, job.spec);
  if (lost.length > 0) return false;
  const unwanted = [
    ...pods.filter((pod) => world.podsInDoubt.has(pod.id) && isCurrent(pod) && pod.mustReplace === null && !pod.exit),
    ...unknown.filter(({ id, namespace, owner, rank }) => {
      const [job] = stored.jobsByName.get(qualifiedName({ namespace, name: owner.name }));
      const command = (rank === 0 && job?.instance?.leader?.command) || job?.spec.template.command;
      const isOfJob = job && command?.join() === processes.get(id)?.order.command.join();
      return !isOfJob || owner.kind !== 'Job' || world.podsInDoubt.has(id) || !stored.restoreHolds.get(job.id);
    }),
  ];
  for (const pod of unwanted) deletePod(world, pod);
  if (unwanted.length > 0) return false;
  // The pods that it has refused are deleted next time.
  const noteRefused = (): void => {
    for (const { id } of unknown) if (stored.pods.get(id)?.kind === 'unknown') world.podsInDoubt.add(id);
  };
  const command: Command<void> = (state) => ({ plan: adopt({ all: true })(state).plan, reply: noteRefused });
  return coordinator.request(command, { summary: 'adopt --all', subject: 'holds' });
}
