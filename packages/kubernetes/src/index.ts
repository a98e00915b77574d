export type { ApiClient, Call, Method } from './api.ts';
export { ApiError } from './errors.ts';
export { amountOf, reservedBy } from '@muster/model';
export { type KubernetesOptions, KubernetesRuntime } from './runtime.ts';
export { leaveCluster } from './leave-cluster.ts';
export { Lease } from './lease.ts';
