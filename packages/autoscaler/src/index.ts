export { adoptSlices, type Inventory, type ListedSlice } from './adopt.ts';
export { configureGroup } from './group.ts';
export { scale } from './scale.ts';
export { condemn, tendSlice } from './tend.ts';
export { timingOf } from './timing.ts';
