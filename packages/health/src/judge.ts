// From what an agent has read to a verdict: each chip's codes give it a level, and the level a health.
import { isDeepStrictEqual } from 'node:util';
import {
  amended,
  type ChipFault,
  type ChipRecord,
  type HostRecord,
  hostSubject,
  lookAgainAt,
  type Plan,
  type PluginFault,
  put,
  tell,
  warn,
  type World,
} from '@muster/fleet';
import { type ChipEvent, chipKeyOf, describeHolder, type Level, LEVELS } from '@muster/model';
import { LINK_DOWN } from './ascend-codes.ts';
import { ChipFaults, chipsToRepair, strictest } from './chip-faults.ts';
import { trackCondemnations } from './condemnations.ts';
import { MISSING, type Rules, rulesOf } from './rules.ts';
import { reviewTrust } from './trust.ts';

const CLEARED_BY_RESET: readonly Level[] = ['FreeRestartNPU', 'RestartNPU'];

export interface ChipVerdict {
  chip: ChipRecord;
  /** Its work must move, and not just for a drill. */
  failed: boolean;
  /** The codes and words for which its work must move, drills apart. */
  condemnedBy: string[];
  dueAt: number;
}

/** Judges the chip afresh from its facts and its history, so no earlier verdict can linger. */
export function judgeChip(rules: Rules, chip: ChipRecord, oneOffs: readonly ChipEvent[], now: number): ChipVerdict {
  const history = new ChipFaults(rules, chip, now);
  const faults = history.track(oneOffs);
  const latch = history.latch(faults);
  const inForce = faults.filter((fault) => history.inForce(fault));

  // A chip without its link still serves a job that stays on one host.
  const isOfLink = ({ code, level }: ChipFault): boolean => code === LINK_DOWN && level === 'PreSeparateNPU';
  const real = [
    ...inForce
      .filter((fault) => !isOfLink(fault))
      .map((fault) => ({ code: fault.code, level: fault.level, reason: describeFault(fault) })),
    ...(latch ? [latch] : []),
  ];
  const realLevel = strictest(real.map(({ level }) => level));
  const secondOpinion = pluginFaultsOf(rules, chip);
  const causes = [
    ...real,
    ...holdersOf(chip),
    ...drillOf(rules, chip),
    ...secondOpinion.filter(({ part }) => part !== 'link'),
  ];
  const level = strictest(causes.map((cause) => cause.level));
  const [linkOutage] = [
    ...inForce.filter(isOfLink).map((fault) => ({ level: fault.level, reason: describeFault(fault) })),
    ...secondOpinion.filter(({ part, level }) => part === 'link' && level !== 'NotHandleFault'),
  ];

  const verdict = {
    faults: faults.length + chip.faults.length === 0 ? chip.faults : faults,
    latch,
    releasedAt: chip.latch && !latch ? now : chip.releasedAt,
    health: LEVELS[level].health,
    level: strictest([level, linkOutage?.level ?? level]),
    reason: causes.find((cause) => cause.level === level)?.reason ?? linkOutage?.reason ?? '',
    networkHealthy: chip.networkUp !== false && !linkOutage,
    needsReset: CLEARED_BY_RESET.includes(realLevel),
  };
  const grave = [...real, ...secondOpinion.filter(({ part }) => part !== 'link')].filter(
    (each) => LEVELS[each.level].health === 'Unhealthy',
  );
  return {
    chip: amended(chip, verdict),
    failed: LEVELS[realLevel].health === 'Unhealthy',
    condemnedBy: [...new Set(grave.flatMap(({ code, level }) => (code === null ? [] : code || level)))],
    dueAt: history.dueAt,
  };
}

export function describeFault({ code, source, text }: ChipFault): string {
  if (source === 'word') return code === MISSING ? 'missing from the latest reading' : `reports ${code}`;
  return `reports fault ${code}${text && ` (${text})`}`;
}

function holdersOf({ foreignHolders = [] }: ChipRecord): { level: Level; reason: string }[] {
  return foreignHolders.map((holder) => ({ level: 'PreSeparateNPU', reason: `held by ${describeHolder(holder)}` }));
}

/** The plugin has applied its own escalation and does its own resets, so these count towards neither. */
function pluginFaultsOf({ policy }: Rules, { pluginFaults = [] }: ChipRecord): (PluginFault & { reason: string })[] {
  return pluginFaults.map(({ code, level, part }) => ({
    code,
    part,
    level: policy.codes[code] ?? level,
    reason: `the device plugin reports ${code ? `fault ${code}` : level}${part === 'chip' ? '' : ` on its ${part}`}`,
  }));
}

function drillOf(rules: Rules, { drill: code, model }: ChipRecord): { level: Level; reason: string }[] {
  if (code === null) return [];
  return [
    { level: rules.levelOf({ code, source: 'code', severity: null }, model), reason: `drill with fault code ${code}` },
  ];
}

/** Judges the host's chips, and then how far the host can be trusted. */
export function judgeHost(world: World, host: HostRecord): Plan {
  const rules = rulesOf(world.fleet);
  const verdicts = host.chips.map((chip) => {
    const oneOffs = host.newEvents.filter((event) => chipKeyOf(event) === chipKeyOf(chip));
    return judgeChip(rules, chip, oneOffs, world.now);
  });
  const isSame = verdicts.every(({ chip }, at) => chip === host.chips[at]);
  const chips = isSame ? host.chips : verdicts.map(({ chip }) => chip);
  const failedChips = verdicts.filter(({ failed }) => failed).map(({ chip }) => chip);
  const repairDue = chipsToRepair(world, { ...host, chips }).length > 0;
  const findings = verdicts.map(({ chip, condemnedBy }) => ({ chip: chip.id, causes: condemnedBy }));
  const { condemnations, dueAt: forgetAt } = trackCondemnations(host, findings, world.now);
  const isCondemned = condemnations.length > 0 || host.condemnations !== undefined;
  const trust = reviewTrust(
    world,
    rules.policy,
    { ...host, chips, repairDue, newEvents: [], judged: true, ...(isCondemned && { condemnations }) },
    failedChips,
  );

  const later = lookAgainAt(host.id, Math.min(trust.dueAt, forgetAt, ...verdicts.map(({ dueAt }) => dueAt)));
  if (isDeepStrictEqual(trust.host, host)) return later;
  const news = chips.flatMap((chip, at) => chipNews(host, host.chips[at] ?? chip, chip));
  return [put('hosts', trust.host), ...news, ...trust.news, ...later];
}

function chipNews(host: HostRecord, before: ChipRecord, after: ChipRecord): Plan {
  const subject = hostSubject(host);
  const chip = `${after.simulated ? 'simulated ' : ''}chip ${after.id}`;
  const news: Plan = after.faults.flatMap((fault) => {
    const known = before.faults.find(({ code, raisedAt }) => code === fault.code && raisedAt === fault.raisedAt);
    if (fault.clearedAt !== null) {
      return known?.clearedAt === null ? [tell(subject, 'FaultCleared', `${chip} is clear of ${fault.code}`)] : [];
    }
    if (known?.clearedAt === null && known.level === fault.level) return [];
    const say = LEVELS[fault.level].health === 'Healthy' ? tell : warn;
    return [say(subject, 'FaultRaised', `${chip} ${describeFault(fault)}: ${fault.level}`)];
  });
  if (after.pluginFaults && after.level !== before.level && news.length === 0) {
    news.push(warn(subject, 'FaultRaised', `${chip}: ${after.reason}: ${after.level}`));
  }
  if (after.latch && after.latch !== before.latch) {
    news.push(warn(subject, 'Latched', `${chip} ${after.latch.reason}: ${after.latch.level}`));
  }
  if (before.latch && !after.latch) news.push(tell(subject, 'Released', `${chip} has stayed well for long enough`));
  return news;
}
