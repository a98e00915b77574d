export { configurePool, removePool, revisionOf } from './lifecycle.ts';
export { evictSickPods, failureAfter, markFailedPods, replacePods, whyReplaced } from './replace.ts';
export { resizePool, rollTemplate } from './resize.ts';
export { reviewClaim, serveClaims } from './serve-claims.ts';
