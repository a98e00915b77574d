/** How a simulated program behaves. It travels in the job's command, as a real program's settings would. */
export interface Program {
  /** Null for a server, which never finishes. */
  readonly runMs: number | null;
  /** The chance that one run crashes by its own fault. */
  readonly bugChance: number;
  /** Whether it crashes as it loads, every time. */
  readonly crashesAtStart: boolean;
  /** Whether it crashes when another rank dies, as a collective operation does. */
  readonly needsPeers: boolean;
  /** Whether it does so even when that rank has finished, as when ranks have uneven work. */
  readonly missesFinishedPeers?: boolean;
  /** How long it takes to exit after SIGTERM; null if it ignores the signal. */
  readonly shutdownMs: number | null;
}

export const SERVER = { runMs: null, bugChance: 0, crashesAtStart: false, needsPeers: false, shutdownMs: 100 };

/** Its crashes exit with either, whatever their cause. */
export const CRASH_CODES = [1, 42] as const;

export function commandOf(program: Program): string[] {
  return ['simulated', JSON.stringify(program)];
}

export function programOf({ command: [, settings = ''] }: { command: readonly string[] }): Program {
  return JSON.parse(settings) as Program;
}
