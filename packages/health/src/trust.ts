// Probation for a host that has been repaired, and quarantine for one that keeps failing.
import {
  amended,
  causeOfCheck,
  type ChipRecord,
  type FleetView,
  type HostRecord,
  hostSubject,
  isHeld,
  isSpared,
  partOf,
  type Plan,
  type Strike,
  tell,
  warn,
  type World,
} from '@muster/fleet';
import { count, formatDuration, type HealthPolicySpec } from '@muster/model';

/** Failures that join one this recent are the same event, such as a card that takes its neighbours down. */
const SAME_EPISODE_MS = 60_000;
const STRIKES_KEPT = 200;

export function reviewTrust(
  { fleet, now }: World,
  policy: HealthPolicySpec,
  judged: HostRecord,
  failedChips: readonly ChipRecord[],
): { host: HostRecord; news: Plan; dueAt: number } {
  const subject = hostSubject(judged);
  const news: Plan = [];
  const failures = failuresOf(judged, failedChips);
  const [begun] = [...failures].filter(([part]) => !judged.failedParts.includes(part));
  const mended = judged.failedParts.filter((part) => !failures.has(part));

  let strikes = judged.strikes.filter(({ at }) => now - at < policy.quarantine.windowSeconds * 1000);
  const continues = judged.failedParts.length > 0 && now - (strikes.at(-1)?.at ?? -Infinity) < SAME_EPISODE_MS;
  if (begun && !continues) {
    const [part, reason] = begun;
    const causes = judged.condemnations?.findLast((each) => partOf(each) === part && !isHeld(each))?.causes ?? [];
    strikes = [...strikes, { at: now, reason, program: null, causes }].slice(-STRIKES_KEPT);
  }

  let { quarantine, probation, chips } = judged;
  const grounds = quarantine ? undefined : groundsForQuarantine(policy, strikes);
  if (grounds && mayQuarantineAnother(fleet, policy)) {
    quarantine = { since: now, reason: grounds };
    news.push(warn(subject, 'Quarantined', grounds));
  } else if (grounds && begun) {
    news.push(warn(subject, 'NotQuarantined', `${grounds}, but no more hosts may be quarantined`));
  }

  if (mended.length > 0) {
    probation = { since: now, reason: `${mended.join(', ')} recovered` };
    const wholeHost = mended.some((part) => !part.startsWith('chip '));
    chips = chips.map((chip) => (wholeHost || mended.includes(`chip ${chip.id}`) ? { ...chip, unproven: true } : chip));
  }
  if (!policy.probation.burnIn && chips.some(({ unproven }) => unproven))
    chips = chips.map((chip) => amended(chip, { unproven: false }));
  const trustedAt = probation ? probation.since + policy.probation.seconds * 1000 : Infinity;
  if (now >= trustedAt) probation = null;
  if (probation && !judged.probation) news.push(tell(subject, 'OnProbation', probation.reason));
  if (judged.probation && !probation) news.push(tell(subject, 'Trusted', 'its probation is over'));

  return {
    host: { ...judged, chips, failedParts: [...failures.keys()], strikes, quarantine, probation },
    news,
    dueAt: probation ? trustedAt : Infinity,
  };
}

/** What is wrong with each part of the host that moves work. */
function failuresOf(host: HostRecord, failedChips: readonly ChipRecord[]): Map<string, string> {
  const failures = new Map(failedChips.map(({ id, reason }) => [`chip ${id}`, `chip ${id} ${reason}`]));
  if (host.state === 'Lost') failures.set('its agent', 'it was lost');
  for (const { name, severity, message } of host.conditions) {
    if (severity === 'Failed') failures.set(causeOfCheck({ name }), `${name}: ${message}`);
  }
  return new Map([...failures].filter(([part]) => host.failedParts.includes(part) || !isSpared(host, part)));
}

function groundsForQuarantine({ quarantine }: HealthPolicySpec, strikes: readonly Strike[]): string | undefined {
  const within = formatDuration(quarantine.windowSeconds * 1000);
  const own = strikes.filter(({ program }) => program === null);
  const crashes = strikes.filter(({ program }) => program !== null);
  if (quarantine.faults > 0 && own.length >= quarantine.faults) {
    return `it failed ${count(own.length, 'time')} in ${within}; last, ${own.at(-1)?.reason}`;
  }
  return quarantine.jobs > 0 && crashes.length >= quarantine.jobs
    ? `${crashes.length} different jobs crashed here and nowhere else in ${within}; last, ${crashes.at(-1)?.reason}`
    : undefined;
}

/** Many bad hosts at once are more likely a bad rule, a bad driver or a bad program. */
function mayQuarantineAnother(fleet: FleetView, { quarantine: { maxShare } }: HealthPolicySpec): boolean {
  const { size } = fleet.hosts;
  return fleet.quarantinedHosts().length < Math.min(Math.max(1, Math.floor(size * maxShare)), size - 1);
}
