export { acquitHosts, blameHost } from './blame.ts';
export {
  breakerSubjects,
  causeLasts,
  confirmWithheld,
  describeSharedCause,
  reviewBreaker,
  sharedCausesOf,
} from './breaker.ts';
export { type Cause, causeToMove, externalCause, involvementOf, linkCause, passedCause } from './causes.ts';
export { excused } from './condemnations.ts';
export { conditionsReported, withConditionsReleased } from './conditions.ts';
export { advanceRollout, expireCordons } from './cordons.ts';
export {
  chipsReported,
  containersReported,
  editHost,
  hostUpdated,
  nodeLost,
  withChips,
  withChipsReport,
  withFacts,
} from './host-facts.ts';
export { judgeHost } from './judge.ts';
export { Liveness, type Verdict } from './liveness.ts';
export { expireStartFailure, startFailed } from './start-failures.ts';
export { followTask, startTask } from './tasks.ts';
export { bystandersOf, excuseHosts, struckIn, struckOtherJobs, suspectsJobs, type Trail, trailsOf } from './trails.ts';
