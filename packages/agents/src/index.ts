export { podEnvironment, rankEnvironment, startDefaults } from './environment/pod-environment.ts';
export { commandOf } from './environment/rank-command.ts';
export { ascendChipsOf, physicalIdOf, rankTableOf } from './environment/rank-table.ts';
export { type Roster, rosterOf } from './environment/roster.ts';
export type { OpenSecret } from './environment/secret-env.ts';
export { editPod, podReported, withReport } from './facts/pod.ts';
export { HostMonitor } from './host-monitor.ts';
export { type AgentSession, ProcessRuntime } from './process-runtime.ts';
export type { MarkOptions } from './marks.ts';
