export type { Account, Exec, Runtime, Store } from './adapters.ts';
export { believeClock, clockProblemOf, isClockInDoubt } from './calendar.ts';
export { CalendarKeeper } from './calendar-keeper.ts';
export { ContactLog } from './contact-log.ts';
export { type Command, type Commit, Engine, type EngineOptions } from './engine.ts';
export { INCIDENT_CLOSED } from './notices.ts';
export { resume } from './pause.ts';
export { lift } from './restore/holds.ts';
export { markOf, markSeen, planRestore } from './restore/lineage.ts';
