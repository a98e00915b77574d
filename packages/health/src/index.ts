export { acquitHosts, blameHost } from './blame.ts';
export { type Cause, externalCause, involvementOf, linkCause, passedCause } from './causes.ts';
export { advanceRollout, expireCordons } from './cordons.ts';
export { chipsReported, editHost, hostUpdated, nodeLost, withChips, withChipsReport, withFacts } from './host-facts.ts';
export { judgeHost } from './judge.ts';
export { Liveness, type Verdict } from './liveness.ts';
export { followTask, startTask } from './tasks.ts';
