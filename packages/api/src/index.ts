export { isShutOut } from '@muster/allocator';
export { privilegedFields } from './commands/admission.ts';
export { adopt, restoreStatus } from './commands/adopt.ts';
export { applyManifests } from './commands/apply.ts';
export { breakerOf, confirmSharedCauses } from './commands/breaker.ts';
export { releasePods, renewClaim } from './commands/claim.ts';
export { confirm, unconfirmedOf } from './commands/confirm.ts';
export { cordon, uncordon } from './commands/cordon.ts';
export { deleteResource } from './commands/delete.ts';
export { clearFaults, injectFault, releaseHost, releaseHosts, setHostSsh } from './commands/host.ts';
export { joinHost, joinSlice, joinWithToken } from './commands/join.ts';
export { pauseAutomation, resumeAutomation } from './commands/pause.ts';
export { evictPod } from './commands/pool.ts';
export { askCapacity, askWhy } from './commands/questions.ts';
export { forgetSlice, tearDown } from './commands/scale-group.ts';
export { deleteSecret, setSecret, usersOfSecrets } from './commands/secret.ts';
export {
  jobsWithOwnOrphans,
  planFromSource,
  planPriorityCap,
  planSourceDeleted,
  planSourceOrphaned,
  type SourcedManifest,
} from './commands/source.ts';
export { createToken, revokeToken } from './commands/token.ts';
export { type ControlPlane, startControlPlane } from './control-plane.ts';
export { noCluster } from './foreign-facts.ts';
export { findHost, findPod, getResource, keyOf, listResources, ownNameOfJob } from './resources.ts';
export { sweepOldRecords } from './retention.ts';
export { templateIn, templatesInUse } from './templates-in-use.ts';
export { type Touched, touchedResources } from './touched.ts';
export { UsageMeter } from './usage-meter.ts';
export { hostBrief } from './views/hosts.ts';
export { instanceSetView } from './views/instance-sets.ts';
export { claimView, poolView } from './views/pools.ts';
