export { InventorySync } from './inventory.ts';
export type { Provider, Provisioning, SliceHandle, SliceRef, WorkerConfig } from './provider.ts';
export { SliceDriver } from './slice-driver.ts';
