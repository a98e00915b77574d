export type { Account, Exec, Runtime, Store } from './adapters.ts';
export { ContactLog } from './contact-log.ts';
export { type Command, type Commit, Engine, type EngineOptions } from './engine.ts';
export { INCIDENT_CLOSED } from './notices.ts';
export { resume } from './pause.ts';
export { lift, planRestore } from './restore/holds.ts';
