export { addArchives, extractArchives, extractDatabase, readBackup } from './backup.ts';
export { lockFolder } from './folder-lock.ts';
export { DATABASE, DATABASE_FILES, FolderStore } from './folder-store.ts';
export { SqliteStore } from './sqlite-store.ts';
export type { Delivery } from './event-table.ts';
