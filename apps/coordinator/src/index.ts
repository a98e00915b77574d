export { restoreDataDir } from './backup/restore.ts';
export { type Coordinator, type CoordinatorOptions, startCoordinator } from './coordinator.ts';
export { type KubernetesFlags, leaveKubernetes } from './kubernetes.ts';
