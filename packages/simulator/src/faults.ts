import { CHIP_FAULTS } from './faults/chips.ts';
import { NETWORK_FAULTS } from './faults/network.ts';
import { PROGRAM_FAULTS } from './faults/programs.ts';
import type { Fault } from './faults/fault.ts';

export type { Fault, Mend } from './faults/fault.ts';

export const FAULTS: readonly Fault[] = [...CHIP_FAULTS, ...NETWORK_FAULTS, ...PROGRAM_FAULTS];
