import type { Settings, SliceMembership } from '@muster/fleet';
import { type Breaker, count, formatDuration, type HostState } from '@muster/model';

/** After a start, how long agents have to find the coordinator again. */
const RECONNECT_WITHIN_MS = 60_000;
const BREAKER_SHARE = 0.3;
const BREAKER_MINIMUM_HOSTS = 3;
const SWEEPS_PER_SUSPECT_TIME = 12;

export interface Verdict {
  readonly host: string;
  readonly state: HostState;
  readonly reason: string;
  /** An operator has said that it is really down. */
  readonly confirmedDown?: boolean | undefined;
}

type SliceOf = (host: string) => Pick<SliceMembership, 'id' | 'down'> | undefined;

interface Tracked {
  state: HostState;
  reason: string;
  /** These two are on the awake clock. */
  heardAt: number;
  notLostBefore: number;
  confirmedDown: boolean;
}

/**
 * Turns silence into verdicts. It keeps its own clock, which runs only while sweeps keep coming: a stalled
 * coordinator hears nobody, and must not take that for the hosts' fault.
 */
export class Liveness {
  readonly sweepEveryMs: number;
  readonly #settings: Settings;
  readonly #hosts = new Map<string, Tracked>();
  readonly #sliceOf: SliceOf;
  #sweptAt: number;
  #awakeAtSweepMs = 0;
  #breaker: Breaker = { open: false, silentHosts: 0, hosts: 0, reason: '' };

  constructor(settings: Settings, now: number, sliceOf: SliceOf = () => undefined) {
    this.#settings = settings;
    this.#sliceOf = sliceOf;
    this.#sweptAt = now;
    this.sweepEveryMs = settings.suspectAfterMs / SWEEPS_PER_SUSPECT_TIME;
  }

  get breaker(): Breaker {
    return this.#breaker;
  }

  /** Starts the clock of a host that has yet to connect to this coordinator. */
  expect({ host, state, reason, confirmedDown = false }: Verdict, now: number): void {
    const heardAt = this.#awakeMs(now);
    this.#hosts.set(host, {
      state,
      reason,
      heardAt,
      notLostBefore: heardAt + RECONNECT_WITHIN_MS,
      confirmedDown,
    });
  }

  forget(host: string): void {
    this.#hosts.delete(host);
  }

  heard(host: string, now: number): Verdict[] {
    const tracked = this.#hosts.get(host);
    if (!tracked) return [];
    tracked.heardAt = this.#awakeMs(now);
    tracked.notLostBefore = 0;
    tracked.confirmedDown = false;
    return change(host, tracked, 'Ready', '');
  }

  sweep(now: number): Verdict[] {
    const awakeMs = (this.#awakeAtSweepMs = this.#awakeMs(now));
    this.#sweptAt = now;
    const { suspectAfterMs, lostAfterMs } = this.#settings;

    // Hosts already lost are left out, or losses spread over months would add up to an open breaker.
    const listening: string[] = [];
    const silent: [string, Tracked][] = [];
    for (const entry of this.#hosts) {
      if (entry[1].state === 'Lost') continue;
      listening.push(entry[0]);
      if (awakeMs - entry[1].heardAt >= suspectAfterMs) silent.push(entry);
    }
    const isExplained = (host: string, { confirmedDown }: Tracked): boolean =>
      confirmedDown || this.#sliceOf(host)?.down === true;
    const unexplained = silent.filter(([host, tracked]) => !isExplained(host, tracked));
    const hosts = this.#countUnits(listening);
    const silentHosts = this.#countUnits(unexplained.map(([host]) => host));
    const open = silentHosts >= BREAKER_MINIMUM_HOSTS && silentHosts > hosts * BREAKER_SHARE;
    if (this.#breaker.open && !open) {
      for (const [, tracked] of unexplained)
        tracked.notLostBefore = Math.max(tracked.notLostBefore, awakeMs + lostAfterMs);
    }
    const reason = `${silentHosts} of ${count(hosts, 'host')} silent`;
    this.#breaker = { open, silentHosts, hosts, reason };

    return silent.flatMap(([host, tracked]) => {
      const overdue = awakeMs - tracked.heardAt >= lostAfterMs && awakeMs >= tracked.notLostBefore;
      if (overdue && (!open || isExplained(host, tracked))) {
        return change(host, tracked, 'Lost', `silent for ${formatDuration(lostAfterMs)}`);
      }
      if (overdue)
        return change(
          host,
          tracked,
          'Suspect',
          'silent along with many others, so the breaker keeps its work in place',
        );
      return tracked.state === 'Ready'
        ? change(host, tracked, 'Suspect', `silent for ${formatDuration(suspectAfterMs)}`)
        : [];
    });
  }

  /** Takes the operator's word that the hosts silent now are down. */
  resetBreaker(now: number): Verdict[] {
    const verdicts = this.sweep(now);
    if (!this.#breaker.open) return verdicts;
    for (const tracked of this.#hosts.values()) {
      if (this.#awakeAtSweepMs - tracked.heardAt >= this.#settings.suspectAfterMs) tracked.confirmedDown = true;
    }
    return [...verdicts, ...this.sweep(now)];
  }

  /** A slice's workers fail together, so it counts as one host. */
  #countUnits(hosts: string[]): number {
    const slices = new Set<string>();
    let alone = 0;
    for (const host of hosts) {
      const slice = this.#sliceOf(host);
      if (slice) slices.add(slice.id);
      else alone++;
    }
    return alone + slices.size;
  }

  #awakeMs(now: number): number {
    return this.#awakeAtSweepMs + Math.min(now - this.#sweptAt, 2 * this.sweepEveryMs);
  }
}

function change(host: string, tracked: Tracked, state: HostState, reason: string): Verdict[] {
  if (tracked.state === state && tracked.reason === reason) return [];
  tracked.state = state;
  tracked.reason = reason;
  return [{ host, state, reason, ...(tracked.confirmedDown && { confirmedDown: true }) }];
}
