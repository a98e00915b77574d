export { syncInstances } from './instance-sets.ts';
export * from './job-machine.ts';
