import type { HostRecord } from '@muster/fleet';
import { HEALTH_POLICY_NAME, type HealthPolicySpec } from '@muster/model';
import { isStart } from '../world/events.ts';
import type { PodProcess } from '../world/pod-process.ts';
import { changesTo, type Checker } from './checker.ts';

/** A repair or a burn-in has its chips to itself, repairs keep to the policy, and only a burn-in that passed proves a chip. */
export const checkRepairs: Checker = (world, fail) => {
  const { stored, processes, liveProcesses } = world;
  /** The repairs that disturb every chip of their host. */
  const hostWide = new Set<string>();
  const policy = (): HealthPolicySpec | undefined => stored.policies.get(HEALTH_POLICY_NAME)?.spec;

  function disturbs(task: PodProcess, other: PodProcess): boolean {
    const isTask = task.order.identity.owner.kind === 'Host' && task !== other && task.host === other.host;
    return (
      isTask &&
      !world.isForeign(other.id) &&
      other.chips.some((chip) => (hostWide.has(task.id) && !task.ending) || task.chips.includes(chip))
    );
  }

  function checkRepair({ id, chips, repairs, task }: HostRecord): void {
    const chip = chips.find((each) => each.id === task?.chips[0]);
    const repair = policy()?.repair;
    if (!repair || !task || !chip || chip.reportedHealth === 'OK') return fail(`${id} is repaired without a cause`);
    const attempts = repairs.filter((each) => each.chip === chip.id && each.at > chip.releasedAt);
    if (attempts.length > repair.attempts) fail(`chip ${chip.id} of ${id} is repaired too often`);
    if (repair.needsIdle === 'host') hostWide.add(task.podId);
  }

  function checkProven(before: HostRecord, after: HostRecord): void {
    const hasPassed = before.task?.kind === 'burn-in' && processes.get(before.task.podId)?.ending?.cause === 'finished';
    for (const { id } of before.chips.filter(({ unproven }) => unproven)) {
      const isProven = after.chips.some((chip) => chip.id === id && !chip.unproven);
      if (isProven && !(hasPassed && before.task?.chips.includes(id)))
        fail(`chip ${id} of ${after.id} is trusted without passing its burn-in`);
    }
  }

  return {
    observe(event) {
      if (isStart(event)) {
        const { process } = event;
        const other = [...liveProcesses].find((each) => disturbs(each, process) || disturbs(process, each));
        if (other) fail(`${process.name} shares chips of ${process.host} with ${other.name}`);
      }
      for (const { before, after } of changesTo('hosts', event)) {
        if (!before || after?.uid !== before.uid) continue;
        if (after.task?.kind === 'repair' && after.task.podId !== before.task?.podId) checkRepair(after);
        const taskChips = after.task?.endedAt === null ? stored.pods.get(after.task.podId)?.chips : [];
        if (taskChips?.some((chip) => after.node?.givenToOthers?.includes(chip)))
          fail(`a task on ${after.id} keeps a chip that someone else's pod is known to have`);
        if (policy()?.probation.burnIn) checkProven(before, after);
      }
    },
  };
};
