import type { LogChunk, PodBrief, BriefAnswer, GuardedCommand, PodNews } from '@muster/model';

/** Does the agent's part for the pods that a kubelet runs. No promise rejects. */
export interface Follower {
  /** Called once, first. A pod's news is also repeated whenever the coordinator speaks of it. */
  start(onNews: (news: PodNews) => void): void;
  /** Resolves once the secrets' values are stored, and the log of a pod that has ended is whole. */
  follow(pod: PodBrief, secretValues?: string[]): Promise<BriefAnswer>;
  /** For a pod that has no process left. Gives its last lines, if they may be stored. */
  finish(id: string): Promise<string | undefined>;
  /** Null if it has none of the log. */
  readLog(id: string, offset: number): Promise<LogChunk | null>;
  /** Notes that a user's command runs, or no longer does. */
  guard(command: GuardedCommand, running: boolean): void;
  /** Kills those that run. */
  killCommands(): void;
  stop(): void;
}
