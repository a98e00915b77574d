// A chip's faults over time: which have begun and ended, and which have lasted or repeated too much.
import type { ChipFault, ChipRecord, HostRecord, Latch, World } from '@muster/fleet';
import { type ChipEvent, chipHealthSchema, DAY_MS, formatDuration, type Level, LEVELS } from '@muster/model';
import { LINK_DOWN } from './ascend-codes.ts';
import { MEANINGS } from './known-codes.ts';
import { MISSING, type Rules, rulesOf } from './rules.ts';

/** Long enough to stop the work that a one-off hit, and to explain a crash that is reported just after it. */
const ONE_OFF_MS = 5000;
/** Besides those that a rule still counts. */
const PAST_FAULTS_KEPT = 10;
/** A one-off at these levels lasts until the chip is reset, its host reboots or an operator releases it. */
const LASTING: readonly Level[] = ['FreeRestartNPU', 'RestartNPU', 'SeparateNPU'];

type Sign = Pick<ChipFault, 'code' | 'source' | 'severity' | 'text'>;

/** Follows one chip as of one instant. `dueAt` then says when time alone may next change the outcome. */
export class ChipFaults {
  dueAt = Infinity;
  readonly #rules: Rules;
  readonly #chip: ChipRecord;
  readonly #now: number;

  constructor(rules: Rules, chip: ChipRecord, now: number) {
    this.#rules = rules;
    this.#chip = chip;
    this.#now = now;
  }

  /** The chip's history, brought up to date with its latest reading. */
  track(oneOffs: readonly ChipEvent[]): ChipFault[] {
    const signs = this.#signs();
    if (signs.length + oneOffs.length + this.#chip.faults.length === 0) return [];
    const faults = this.#chip.faults.map((fault) => {
      if (!this.inForce(fault)) return fault;
      const at = signs.findIndex(({ code, source }) => code === fault.code && source === fault.source);
      const [sign] = at < 0 ? [] : signs.splice(at, 1);
      if (!sign) return fault.clearedAt === null && this.#hasEnded(fault) ? { ...fault, clearedAt: this.#now } : fault;
      return { ...fault, severity: sign.severity ?? fault.severity, text: sign.text || fault.text, clearedAt: null };
    });
    for (const sign of [...signs, ...oneOffs.map((event) => signOf(event, 'oneOff'))]) {
      faults.push({ ...sign, level: 'NotHandleFault', raisedAt: this.#now, clearedAt: null });
    }
    return this.#trim(faults.map((fault) => (fault.clearedAt === null ? this.#withLevel(fault) : fault)));
  }

  /** Raised, or cleared too recently to count as recovered. */
  inForce(fault: ChipFault): boolean {
    if (fault.clearedAt === null) return true;
    const rule = this.#isSustained(fault) ? this.#rules.duration.get(fault.code) : undefined;
    return rule !== undefined && !this.#reached(fault.clearedAt + rule.recoverSeconds * 1000);
  }

  /** The latch that `faults` call for, which may be the one that the chip has, or none now that its time is up. */
  latch(faults: readonly ChipFault[]): Latch | null {
    const kept = this.#chip.latch && !this.#latchHasRunOut(this.#chip.latch, faults) ? this.#chip.latch : null;
    if (kept !== this.#chip.latch || kept?.level === 'ManuallySeparateNPU') return kept;
    const since = this.#now;
    for (const { code, level, clearedAt } of faults.filter(({ excused }) => !excused)) {
      if (level === 'ManuallySeparateNPU' && clearedAt === null) return { code, level, since, reason: `had ${code}` };
      const rule = this.#rules.frequency.get(code);
      const times = faults.filter((other) => other.code === code && this.#counts(other)).length;
      if (rule && times >= rule.count && (!kept || rule.becomes === 'ManuallySeparateNPU')) {
        const reason = `had ${code} ${times} times in ${formatDuration(rule.windowSeconds * 1000)}`;
        return { code, level: rule.becomes, since, reason };
      }
    }
    return kept;
  }

  #signs(): Sign[] {
    const { present, codes = [], codesIncomplete, reportedHealth: word, model, networkUp, vendor } = this.#chip;
    if (!present) return [signOf({ code: MISSING, severity: null }, 'word')];
    if (codes.length === 0 && networkUp !== false && this.#saysOk()) return [];
    const unexplained = codes.every(({ code }) => this.#rules.standingLevelOf(code, model) !== undefined);
    const wordCounts = unexplained || codesIncomplete || this.#rules.overrideOf(word, model) !== undefined;
    const linkDown = vendor === 'ascend' && networkUp === false ? [{ code: LINK_DOWN, severity: null }] : [];
    return [
      ...(wordCounts && !this.#saysOk() ? [signOf({ code: word, severity: null }, 'word')] : []),
      ...new Map([...linkDown, ...codes].map((each) => [each.code, signOf(each, 'code')])).values(),
    ];
  }

  #saysOk(): boolean {
    return this.#chip.reportedHealth.toLowerCase() === 'ok';
  }

  /** For a fault that the reading does not show. */
  #hasEnded({ source, level, raisedAt, code }: ChipFault): boolean {
    const { present, codes, codesIncomplete = codes === undefined && !this.#saysOk(), networkUp } = this.#chip;
    if (source === 'oneOff') return !LASTING.includes(level) && this.#reached(raisedAt + ONE_OFF_MS);
    return source === 'word' || (present && (!codesIncomplete || (code === LINK_DOWN && networkUp === true)));
  }

  #withLevel(fault: ChipFault): ChipFault {
    const own = this.#rules.levelOf(fault, this.#chip.model);
    const escalated = this.#isSustained(fault) ? this.#rules.duration.get(fault.code)?.becomes : undefined;
    const judged = { ...fault, level: escalated ? strictest([own, escalated]) : own };
    // Notes when a new one-off will end.
    if (fault.source === 'oneOff') this.#hasEnded(judged);
    return judged;
  }

  #isSustained({ code, source, raisedAt, clearedAt }: ChipFault): boolean {
    const rule = source === 'code' ? this.#rules.duration.get(code) : undefined;
    if (!rule) return false;
    const markAt = raisedAt + rule.afterSeconds * 1000 + 1;
    return clearedAt === null ? this.#reached(markAt) : clearedAt >= markAt;
  }

  /** A code with a duration rule counts only once it has lasted, so brief flaps never add up. */
  #counts(fault: ChipFault): boolean {
    const rule = this.#rules.frequency.get(fault.code);
    if (!rule || fault.excused || this.#rules.standingLevelOf(fault.code, this.#chip.model)) return false;
    if (fault.raisedAt <= Math.max(this.#chip.releasedAt, this.#now - rule.windowSeconds * 1000)) return false;
    return !this.#rules.duration.has(fault.code) || this.#isSustained(fault);
  }

  #latchHasRunOut({ code, since }: Latch, faults: readonly ChipFault[]): boolean {
    const releaseSeconds = this.#rules.frequency.get(code ?? '')?.releaseSeconds;
    if (releaseSeconds === undefined) return false;
    const ends = faults.filter((fault) => fault.code === code).map(({ clearedAt }) => clearedAt ?? Infinity);
    return this.#reached(Math.max(since, ...ends) + releaseSeconds * 1000);
  }

  #trim(faults: ChipFault[]): ChipFault[] {
    // One code can be harmless or fatal, and the one must not push out the other.
    const kindOf = ({ code, level, clearedAt }: ChipFault): string => `${code} ${clearedAt === null ? level : ''}`;
    const latest = new Map(faults.map((fault) => [kindOf(fault), fault]));
    const isRepeat = (fault: ChipFault): boolean => latest.get(kindOf(fault)) !== fault;
    const matters = (fault: ChipFault): boolean =>
      (!this.#chip.latch && this.#counts(fault)) ||
      (!isRepeat(fault) && (this.inForce(fault) || fault.code === this.#chip.latch?.code));
    return faults.filter((fault, at) => matters(fault) || at >= faults.length - PAST_FAULTS_KEPT);
  }

  #reached(time: number): boolean {
    if (this.#now < time) this.dueAt = Math.min(this.dueAt, time);
    return this.#now >= time;
  }
}

function signOf({ code, severity, text }: Pick<ChipEvent, 'code' | 'severity' | 'text'>, source: Sign['source']): Sign {
  return { code, source, severity, text: text || MEANINGS.get(code) || '' };
}

const PRECEDENCE = Object.keys(LEVELS);
const MILDEST_FIRST = chipHealthSchema.options;

/** What happens to work decides first: `PreSeparateNPU` outranks a restart, but must not keep the work in place. */
export function strictest(levels: Level[]): Level {
  const weight = (level: Level): number =>
    MILDEST_FIRST.indexOf(LEVELS[level].health) * PRECEDENCE.length + PRECEDENCE.indexOf(level);
  return levels.reduce((a, b) => (weight(b) > weight(a) ? b : a), 'NotHandleFault');
}

/** The chips that a reset may clear, and that have attempts left. */
export function chipsToRepair({ fleet, now }: World, host: HostRecord): ChipRecord[] {
  const { repair } = rulesOf(fleet).policy;
  if (!repair || host.state === 'Lost') return [];
  return host.chips.filter((chip) => chip.needsReset && attemptsOn(host, chip, now) < repair.attempts);
}

function attemptsOn({ repairs }: HostRecord, { id, releasedAt }: ChipRecord, now: number): number {
  return repairs.filter(({ at, chip }) => chip === id && at > Math.max(releasedAt, now - DAY_MS)).length;
}
