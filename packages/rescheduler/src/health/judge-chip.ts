import { amended, type ChipFault, type ChipRecord, type PluginFault } from '@muster/fleet';
import { type ChipEvent, type Level, LEVELS } from '@muster/model';
import { LINK_DOWN } from './ascend-codes.ts';
import { ChipFaults, strictest } from './chip-faults.ts';
import { MISSING, type Rules } from './rules.ts';

const CLEARED_BY_RESET: readonly Level[] = ['FreeRestartNPU', 'RestartNPU'];

export interface ChipVerdict {
  chip: ChipRecord;
  /** Its work must move, and not just for a drill. */
  failed: boolean;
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
      .map((fault) => ({ level: fault.level, reason: describeFault(fault) })),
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
  return { chip: amended(chip, verdict), failed: LEVELS[realLevel].health === 'Unhealthy', dueAt: history.dueAt };
}

export function describeFault({ code, source, text }: ChipFault): string {
  if (source === 'word') return code === MISSING ? 'missing from the latest reading' : `reports ${code}`;
  return `reports fault ${code}${text && ` (${text})`}`;
}

function holdersOf({ foreignHolders = [] }: ChipRecord): { level: Level; reason: string }[] {
  return foreignHolders.map(({ pid, name }) => ({
    level: 'PreSeparateNPU',
    reason: `held by process ${pid} (${name}), which Muster did not start`,
  }));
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
