// Chip faults that are not the chips' own: a cause that many hosts share, and a program that breaks what it runs on.
import { isStart } from '../world/events.ts';
import type { PodProcess } from '../world/pod-process.ts';
import type { World } from '../world/world.ts';
import { breakChip } from './chips.ts';
import type { Fault, Mend } from './fault.ts';

/** Each of these faults has a code of its own, which begins so. No table lists them. */
export const CODE_OF_A_JOB = 'BAD';
const CODE_OF_MANY = 'A11';

export const WIDE_FAULTS: readonly Fault[] = [
  { name: 'shared cause', weight: 1, reach: 'fleet', isOutage: true, lastsMs: [3000, 40_000], inject: shareCause },
  {
    name: 'job breaks its chips',
    weight: 3,
    reach: 'fleet',
    isOutage: true,
    lastsMs: [20_000, 60_000],
    briefMs: [5000, 20_000],
    inject(world) {
      const ranks = [...world.liveProcesses].filter((each) => isRank(world, each) && each.chips.length > 0);
      // A job of one pod moves soonest, and so gets furthest.
      const process = world.dice.pick([
        ...ranks,
        ...ranks.flatMap((each) => (isAlone(world, each) ? [each, each, each, each] : [])),
      ]);
      return process ? followRank(world, process) : null;
    },
  },
];

function newCode({ dice }: World, prefix: string): string {
  return prefix + dice.between(1e8, 1e9 - 1);
}

function mendAll(mends: (Mend | null)[]): boolean {
  for (const mend of mends) mend?.();
  return mends.some(Boolean);
}

/** As a bad driver does: on most hosts, on one chip or on all, and seldom harming a program. */
function shareCause(world: World): Mend {
  const { dice } = world;
  const fault = { symptom: 'Critical', code: newCode(world, CODE_OF_MANY), crashesPrograms: dice.chance(0.2) } as const;
  const chipsOfEach = dice.pick([1, Infinity]);
  const mends = world.machines
    .filter(() => dice.chance(0.9))
    .flatMap((machine) =>
      Array.from({ length: Math.min(chipsOfEach, machine.chips.count) }, (_, chip) =>
        breakChip(world, machine, chip, fault),
      ),
    );
  return () => mendAll(mends);
}

function isRank(world: World, { id, order, ending }: PodProcess): boolean {
  return order.identity.owner.kind === 'Job' && !order.deferred && !ending && !world.isForeign(id);
}

function isAlone({ stored }: World, { order }: PodProcess): boolean {
  const { spec } = stored.jobs.get(order.identity.owner.uid) ?? {};
  return spec?.replicas === 1 && spec.recovery.restart !== 'never';
}

/** Breaks the first chip of this process, and of each that takes its rank. */
function followRank(world: World, first: PodProcess): Mend {
  const { clock, dice } = world;
  const fault = {
    symptom: 'Critical',
    code: newCode(world, CODE_OF_A_JOB),
    crashesPrograms: dice.chance(0.6),
  } as const;
  const { owner, rank } = first.order.identity;
  const mends: (Mend | null)[] = [];
  let isMended = false;

  function harm(process: PodProcess): void {
    const [machine, [chip]] = [world.machine(process.host), process.chips];
    if (!isMended && isRank(world, process) && machine && chip !== undefined)
      mends.push(breakChip(world, machine, chip, fault));
  }

  harm(first);
  world.listen((event) => {
    if (isMended || !isStart(event)) return;
    const { identity } = event.process.order;
    if (identity.owner.uid === owner.uid && identity.rank === rank)
      clock.after(dice.spread(20, 2000), () => harm(event.process));
  });
  return () => {
    isMended = true;
    return mendAll(mends);
  };
}
