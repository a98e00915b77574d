import { isDeepStrictEqual } from 'node:util';
import {
  type ChipRecord,
  type HostRecord,
  hostSubject,
  lookAgain,
  type Plan,
  put,
  tell,
  warn,
  type World,
} from '@muster/fleet';
import { LEVELS, chipKeyOf } from '@muster/model';
import { describeFault, judgeChip } from './judge-chip.ts';
import { rulesOf } from './rules.ts';
import { chipsToRepair } from './tasks.ts';
import { reviewTrust } from './trust.ts';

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
  const trust = reviewTrust(
    world,
    rules.policy,
    { ...host, chips, repairDue, newEvents: [], judged: true },
    failedChips,
  );

  const dueAt = Math.min(trust.dueAt, ...verdicts.map((verdict) => verdict.dueAt));
  const later = Number.isFinite(dueAt) ? [lookAgain(host.id, dueAt)] : [];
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
