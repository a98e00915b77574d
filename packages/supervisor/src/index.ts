export type { HostChecks } from './check-loop.ts';
export type { Kubelet } from './kubelet-listings.ts';
export type { Freezer, LeaseHost, LeaseStore, PeerNetwork } from './lease-host.ts';
export { keepingMarks, type MarkStore } from './marks.ts';
export type { LaunchedPod, LogSlice, PodCommand, PodRunner, Prepare, ProgressFile, RunStatus } from './pod-runner.ts';
export { startSupervisor, type Supervisor, type SupervisorOptions } from './supervisor.ts';
export type { Link, LinkEvents, Transport } from './transport.ts';
