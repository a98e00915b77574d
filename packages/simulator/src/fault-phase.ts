import type { Activity } from './activity.ts';
import type { Fault } from './faults/fault.ts';
import type { Machine } from './world/machine.ts';
import type { PodProcess } from './world/pod-process.ts';
import type { World } from './world/world.ts';

export interface Intensity {
  readonly name: string;
  /** For how much simulated time work and faults arrive. */
  readonly faultPhaseMs: number;
  /** A run picks one of each as its longest pause. */
  readonly workPausesMs: readonly [number, ...number[]];
  readonly faultPausesMs: readonly [number, ...number[]];
  /** The share of faults that are brief. Were dense faults all long, nothing would ever run for them to hit. */
  readonly briefShare: number;
  /** Makes outages rarer than other faults, for the same reason. */
  readonly outageFactor: number;
}

export const CALM: Intensity = {
  name: 'calm',
  faultPhaseMs: 90_000,
  workPausesMs: [1500, 4000],
  faultPausesMs: [4000, 10_000, 20_000],
  briefShare: 0,
  outageFactor: 1,
};
export const ROUGH: Intensity = {
  ...CALM,
  name: 'rough',
  faultPhaseMs: 60_000,
  faultPausesMs: [300, 1000],
  briefShare: 0.9,
};
export const STORM: Intensity = {
  name: 'storm',
  faultPhaseMs: 40_000,
  workPausesMs: [1500],
  faultPausesMs: [20, 50],
  briefShare: 0.995,
  outageFactor: 0.1,
};

const BRIEF_MS = [10, 1000] as const;
const BURST_PAUSE_MS = 300;

/** Throws work and faults at a world. Returns how to stop and mend everything. */
export function startFaultPhase(
  world: World,
  workload: readonly Activity[],
  faults: readonly Fault[],
  intensity: Intensity,
): () => void {
  const { clock, dice } = world;
  // Each run leaves out some faults. With all of them at once, little would get far enough to meet the rarer ones.
  const share = dice.pick([0.3, 0.6, 1]);
  const chosenFaults = faults
    .filter(() => dice.chance(share))
    .map((fault) => ({ ...fault, weight: fault.weight * (fault.isOutage ? intensity.outageFactor : 1) }));
  // Likewise each run favours some activities, so that in one jobs crowd out pools and in another the reverse.
  const activities = workload.map((activity) => ({ ...activity, weight: activity.weight * dice.pick([0.2, 1, 1, 3]) }));
  const unmended = new Set<() => void>();
  let stopped = false;

  function repeat(longestPauseMs: number, act: () => void): void {
    // Bursts make faults land inside the recovery from the one before.
    const burstPauseMs = Math.min(BURST_PAUSE_MS, longestPauseMs);
    clock.after(dice.chance(0.3) ? dice.spread(1, burstPauseMs) : dice.between(1, longestPauseMs), () => {
      if (stopped) return;
      act();
      repeat(longestPauseMs, act);
    });
  }

  function work(): void {
    const activity = dice.pickByWeight(activities);
    if (activity?.perform(world)) world.emit({ type: 'acted', name: activity.name });
  }

  function injectFault(): void {
    const fault = dice.pickByWeight(chosenFaults);
    const running = [...world.liveProcesses].filter(({ runningSince, ending }) => runningSince !== null && !ending);
    const busy = dice.chance(0.8) ? dice.pick(running) : undefined;
    // Dense faults let up while nothing runs, or nothing ever would.
    if (running.length === 0 && dice.chance(intensity.briefShare * 0.95)) return;
    const machine = (busy && world.machine(busy.host)) ?? dice.pick(world.machines);
    if (!fault || !machine) return;
    const chip = busy?.chips[0] ?? dice.between(0, machine.chips.count - 1);
    const onWork = running.some((process) => reaches(fault, machine, chip, process));
    const [leastMs, mostMs] = dice.chance(intensity.briefShare) ? (fault.briefMs ?? BRIEF_MS) : fault.lastsMs;
    const forMs = dice.spread(leastMs, mostMs);
    const mend = fault.inject(world, machine, forMs, chip);
    if (!mend) return;
    const { name, reach } = fault;
    world.emit({ type: 'injected', name, host: reach === 'fleet' ? null : machine.name, forMs });
    // A function of its own, since two faults may share theirs.
    const mendOnce = (): void => {
      if (unmended.delete(mendOnce) && mend() !== false) world.emit({ type: 'tookEffect', name, onWork });
    };
    unmended.add(mendOnce);
    clock.after(forMs, mendOnce);
  }

  repeat(dice.pick(intensity.workPausesMs), work);
  repeat(dice.pick(intensity.faultPausesMs), injectFault);
  return () => {
    stopped = true;
    for (const mend of unmended) mend();
  };
}

function reaches({ reach = 'host' }: Fault, { name }: Machine, chip: number, { host, chips }: PodProcess): boolean {
  return reach === 'fleet' || (host === name && (reach === 'host' || chips.includes(chip)));
}
