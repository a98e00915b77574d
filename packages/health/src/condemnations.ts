// Which of a host's parts would move their work, and for what cause. The breaker decides whether they do.
import {
  causeOfCheck,
  type ChipFault,
  type ChipRecord,
  type Condemnation,
  type HostRecord,
  partOf,
} from '@muster/fleet';

/** Hosts that are condemned within this time add up, even if they fail and recover in turn. */
export const AT_ONCE_MS = 300_000;

type Finding = Pick<Condemnation, 'chip' | 'causes'>;

/** The host's condemnations, brought up to date with its checks and with what has failed its chips. */
export function trackCondemnations(
  host: HostRecord,
  ofChips: readonly Finding[],
  now: number,
): { condemnations: Condemnation[]; dueAt: number } {
  const ofChecks = host.conditions.flatMap((check) =>
    check.severity === 'Failed' ? [{ chip: null, causes: [causeOfCheck(check)] }] : [],
  );
  const findings = [...ofChips, ...ofChecks];
  const overlap = (a: Finding, b: Finding): boolean =>
    a.chip === b.chip && a.causes.some((cause) => b.causes.includes(cause));
  const isWord = (cause: string): boolean =>
    host.chips.some(({ faults }) => faults.some(({ code, source }) => code === cause && source === 'word'));
  const earlier = host.condemnations ?? [];
  const live = earlier.filter(({ endedAt }) => endedAt === null);
  const lasting = live.filter((each) => findings.some((finding) => overlap(each, finding)));

  const begun = findings.flatMap(({ chip, causes: all }): Condemnation[] => {
    const causes = all.filter((cause) => !lasting.some((each) => overlap(each, { chip, causes: [cause] })));
    if (causes.length === 0) return [];
    const ofChip = live.filter((each) => chip !== null && each.chip === chip);
    // A health word gives way to its codes once they have been read. It is still the one fault.
    const forerunner = ofChip.find((each) => !lasting.includes(each) && each.causes.every(isWord));
    if (forerunner) return [{ ...forerunner, causes: [...forerunner.causes, ...causes] }];
    const isOld = ofChip.length === 0 && host.failedParts.includes(partOf({ chip, causes }));
    return [{ chip, causes, since: isOld ? 0 : now, endedAt: null, state: isOld ? 'Upheld' : 'Doubted' }];
  });
  const ended = earlier
    .filter((each) => !lasting.includes(each) && !begun.some((other) => overlap(each, other)))
    .map((each) => ({ ...each, endedAt: each.endedAt ?? now }))
    .filter(({ endedAt }) => now < endedAt + AT_ONCE_MS);
  return {
    condemnations: [...ended, ...lasting, ...begun],
    dueAt: Math.min(...ended.map(({ endedAt }) => endedAt + AT_ONCE_MS)),
  };
}

/** Whether the first is the health word that stood for the second until its codes had been read. */
export function stoodFor(word: ChipFault, { source, raisedAt }: ChipFault): boolean {
  return (
    word.source === 'word' && source === 'code' && raisedAt >= word.raisedAt && raisedAt <= (word.clearedAt ?? Infinity)
  );
}

/** The host as if it were not to blame for these causes since that time. What its probes still report stays. */
export function excused(host: HostRecord, causes: readonly string[], since: number, chipId?: number): HostRecord {
  const chips = host.chips.map((chip): ChipRecord => {
    if ((chipId ?? chip.id) !== chip.id) return chip;
    const lifts = chip.latch !== null && chip.latch.since >= since && causes.includes(chip.latch.code ?? '');
    // The faults behind a latch would only set it again.
    const isMeant = ({ code, clearedAt }: ChipFault): boolean =>
      causes.includes(code) && (lifts || (clearedAt ?? Infinity) >= since);
    const faults = chip.faults.map((fault) => (isMeant(fault) ? { ...fault, excused: true } : fault));
    return { ...chip, faults, latch: lifts ? null : chip.latch };
  });
  const words = host.chips.flatMap(({ faults }) =>
    faults.flatMap((word) =>
      faults.some((each) => causes.includes(each.code) && stoodFor(word, each)) ? word.code : [],
    ),
  );
  const strikes = host.strikes.filter(
    (strike) => strike.at < since || !strike.causes?.some((cause) => causes.includes(cause) || words.includes(cause)),
  );
  // It is quarantined again if the strikes that are left call for that.
  const isFreed = strikes.length < host.strikes.length && (host.quarantine?.since ?? -1) >= since;
  return { ...host, chips, strikes, quarantine: isFreed ? null : host.quarantine };
}
