export { syncInstances } from './instance-sets.ts';
export * from './job-machine.ts';

export { issueTerm, revokeTerms } from './terms.ts';
