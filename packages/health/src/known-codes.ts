import type { Level } from '@muster/model';
import { LINK_DOWN } from './ascend-codes.ts';

/** A fault of the program is harmless to the chip. The program crashes by itself, and that is charged as usual. */
const XIDS: [xid: number, level: Level, meaning: string][] = [
  [13, 'NotHandleFault', 'graphics engine exception, caused by the program'],
  [31, 'NotHandleFault', 'memory page fault, caused by the program'],
  [43, 'NotHandleFault', 'the GPU stopped a faulting program'],
  [45, 'NotHandleFault', 'clean-up after an earlier error'],
  [63, 'NotHandleFault', 'a worn memory row was remapped'],
  [92, 'NotHandleFault', 'many single-bit memory errors'],
  [154, 'NotHandleFault', 'the recovery that an earlier error calls for has changed'],
  [94, 'RestartBusiness', 'contained memory error'],
  [48, 'RestartNPU', 'double-bit memory error'],
  [64, 'RestartNPU', 'a memory row could not be remapped'],
  [74, 'RestartNPU', 'NVLink error'],
  [95, 'RestartNPU', 'uncontained memory error'],
  [119, 'RestartNPU', 'the firmware did not answer'],
  [120, 'RestartNPU', 'firmware error'],
  [140, 'RestartNPU', 'unrecovered memory error'],
  [79, 'SeparateNPU', 'the GPU has fallen off the bus; reboot the host'],
];

export const XID_LEVELS = XIDS.map(([xid, level]): [string, Level] => [`XID${xid}`, level]);

/** For when the vendor's tool gives no description. */
export const MEANINGS: ReadonlyMap<string, string> = new Map([
  ['80E01801', 'multi-bit memory error'],
  ['80E18005', 'memory parity error'],
  ['40F84E00', 'the card has dropped off'],
  [LINK_DOWN, 'network link down'],
  ...XIDS.map(([xid, , meaning]): [string, string] => [`XID${xid}`, meaning]),
]);
