// What operators do with the health policy, whose repairs and burn-ins succeed, fail or hang.
import { HEALTH_POLICY_NAME as name } from '@muster/model';
import { type Activity, onAny, rowsOf } from '../activity.ts';
import type { Dice } from '../random.ts';
import { applySpec, deleteNamed } from '../requests.ts';
import type { PodProcess } from '../world/pod-process.ts';
import { commandOf, SERVER } from '../world/program.ts';
import type { World } from '../world/world.ts';

const SOUND_TASK = { command: commandOf({ ...SERVER, runMs: 500 }), timeoutSeconds: 8 };

export const REPAIR_WORKLOAD: readonly Activity[] = [
  { name: 'set health policy', weight: 2, perform: (world) => applyPolicy(world, randomPolicy(world.dice)) },
  { name: 'delete health policy', weight: 0.3, perform: onAny(rowsOf('policies'), deletePolicy) },
];

function randomTask(dice: Dice): object {
  const program = { runMs: dice.chance(0.2) ? null : dice.spread(10, 5000), bugChance: dice.pick([0, 0, 0.5]) };
  return { command: commandOf({ ...SERVER, ...program }), timeoutSeconds: dice.pick([3, 20]) };
}

function randomPolicy(dice: Dice): object {
  const limits = { attempts: dice.pick([1, 3]), pauseSeconds: dice.pick([0, 5]), perHour: dice.pick([3, 100]) };
  return {
    words: [
      { word: 'Critical', level: 'RestartNPU' },
      { word: 'Alarm', level: dice.pick(['FreeRestartNPU', 'PreSeparateNPU']) },
    ],
    repair: dice.chance(0.8) ? { ...randomTask(dice), ...limits, needsIdle: dice.pick(['card', 'host']) } : undefined,
    probation: { burnIn: dice.chance(0.6) ? randomTask(dice) : undefined },
  };
}

function applyPolicy(world: World, spec: object): boolean {
  return applySpec(world, { kind: 'HealthPolicy', name }, spec, (fleet) => fleet.policies.get(name));
}

function deletePolicy(world: World): boolean {
  return deleteNamed(world, { kind: 'HealthPolicy', name }, (fleet) => fleet.policies.size === 0);
}

/** A burn-in that cannot pass would latch its chips after every release, and one waits as long as its chips are busy. */
export function mendBurnIn(world: World): void {
  const spec = world.stored.policies.get(name)?.spec;
  const isAwaited = ({ host, chips }: PodProcess): boolean => {
    const record = world.stored.hosts.get(host);
    return record?.task === null && record.chips.some(({ id, unproven }) => unproven && chips.includes(id));
  };
  if (spec && [...world.liveProcesses].some(isAwaited)) deletePolicy(world);
  else if (spec?.probation.burnIn && spec.probation.burnIn.command.join() !== SOUND_TASK.command.join())
    applyPolicy(world, { ...spec, probation: { burnIn: SOUND_TASK } });
}
