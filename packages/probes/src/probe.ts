import type { ChipEvent, ChipReading, Clock, HostCondition, Logger } from '@muster/model';
import type { Machine } from './machine.ts';

/** What a probe has learnt between two readings. Each part replaces the last. */
export interface News {
  /** The last reading, amended. */
  chips?: ChipReading[];
  events?: ChipEvent[];
}

/** Reads the chips of one host. */
export interface Probe {
  /**
   * Rejects with the cause when there is no trustworthy reading; it never answers "no chips" for a failure.
   * `signal` asks it to give up, but it settles only once what it started has ended: a tool stuck in a driver
   * outlives SIGKILL, and the caller must not start a second copy meanwhile.
   */
  read(signal: AbortSignal): Promise<ChipReading[]>;
  /**
   * `onChange` says that a reading would probably differ, ahead of the next poll. Returns how to stop, which also
   * ends whatever the probe runs between readings.
   */
  subscribe?(onChange: () => void, onNews: (news: News) => void): () => void;
  /** Resolves once the slow queries that readings have set off are over, and their news is delivered. */
  settle?(): Promise<void>;
}

/** Looks at one thing about a host other than its chips. */
export interface HostCheck {
  name: string;
  /** Empty when all is well. It rejects, and takes `signal`, as a probe's `read` does. */
  run(signal: AbortSignal): Promise<HostCondition[]>;
  /** What `run` would give, from a check that never has to wait. */
  peek?(): HostCondition[];
  /** Forgets what a condition with this `releaseId` stands on. It may be another check's, or long gone. */
  release?(releaseId: string): void;
}

/** What probes take from outside. */
export interface ProbeContext {
  machine: Machine;
  /** The folder that holds the host's `proc` and `tmp`, for its processes and their files. */
  root: string;
  clock: Clock;
  logger: Logger;
  /** When a query that runs between readings is given up. */
  timeoutMs: number;
}

/** For a chip of which a probe measures nothing. */
export const UNMEASURED = {
  temperatureC: null,
  powerW: null,
  utilizationPercent: null,
  memoryUsedMb: null,
  memoryTotalMb: null,
} as const;

/** The probe, with each of its readings passed through `amend`. */
export function amending(probe: Probe, amend: (chips: ChipReading[]) => ChipReading[]): Probe {
  return {
    read: async (signal) => amend(await probe.read(signal)),
    subscribe: (onChange, onNews) =>
      probe.subscribe?.(onChange, (news) => onNews(news.chips ? { ...news, chips: amend(news.chips) } : news)) ??
      (() => {}),
    settle: async () => probe.settle?.(),
  };
}
