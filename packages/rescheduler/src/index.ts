export { preempt, timeOutStart } from './interrupt.ts';
export { finishWithLeader } from './leader.ts';
export { Liveness, type Verdict } from './liveness.ts';
export { doomFailedPods, evictSickPods, replacePods } from './pool-faults.ts';
export { refillRetries } from './refill.ts';
export {
  everyId,
  forEach,
  idsOf,
  type Pass,
  PROGRESS_STEP,
  RESCHEDULE_STEPS,
  runSteps,
  type Step,
} from './reschedule.ts';
export { advanceRollout, expireCordons } from './health/cordons.ts';
export { followTask, startTask } from './health/tasks.ts';
export { syncInstances } from './instance-sets.ts';
